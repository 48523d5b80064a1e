"""Findings to an outcome. Doubt never becomes `routine`."""

import logging
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from appliance.detectors.findings import Findings
from appliance.detectors.retina import Retina
from appliance.protocol.messages import Committee, Scores
from appliance.protocol.vocabulary import OUTCOME_OF, Outcome, Priority, Reason, View
from appliance.screening import gates
from appliance.screening.bundle import Bundle
from appliance.screening.ensemble import Opinion, ask_members, opine

log = logging.getLogger(__name__)
ReferAt = Literal["moderate", "any"]
_CLEAR_DISEASE = 0.9  # referable score that outweighs a poor photograph
_LIKELY_SEVERE = 0.25


@dataclass(frozen=True)
class Triage:
    reason: Reason
    findings: Findings
    scores: Scores | None = None
    priority: Priority | None = None
    grade: int | None = None
    oedema_risk: float | None = None
    committee: Committee | None = None


def assess(bundle: Bundle, retina: Retina, refer_at: ReferAt = "moderate") -> Triage:
    try:
        return triage(bundle, bundle.examine(retina), refer_at)
    except Exception:  # whatever broke, a person must look
        log.exception("A detector failed")
        return _failed()


def _failed() -> Triage:
    return Triage(Reason.DETECTOR_FAILED, Findings(), Scores(any_dr=0.5, referable=0.5, quality=0), Priority.NORMAL)


def triage(bundle: Bundle, findings: Findings, refer_at: ReferAt = "moderate") -> Triage:
    # A classifier given NaN answers "healthy", sometimes with certainty.
    if not all(map(math.isfinite, findings.features.values())):
        return _failed()
    if rejection := gates.not_a_fundus(findings):
        return Triage(rejection, Findings())
    decision = bundle.manifest.decision
    features = {name: np.array([value]) for name, value in findings.features.items()}
    answers = ask_members(decision, bundle.models, features)
    if not np.isfinite(list(answers.values())).all():
        return _failed()
    opinion = opine(decision, answers, features)
    fault = gates.fault(findings, bundle.manifest.min_quality)
    reason = choose_reason(opinion, findings, fault, refer_at)
    outcome = OUTCOME_OF[reason]
    urgent = opinion.severe[0] >= _LIKELY_SEVERE or opinion.oedema_likely[0]
    priority = Priority.URGENT if urgent else Priority.NORMAL
    quality = min(findings.features["quality"], bundle.manifest.min_quality if fault else 1)
    return Triage(
        reason,
        findings,
        Scores(any_dr=round(opinion.any_dr[0], 5), referable=round(opinion.referable[0], 5), quality=round(quality, 4)),
        priority if outcome in (Outcome.REFER, Outcome.REVIEW) else None,
        None if outcome == Outcome.RETAKE else int(opinion.grade[0]),
        None if opinion.oedema is None or findings.fovea is None else round(opinion.oedema[0], 4),
        Committee(
            ensemble=opinion.positive[0],
            votes=dict(zip(decision.committee, opinion.votes[0].tolist(), strict=True)),
            disputed=opinion.disputed[0],
        ),
    )


def choose_reason(opinion: Opinion, findings: Findings, fault: Reason | None, refer_at: ReferAt) -> Reason:
    """The rules of triage, strongest first."""
    agreed_on_disease = opinion.positive[0] and not opinion.disputed[0]
    unfamiliar = opinion.unfamiliar[0] or gates.barely_a_fundus(findings)
    clear_despite_fault = opinion.referable[0] >= _CLEAR_DISEASE and not gates.nearly_black(findings)
    if agreed_on_disease and not unfamiliar and (fault is None or clear_despite_fault):
        return Reason.MACULAR_OEDEMA if opinion.oedema_likely[0] else Reason.REFERABLE_DR
    if fault:
        return fault
    if opinion.disputed[0]:
        return Reason.DISPUTED
    if unfamiliar:
        return Reason.UNFAMILIAR
    if gates.view(findings) == View.UNKNOWN:
        return Reason.NO_LANDMARKS
    if opinion.grade[0] == 0:
        return Reason.NO_DR
    return Reason.ANY_DR if refer_at == "any" else Reason.MILD_DR
