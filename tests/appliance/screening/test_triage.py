import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, strategies
from skimage import data as pictures

from appliance import Screener
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import OUTCOME_OF, Reason
from appliance.screening.triage import Signs, assess, choose_reason, triage
from deploy.synthetic import jpeg, sample, with_lesions
from export import cameras, spoiling
from export.public_data import hospital_photos


@pytest.fixture(scope="module")
def findings(screener):
    return screener.bundle.examine(Retina.from_frame(sample()))


def screen(screener, rgb):
    with tempfile.NamedTemporaryFile(suffix=".jpg") as file:
        Path(file.name).write_bytes(jpeg(rgb))
        return screener.screen(file.name)


def in_circle(rgb):
    return cv2.resize(rgb, (900, 900)) * cv2.circle(np.zeros((900, 900, 1), np.uint8), (450, 450), 440, 1, cv2.FILLED)


def test_the_sample_is_routine_and_painted_disease_is_referred(screener):
    well, ill = screen(screener, sample()), screen(screener, with_lesions(40))
    assert (well.outcome, well.grade, well.view) == ("routine", 0, "macula")
    assert (ill.outcome, ill.grade >= 2) == ("refer", True)
    assert ill.lesions["hard_exudates"] >= 5
    assert well.landmarks.disc == pytest.approx((0.16, 0.45), abs=0.04)
    assert well.landmarks.fovea == pytest.approx((0.5, 0.49), abs=0.04)


@pytest.mark.parametrize(
    ("signs", "reason"),
    [
        (Signs(), "no_dr"),
        (Signs(other_disease=True), "other_disease"),
        (Signs(other_disease=True, agreed_on_dr=True), "referable_dr"),
        (Signs(other_disease=True, fault=Reason.BLURRED), "blurred"),
        (Signs(other_disease=True, clear_other_disease=True, fault=Reason.BLURRED), "other_disease"),
        (Signs(agreed_on_dr=True, fault=Reason.BLURRED), "blurred"),
        (Signs(agreed_on_dr=True, unfamiliar=True), "unfamiliar"),
        (Signs(agreed_on_dr=True, clear_dr=True, unfamiliar=True, fault=Reason.BLURRED), "referable_dr"),
        (
            Signs(agreed_on_dr=True, clear_dr=True, unfamiliar=True, surely_a_fundus=False, fault=Reason.BLURRED),
            "unfamiliar",
        ),
        (Signs(clear_dr=True, disputed=True, fault=Reason.BLURRED), "disputed"),
    ],
)
def test_the_rules_of_triage(signs, reason):
    assert choose_reason(signs) == reason


@given(
    strategies.sets(
        strategies.sampled_from(
            [
                "nearly_black",
                "agreed_on_dr",
                "disputed",
                "other_disease",
                "clear_other_disease",
                "unfamiliar",
                "no_landmarks",
            ]
        ),
        min_size=1,
    ),
    strategies.booleans(),
)
def test_no_doubt_becomes_routine(doubts, mild):
    assert OUTCOME_OF[choose_reason(Signs(mild_dr=mild, **dict.fromkeys(doubts, True)))] != "routine"


def test_a_verdict_of_no_dr_carries_no_marks(screener, findings):
    specks = screener.bundle.examine(Retina.from_frame(with_lesions(40))).spots
    result = triage(screener.bundle, replace(findings, spots=specks))
    assert (result.reason, any(specks.values()), any(result.findings.spots.values())) == ("no_dr", True, False)


def test_dissent_gives_review_with_a_priority(screener, disputed):
    verdict = screen(screener, disputed)
    assert (verdict.outcome, verdict.committee.disputed) == ("review", True)
    assert verdict.priority
    assert not all(verdict.committee.votes.values())


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_no_non_finite_feature_is_routine(screener, findings, value):
    for names in [*([name] for name in findings.features), findings.features]:
        broken = replace(findings, features=findings.features | dict.fromkeys(names, value))
        assert triage(screener.bundle, broken).reason == "detector_failed"


@pytest.mark.parametrize("model", ["survey", "lesions", "grader", "logistic"])
@pytest.mark.parametrize("fault", [lambda output: output * np.nan, lambda output: 1 / 0])
def test_a_failed_model_gives_review(screener, monkeypatch, model, fault):
    model = model if model in screener.bundle.models else screener.bundle.manifest.decision.ensemble[0]
    sound = screener.bundle.models[model]
    monkeypatch.setitem(screener.bundle.models, model, lambda values: fault(sound(values)))
    assert assess(screener.bundle, Retina.from_frame(sample())).reason == "detector_failed"


def test_a_sharp_photograph_without_landmarks_gives_review(screener, findings):
    assert triage(screener.bundle, replace(findings, disc=None, fovea=None)).reason == "no_landmarks"


def test_a_disc_centred_view_is_a_normal_second_field(screener, findings):
    assert triage(screener.bundle, replace(findings, disc=(0.5, 0.5), fovea=None)).reason == "no_dr"


def test_a_photograph_unlike_the_training_data_gives_review(screener, findings):
    odd = replace(findings, features=findings.features | {"green_to_red": 0.35, "blue_to_red": -6})
    assert triage(screener.bundle, odd).reason == "unfamiliar"


def test_clear_disease_in_a_poor_photograph_is_referred(screener):
    ill = screener.bundle.examine(Retina.from_frame(with_lesions(60)))
    assert triage(screener.bundle, replace(ill, features=ill.features | {"quality": 0.1})).reason in (
        "referable_dr",
        "macular_oedema",
    )


@pytest.mark.parametrize("fault", spoiling.SPOILERS)
def test_a_spoiled_photograph_asks_for_a_retake_and_says_why(screener, fault):
    spoiled = spoiling.SPOILERS[fault](sample(), 0.7, np.random.default_rng(0)) * (
        sample().max(axis=2, keepdims=True) > 10
    )
    verdict = screen(screener, spoiled)
    assert (verdict.outcome, verdict.reason, verdict.grade) == ("retake", fault, None)
    assert verdict.scores.quality <= screener.bundle.manifest.min_quality


def test_a_small_retina_asks_for_a_retake(screener):
    assert (
        screen(screener, np.pad(cv2.resize(sample(), (260, 260)), ((400, 400), (600, 600), (0, 0)))).reason
        == "retina_too_small"
    )


@pytest.mark.parametrize(
    "name",
    ["astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "hubble_deep_field", "logo"],
)
@pytest.mark.parametrize("shape", [np.asarray, in_circle])
def test_an_ordinary_picture_is_rejected(screener, name, shape):
    verdict = screen(screener, shape(np.ascontiguousarray(getattr(pictures, name)()[..., :3])))
    assert (verdict.outcome, verdict.scores) == ("rejected", None)


@pytest.mark.parametrize("shape", [np.asarray, in_circle])
def test_a_smooth_gradient_may_pass_for_a_blurred_retina_but_clears_nobody(screener, shape):
    assert screen(screener, shape(pictures.colorwheel())).outcome in ("retake", "rejected")


def test_real_retinas_with_other_disease_are_neither_rejected_nor_cleared(screener, data):
    photos = [photo for photo in hospital_photos(data) if photo.role == "held-out"]
    verdicts = [
        screener.screen(photo.path) for photo in photos if photo.labels["class"] in ("2.1", "3", "8", "19", "28")
    ]
    assert {verdict.outcome for verdict in verdicts} <= {"review", "refer"}
    assert "other_disease" in {verdict.reason for verdict in verdicts}


@pytest.mark.parametrize("bundle", ["default", "paper"])
def test_simulated_red_free_infrared_oct_and_outer_eye_are_rejected(bundle):
    rng, rgb = np.random.default_rng(5), sample()
    others = [
        rgb[..., [1, 1, 1]],
        rgb * np.uint8([0, 1, 0]),
        rgb[..., [0, 0, 0]],
        rgb * np.uint8([1, 0, 0]),
        cv2.cvtColor(spoiling.oct_scan(800, rng), cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2),
    ]
    if bundle == "default":
        others += [spoiling.oct_scan(800, rng), spoiling.outer_eye(800, rng), in_circle(spoiling.outer_eye(800, rng))]
    assert {screen(Screener(bundle), other).outcome for other in others} == {"rejected"}


@pytest.mark.parametrize(
    ("rgb", "outcome"), [(sample(), "routine"), (with_lesions(40), "refer")], ids=["healthy", "diseased"]
)
def test_mild_changes_keep_the_outcome(screener, rgb, outcome):
    changed = [
        cameras.tone(rgb, 1.2),
        cameras.sharpen(rgb, 0.5),
        cameras.compress(rgb, 70),
        cv2.resize(rgb, (900, 900)),
        rgb[:, ::-1],
    ]
    assert {screen(screener, other).outcome for other in changed} == {outcome}


def test_what_looks_like_disease_in_a_nearly_black_picture_is_not_a_referral(screener):
    assert screen(screener, with_lesions(60) // 14).reason == "too_dark"
