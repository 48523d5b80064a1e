import numpy as np
import pytest

from appliance.common.errors import UserError
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import OUTCOME_OF
from appliance.screening import tuning
from appliance.screening.calibration import read_calibration
from appliance.screening.cutoffs import Cutoffs
from appliance.screening.fusion import sigmoid
from appliance.screening.triage import triage
from appliance.screening.tuning import Aims, Grade, Reading
from deploy.synthetic import with_lesions


def camera(count, shift, prevalence, seed):
    """Eyes whose true logit is the bundle's score less `shift`."""
    rng = np.random.default_rng(seed)
    ill = rng.random(count) < prevalence
    scores = rng.normal(np.where(ill, 5, -5), np.sqrt(10)) + np.log(prevalence / (1 - prevalence)) + shift
    return [
        Grade(Reading(score, score + 0.5, score - 0.5, False), bool(own))
        for score, own in zip(scores, ill, strict=True)
    ]


def propose(screener, grades, stream=None):
    return tuning.propose(screener.bundle.manifest, [grade.reading for grade in stream or grades], grades, Aims())


def missed(grades, cutoffs):
    return tuning.sort([grade.reading for grade in grades if grade.referable], cutoffs)[0].mean()


@pytest.mark.parametrize("shift", [-3, 0, 3])
@pytest.mark.parametrize("prevalence", [0.08, 0.4])
def test_misses_stay_near_the_aim_and_reviews_within_the_budget(screener, shift, prevalence):
    later, shares = camera(5000, shift, prevalence, 99), []
    for seed in range(8):
        stream, rng = camera(1000, shift, prevalence, seed), np.random.default_rng(100 + seed)
        sent = [grade for grade in stream if rng.random() < tuning.starting_chance(grade.reading)][:100]
        cutoffs = propose(screener, sent, stream).calibration.cutoffs
        shares.append((missed(later, cutoffs), tuning.sort([grade.reading for grade in later], cutoffs)[1].mean()))
    misses, reviews = np.mean(shares, axis=0)
    assert 0.005 < misses < 0.04
    assert reviews < 0.17


def test_a_camera_that_needs_no_shift_mostly_keeps_the_bundles_line_for_clearing(screener):
    shipped = Cutoffs.of(screener.bundle.manifest.decision)
    shift = min(np.arange(-4, 4, 0.1), key=lambda own: abs(missed(camera(3000, own, 0.4, 99), shipped) - 0.02))
    fitted = [propose(screener, camera(100, shift, 0.4, seed)).calibration.cutoffs for seed in range(10)]
    lines = [own.threshold - own.margin_routine for own in fitted]
    assert np.isclose(lines, shipped.threshold - shipped.margin_routine, atol=0.01).sum() >= 7


def test_a_camera_that_scores_high_waits_for_evidence_and_one_that_scores_low_does_not(screener):
    few, enough, low = (propose(screener, camera(*own, 0.4, 1)) for own in ((40, 4), (200, 4), (40, -6)))
    assert (few.clears_fewer, "needs 50 grades" in few.objection) == (False, True)
    assert (enough.clears_fewer, enough.objection) == (False, None)
    assert enough.after.routine > enough.before.routine + 0.1
    assert low.clears_fewer


@pytest.mark.parametrize(
    "careless",
    [lambda grade, rng: False, lambda grade, rng: rng.random() < 0.5, lambda grade, rng: not grade.referable],
)
def test_careless_grades_can_neither_clear_plain_disease_nor_refer_everyone(screener, careless):
    rng, honest = np.random.default_rng(0), camera(300, 0, 0.4, 2)
    proposal = propose(screener, [grade._replace(referable=careless(grade, rng)) for grade in honest])
    cutoffs, threshold = proposal.calibration.cutoffs, Cutoffs.of(screener.bundle.manifest.decision).threshold
    assert cutoffs.clear < threshold + 2.51
    assert cutoffs.refer > threshold - 2.51
    assert proposal.objection or proposal.clears_fewer


def test_disease_that_the_model_cannot_see_stops_a_change_that_clears_more(screener):
    unseen = [Grade(Reading(-7, -6.5, -7.5, False), True, chance=0.1)] * 3
    assert "would have cleared" in propose(screener, camera(200, 4, 0.4, 1) + unseen).objection


def test_the_forecast_sorts_as_triage_does_and_other_reasons_for_review_stay(screener):
    bundle, calibration = screener.bundle, propose(screener, camera(200, 2, 0.4, 1)).calibration
    for count, strength in ((1, 0.1), (4, 0.4), (8, 0.6), (40, 1)):
        findings = bundle.examine(Retina.from_frame(with_lesions(count, strength)))
        result = triage(bundle, findings, calibration=calibration)
        sorted_as = [own[0] for own in tuning.sort([result.reading], calibration.cutoffs)]
        assert ["routine", "review", "refer"][sorted_as.index(True)] == OUTCOME_OF[result.reason]
        assert result.scores.referable == pytest.approx(
            sigmoid(calibration.slope * result.reading.score + calibration.offset), abs=1e-3
        )
        findings.disc = findings.fovea = None
        assert OUTCOME_OF[triage(bundle, findings, calibration=calibration).reason] != "routine"


def test_a_calibration_belongs_to_one_bundle(screener, tmp_path):
    calibration = propose(screener, camera(100, 0, 0.4, 1)).calibration
    (tmp_path / "c.json").write_text(calibration.model_dump_json())
    assert read_calibration(tmp_path / "c.json", calibration.bundle) == calibration
    with pytest.raises(UserError, match="was fitted to bundle"):
        read_calibration(tmp_path / "c.json", "another")
    (tmp_path / "c.json").write_text("{}")
    with pytest.raises(UserError, match="not a calibration"):
        read_calibration(tmp_path / "c.json", calibration.bundle)
