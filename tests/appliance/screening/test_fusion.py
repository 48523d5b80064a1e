import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.screening import committee
from appliance.screening.fusion import RULES, fuse

CASE, WEIGHTS = np.array([0.9, 0.4, 0.3]), np.array([3.0, 1, 1])
probabilities = st.lists(st.floats(0, 1), min_size=1, max_size=8).map(np.array)


@pytest.mark.parametrize(
    ("rule", "disease", "health"),
    [
        ("majority", 1, 2),
        ("weighted_majority", 3, 2),
        ("average", 1.6, 1.4),
        ("product", 0.9 * 0.4 * 0.3, 0.1 * 0.6 * 0.7),
        ("min", 0.3, 0.1),
        ("max", 0.9, 0.7),
    ],
)
def test_each_rule_on_an_example_worked_from_its_definition(rule, disease, health):
    assert fuse(rule, CASE, WEIGHTS) == pytest.approx(disease / (disease + health))


@given(st.sampled_from(RULES), probabilities, st.floats(0, 1))
def test_more_evidence_never_lowers_the_score(rule, values, rise):
    raised, weights = np.r_[max(values[0], rise), values[1:]], np.ones(len(values))
    assert 0 <= fuse(rule, values, weights) <= fuse(rule, raised, weights) + 1e-9 <= 1 + 1e-9


def test_a_quorum_of_doubters_disputes():
    leanings = np.array([[2.0, -1, -3], [2.0, -1, -3]])
    assert committee.agreement(leanings, np.array([True, False]), quorum=1).tolist() == [-3, -2]
    assert committee.agreement(leanings, np.array([True, False]), quorum=2).tolist() == [-1, 1]
