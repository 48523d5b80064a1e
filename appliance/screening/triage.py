"""Findings to an outcome. Doubt never becomes `routine`."""

import logging
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from appliance.detectors.findings import Findings
from appliance.detectors.retina import Retina
from appliance.protocol.manifest import Manifest
from appliance.protocol.messages import Committee, Scores
from appliance.protocol.vocabulary import OUTCOME_OF, LesionKind, Outcome, Priority, Reason, View
from appliance.screening import gates
from appliance.screening.bundle import Bundle
from appliance.screening.calibration import Calibration
from appliance.screening.ensemble import Opinion, as_columns, ask_members, linear_score, opine
from appliance.screening.fusion import sigmoid
from appliance.screening.tuning import Reading

log = logging.getLogger(__name__)
ReferAt = Literal["moderate", "any"]
_CLEAR_DISEASE = 0.9  # a score that outweighs a poor photograph
_SURE_MARK = 0.9
# Marks show what the verdict rests on. Any other outcome shows every kind.
_MARKED = {Reason.NO_DR: (), Reason.MILD_DR: (LesionKind.MICROANEURYSM,), Reason.ANY_DR: (LesionKind.MICROANEURYSM,)}


@dataclass(frozen=True)
class Triage:
    reason: Reason
    findings: Findings
    scores: Scores | None = None
    priority: Priority | None = None
    grade: int | None = None
    oedema_risk: float | None = None
    committee: Committee | None = None
    reading: Reading | None = None  # of a gradable photograph, to tune its camera by


def assess(
    bundle: Bundle,
    retina: Retina,
    refer_at: ReferAt = "moderate",
    calibration: Calibration | None = None,
    seamed: bool = False,
) -> Triage:
    try:
        return triage(bundle, bundle.examine(retina), refer_at, calibration, seamed)
    except Exception:  # whatever broke, a person must look
        log.exception("A detector failed")
        return _failed()


def why_not_retinas(bundle: Bundle, largest: Retina) -> Reason | None:
    """For a frame that seems to hold several pictures, as many everyday scenes do."""
    with suppress(Exception):  # it is rejected either way
        findings = bundle.examine(largest)
        return None if findings.disc else gates.not_a_fundus(findings)
    return None


def _failed() -> Triage:
    return Triage(Reason.DETECTOR_FAILED, Findings(), Scores(any_dr=0.5, referable=0.5, quality=0), Priority.NORMAL)


def triage(
    bundle: Bundle,
    findings: Findings,
    refer_at: ReferAt = "moderate",
    calibration: Calibration | None = None,
    seamed: bool = False,
) -> Triage:
    # A classifier given NaN answers "healthy", sometimes with certainty.
    if not all(map(math.isfinite, findings.features.values())):
        return _failed()
    if rejection := gates.not_a_fundus(findings):
        return Triage(rejection, Findings())
    manifest, features = bundle.manifest, as_columns(findings.features)
    answers = ask_members(manifest.decision, bundle.models, features)
    if not np.isfinite(np.array(list(answers.values()))).all():
        return _failed()
    opinion = opine(manifest.decision, answers, features, calibration)
    signs = replace(_signs(manifest, opinion, findings), seamed=seamed)
    reason = choose_reason(signs, refer_at)
    outcome = OUTCOME_OF[reason]
    priority = Priority.URGENT if opinion.urgent[0] else Priority.NORMAL
    quality = min(findings.features["quality"], manifest.min_quality if signs.fault else 1)
    held = signs.other_disease or signs.unfamiliar or signs.no_landmarks or seamed or bool(opinion.urgent[0])
    score, highest, lowest = (round(float(own[0]), 3) for own in opinion.standing)
    return Triage(
        reason,
        _with_marks(findings, () if outcome == Outcome.RETAKE else _MARKED.get(reason, tuple(LesionKind))),
        Scores(any_dr=round(opinion.any_dr[0], 5), referable=round(opinion.referable[0], 5), quality=round(quality, 4)),
        priority if outcome in (Outcome.REFER, Outcome.REVIEW) else None,
        None if outcome == Outcome.RETAKE else int(opinion.grade[0]),
        None if opinion.oedema is None or findings.fovea is None else round(opinion.oedema[0], 4),
        Committee(
            ensemble=opinion.positive[0],
            votes=dict(zip(manifest.decision.committee, opinion.votes[0].tolist(), strict=True)),
            disputed=opinion.disputed[0],
        ),
        None if signs.fault else Reading(score, highest, lowest, held),
    )


@dataclass(frozen=True)
class Signs:
    """Everything that the rules of triage ask about a photograph."""

    fault: Reason | None = None
    nearly_black: bool = False
    agreed_on_dr: bool = False
    clear_dr: bool = False
    oedema: bool = False
    disputed: bool = False
    other_disease: bool = False
    clear_other_disease: bool = False
    unfamiliar: bool = False
    surely_a_fundus: bool = True
    seamed: bool = False  # part of the picture may be another photograph, or hidden
    no_landmarks: bool = False
    mild_dr: bool = False


def _signs(manifest: Manifest, opinion: Opinion, findings: Findings) -> Signs:
    other = manifest.other_disease
    other_score = float(linear_score(other.score, as_columns(findings.features))[0]) if other else 0
    return Signs(
        fault=gates.fault(findings, manifest.min_quality),
        nearly_black=gates.nearly_black(findings),
        agreed_on_dr=bool(opinion.positive[0] and not opinion.disputed[0]),
        clear_dr=bool(sigmoid(opinion.standing.score[0]) >= _CLEAR_DISEASE),
        oedema=bool(opinion.oedema_likely[0]),
        disputed=bool(opinion.disputed[0]),
        other_disease=other is not None and other_score >= other.threshold,
        clear_other_disease=other is not None and other_score >= max(other.threshold, _CLEAR_DISEASE),
        unfamiliar=bool(opinion.unfamiliar[0]) or gates.barely_a_fundus(findings),
        surely_a_fundus=not gates.barely_a_fundus(findings),
        no_landmarks=gates.view(findings) == View.UNKNOWN,
        mild_dr=bool(opinion.grade[0] > 0),
    )


def choose_reason(signs: Signs, refer_at: ReferAt = "moderate") -> Reason:
    """The first rule that holds decides."""
    referral = Reason.MACULAR_OEDEMA if signs.oedema else Reason.REFERABLE_DR
    doubt = Reason.DISPUTED if signs.disputed else Reason.UNFAMILIAR
    rules = (
        (signs.nearly_black, Reason.TOO_DARK),
        (signs.agreed_on_dr and signs.clear_dr and signs.surely_a_fundus, referral),
        (signs.agreed_on_dr and not signs.fault and not signs.unfamiliar, referral),
        # These two come before a retake, which a later photograph could erase.
        (signs.clear_other_disease, Reason.OTHER_DISEASE),
        (signs.clear_dr and signs.fault is not None, doubt),
        (signs.fault is not None, signs.fault),
        (signs.other_disease, Reason.OTHER_DISEASE),
        (signs.disputed or signs.unfamiliar or signs.seamed, doubt),
        (signs.no_landmarks, Reason.NO_LANDMARKS),
        (signs.mild_dr, Reason.ANY_DR if refer_at == "any" else Reason.MILD_DR),
    )
    return next((reason for holds, reason in rules if holds and reason), Reason.NO_DR)


def _with_marks(findings: Findings, kinds: tuple[LesionKind, ...]) -> Findings:
    spots = {
        kind: [spot for spot in found if kind in kinds and spot.confidence >= _SURE_MARK]
        for kind, found in findings.spots.items()
    }
    return replace(findings, spots=spots)
