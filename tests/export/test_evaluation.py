from pathlib import Path

import numpy as np
import pytest

from appliance.protocol.messages import Committee, Scores, Verdict
from appliance.protocol.vocabulary import OUTCOME_OF, Reason
from export import metrics
from export.endpoints import Endpoints, conclude
from export.scored import Scored
from export.sheets import Labelled


def scored(*kinds):
    """Each kind is a count of patients, their grade, and the reason given for each eye."""
    cases, verdicts = [], []
    for kind, (count, grade, *reasons) in enumerate(kinds):
        for number in range(count):
            for eye, reason in zip(("left", "right"), map(Reason, reasons), strict=False):
                refer = OUTCOME_OF[reason] == "refer"
                cases.append(Labelled(Path("a.jpg"), grade, f"{kind}-{number}"))
                verdicts.append(
                    Verdict(
                        id="0" * 32,
                        sha256=None,
                        outcome=OUTCOME_OF[reason],
                        reason=reason,
                        message="",
                        bundle="b",
                        timing_ms=0,
                        eye=eye,
                        scores=Scores(any_dr=refer, referable=refer, quality=1),
                        committee=Committee(ensemble=refer, votes={}, disputed=False),
                    )
                )
    return Scored(cases, verdicts)


def test_none_of_56_has_a_real_interval():
    none, everyone = np.zeros(56, bool), np.ones(56, bool)
    assert metrics.estimate_share(none, everyone, np.arange(56)) == pytest.approx((0, 0, 0.0638), abs=1e-4)
    assert metrics.estimate_share(none, everyone, np.arange(56) // 2).high == pytest.approx(0.1234, abs=1e-4)
    assert metrics.estimate(metrics.share(none, everyone), np.arange(56)).high > 0.06


def test_intervals_cover_a_small_share_when_both_eyes_agree():
    rng, patients = np.random.default_rng(0), np.arange(60) // 2
    estimates = [
        metrics.estimate_share((rng.random(30) < 0.04)[patients], np.ones(60, bool), patients) for _ in range(300)
    ]
    assert np.mean([own.low <= 0.04 <= own.high for own in estimates]) >= 0.95


@pytest.mark.parametrize(
    ("kinds", "word"),
    [
        ([(40, 2, "referable_dr"), (60, 0, "no_dr")], "pass"),
        ([(20, 2, "referable_dr"), (20, 2, "no_dr"), (60, 0, "no_dr")], "fail"),
        ([(40, 2, "referable_dr"), (30, 0, "no_dr"), (30, 0, "no_dr", "blurred")], "fail"),
        ([(8, 2, "referable_dr"), (60, 0, "no_dr")], "more"),
        ([(60, 0, "no_dr")], "more"),
    ],
)
def test_an_evaluation_ends_in_a_decision(kinds, word):
    assert conclude(scored(*kinds), Endpoints()).word == word


def test_the_number_of_patients_asked_for_settles_it():
    more = int(conclude(scored((8, 2, "referable_dr"), (32, 0, "no_dr")), Endpoints()).text.split()[2])
    assert (
        conclude(scored((8 + more // 5, 2, "referable_dr"), (32 + 4 * more // 5, 0, "no_dr")), Endpoints()).word
        == "pass"
    )
    assert conclude(scored((8 + more // 10, 2, "referable_dr"), (100, 0, "no_dr")), Endpoints()).word == "more"
    assert conclude(scored((8, 2, "referable_dr"), (32, 0, "no_dr")), Endpoints(sensitivity=0.6)).word == "pass"


def test_the_worse_eye_decides_for_the_patient():
    result = scored((3, 3, "referable_dr", "no_dr"), (1, 3, "no_dr", "no_dr"), (1, 0, "no_dr", "blurred"))
    people, photographs = result.patient_figures(), result.figures()
    assert (people["Sight-threatening called routine"].value, people["Share ungradable"].value) == (0.25, 0.2)
    assert photographs["Sight-threatening called routine"].value == 5 / 8
