"""A visit's final result: the clinic's latest word, raised by any doctor's referral that it has not heard yet.

The hub never lowers a result. A patient is cleared when the clinic, which knows every photograph, says so.
"""

from dataclasses import dataclass
from typing import Any

from appliance.protocol.messages import Visit
from appliance.protocol.vocabulary import REFERABLE_GRADE, Eye, OtherFinding, Outcome, ReferralState, WhySent

_URGENT_GRADE = 3
_OPEN = (ReferralState.NOT_TOLD, ReferralState.TOLD, ReferralState.BOOKED)
_WAS_TOLD = (ReferralState.BOOKED, ReferralState.ATTENDED, ReferralState.DECLINED)
SEPARATOR = "; "


@dataclass(frozen=True)
class Photograph:
    row: Any  # of `verdicts`, with its case's `due`
    grades: list[Any]  # rows of `grades`, oldest first
    refers_mild: bool

    @property
    def doctor(self) -> Any:
        return self.grades[-1] if self.grades else None

    @property
    def findings(self) -> list[str]:
        return self.doctor.findings if self.doctor else []

    @property
    def diabetic_referral(self) -> bool:
        """By a doctor, at this clinic's threshold."""
        threshold = 1 if self.refers_mild else REFERABLE_GRADE
        return bool(self.doctor) and (self.doctor.oedema or (self.doctor.grade or 0) >= threshold)

    @property
    def doctor_refers(self) -> bool:
        return self.diabetic_referral or bool(self.findings)

    @property
    def doctor_urges(self) -> bool:
        if not self.doctor_refers:
            return False
        if self.doctor.urgent is not None:
            return bool(self.doctor.urgent)
        severe = (self.doctor.grade or 0) >= _URGENT_GRADE
        return bool(self.doctor.oedema or severe or OtherFinding.DETACHMENT in self.findings)

    @property
    def result(self) -> str:
        if not self.doctor:
            return str(self.row.outcome)
        if self.doctor_refers:
            return Outcome.REFER
        if self.doctor.grade is None:  # a doctor who cannot read it has not cleared it
            return Outcome.REFER if self.row.outcome == Outcome.REFER else Outcome.RETAKE
        return Outcome.RETAKE if self.doctor.retake else Outcome.ROUTINE

    @property
    def urgent(self) -> bool:
        """A doctor who cannot read it has not eased it."""
        if self.doctor and (self.doctor_refers or self.doctor.grade is not None):
            return self.doctor_urges
        return bool(self.row.urgent and self.result == Outcome.REFER)

    @property
    def grade(self) -> int | None:
        """A disputed grade is not stated until a doctor gives one."""
        automatic = self.row.grade if self.row.outcome in (Outcome.ROUTINE, Outcome.REFER) else None
        return self.doctor.grade if self.doctor else automatic


def _eye(side: Eye, stated: str, photographs: list[Photograph]) -> dict[str, Any]:
    # The clinic counts an eye as missing when its label contradicts the anatomy.
    own = [one for one in photographs if one.row.eye == side and stated != "missing"]
    result = "refer" if any(one.doctor_refers for one in own) else stated
    known = [(one.grade, bool(one.doctor)) for one in own if one.grade is not None]
    grade, by_doctor = max(known, default=(None, False))
    in_doubt = result in ("retake", "disc_only", "missing") or any(
        one.grade is None and one.result in (Outcome.REVIEW, Outcome.REFER) for one in own
    )
    if in_doubt and (grade or 0) < REFERABLE_GRADE:  # another, milder photograph must not speak for the eye
        grade, by_doctor = None, False
    return {f"{side}_eye": result, f"{side}_grade": grade, f"{side}_by_doctor": by_doctor}


def _joined(texts: list[str | None]) -> str | None:
    return SEPARATOR.join(dict.fromkeys(filter(None, texts))) or None


def _reason(visit: Visit, referring: list[Photograph]) -> str:
    if any(one.diabetic_referral for one in referring):
        return "doctor"
    return "other_finding" if referring and visit.reason != "disease" else visit.reason


def final_result(visit: Visit, started: float, photographs: list[Photograph]) -> dict[str, Any]:
    """The columns of `results` that the visit and its photographs decide."""
    doctors = [one.doctor for one in photographs if one.doctor]
    disputed = [one for one in photographs if one.row.outcome == Outcome.REVIEW]
    unanswered = [one for one in disputed if not one.doctor]
    referring = [one for one in photographs if one.doctor_refers and visit.outcome != "withdrawn"]

    raised = bool(referring) and visit.outcome != "refer"
    outcome = "refer" if raised else visit.outcome
    answered = bool(disputed) and not unanswered
    retaken = any(one.row.why == WhySent.REQUESTED and not one.doctor for one in photographs)
    waiting = outcome == "review" and (retaken or not answered)
    deadlines = [one.row.due for one in photographs if one.row.due and not one.doctor]
    referral = visit.referral if visit.outcome == "refer" else None
    return {
        "patient": visit.patient,
        "started": started,
        "outcome": outcome,
        "reason": _reason(visit, referring),
        "urgent": (visit.urgent and outcome in ("refer", "review")) or any(one.doctor_urges for one in referring),
        "unconfirmed": raised or (outcome == "review" and not waiting),
        "told": not raised and (visit.told or bool(referral and referral.state in _WAS_TOLD)),
        "referral": referral and referral.state.value,
        "due": referral.due if referral and referral.state in _OPEN else None,
        "next_screening": None if raised else visit.next_screening,
        "waiting_since": started if waiting else None,
        "deadline": min(deadlines, default=None) if waiting else None,
        "turnaround": max(0, max(one.grades[0].at for one in disputed) - started) if answered else None,
        **_eye(Eye.LEFT, visit.left, photographs),
        **_eye(Eye.RIGHT, visit.right, photographs),
        "oedema": any(doctor.oedema for doctor in doctors),
        "findings": _joined([*visit.findings, *(finding for one in referring for finding in one.findings)]) or "",
        "photographs": visit.photographs,
        "doctor": _joined([doctor.doctor for doctor in doctors]),
        "note": _joined([doctor.note for doctor in doctors]),
        "patient_number": next(filter(None, (one.row.patient_number for one in photographs)), None),
        "accession": _joined([one.row.accession for one in photographs]),
    }
