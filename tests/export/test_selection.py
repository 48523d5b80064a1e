import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from export import metrics, selection

ENERGY = {(0,): 5, (1,): 7, (2,): 6, (0, 1): 6, (1, 2): 8, (0, 2): 9, (0, 1, 2): 7}


@pytest.mark.parametrize(
    ("method", "chosen"), [("single_best", [1]), ("all", [0, 1, 2]), ("forward", [1, 2]), ("backward", [1, 2])]
)
def test_each_search_on_a_worked_example(method, chosen):
    # Both are greedy: neither reaches (0, 2), the best.
    assert selection.search(method, 3, lambda subset: ENERGY[tuple(subset)]) == chosen


def test_a_tie_changes_nothing_and_backward_search_keeps_one():
    assert selection.search("forward", 3, lambda subset: 1) == [0]
    assert selection.search("backward", 3, lambda subset: -len(subset)) == [2]


def test_the_energies_from_their_definitions():
    truth, called = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 0], bool), np.array([1, 1, 1, 0, 1, 1, 0, 0, 0, 0], bool)
    assert selection.rates(truth, called) == pytest.approx(
        {"sensitivity": 3 / 4, "specificity": 4 / 6, "accuracy": 0.7, "f_score": 6 / 9}
    )


def test_sensitivity_alone_picks_the_classifier_that_calls_everything_disease():
    truth, answers = np.array([True, True, False, False]), np.array([[0.9, 1], [0.4, 1], [0.1, 1], [0.1, 1]])
    chosen = {
        energy: selection.search("single_best", 2, selection.ensemble_energy(energy, "average", answers, truth))
        for energy in ("sensitivity", "accuracy")
    }
    assert chosen == {"sensitivity": [1], "accuracy": [0]}


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(1, 4)), max_size=30))
def test_weighted_auc_equals_scikit_learns(rows):
    truth, scores, weights = map(np.array, zip(*rows, (True, 2, 1), (False, 2, 1), strict=True))
    assert metrics.auc(truth, scores)(weights) == pytest.approx(roc_auc_score(truth, scores, sample_weight=weights))


def test_intervals_resample_patients_and_never_have_no_width():
    hit, everyone = np.arange(200) < 100, np.ones(200, bool)
    alone, grouped = (metrics.estimate_share(hit, everyone, np.arange(200) // size) for size in (1, 20))
    assert grouped.high - grouped.low > 3 * (alone.high - alone.low)
    assert metrics.estimate_share(~everyone, everyone, np.arange(200) // 5).high == pytest.approx(0.088, abs=0.001)
