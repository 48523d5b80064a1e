"""One patient's photographs to one result. The worse eye decides."""

from dataclasses import dataclass
from typing import Any

from appliance.protocol.messages import EyeResult, Review, Verdict, VisitReason
from appliance.protocol.vocabulary import Eye, Outcome, Priority, View

GAP_SECONDS = 4 * 3600
_TRIES = 3  # poor photographs of one eye, after which the operator may stop
_LISTED = 100  # verdicts in a message; each verdict also names its visit
_WORST_FIRST: tuple[EyeResult, ...] = ("refer", "review", "routine", "disc_only", "retake")
NO_HUB = "Show the photograph to a doctor, or refer the patient."
_NEXT_STEP: dict[VisitReason, str] = {
    "both_eyes_clear": "No referable disease was found in either eye. Screen again at the usual interval.",
    "disease": "Refer to an eye doctor: there are signs of diabetic retinopathy.",
    "doctor": "Refer to an eye doctor: the reviewing doctor found diabetic eye disease.",
    "review_overdue": "Refer to an eye doctor: no doctor has answered in time.",
    "ungradable": "Refer to an eye doctor: the photographs do not show both eyes well enough.",
    "one_eye": "Refer to an eye doctor: only one eye could be screened.",
    "awaiting_doctor": "A doctor will look at the photographs. Take the patient's contact details.",
}


@dataclass(frozen=True)
class Shot:
    verdict: Verdict
    review: Review | None = None
    overdue: bool = False

    def result(self, refer_mild: bool) -> EyeResult:
        outcome, review = self.verdict.outcome, self.review
        if review and (review.referable or (refer_mild and review.grade)):
            return "refer"
        if review and review.grade is None:  # a doctor who cannot read it has not cleared it
            return "refer" if outcome == Outcome.REFER else "retake"
        if review or outcome == Outcome.ROUTINE:
            return "disc_only" if self.verdict.view == View.DISC else "routine"
        if outcome == Outcome.REVIEW:
            return "refer" if self.overdue else "review"
        return "refer" if outcome == Outcome.REFER else "retake"

    @property
    def eye(self) -> Eye:
        """A label that contradicts the anatomy may be one eye photographed twice, so it clears neither."""
        return Eye.UNKNOWN if self.verdict.eye_conflict else self.verdict.eye


def summarise(shots: list[Shot], closed: bool, has_hub: bool, refer_mild: bool = False) -> dict[str, Any]:
    """The fields of a `Visit` that its shots decide. A `closed` visit expects no more photographs."""
    results = [(shot, shot.result(refer_mild)) for shot in shots]
    eyes: dict[Eye, EyeResult] = {
        eye: min((result for shot, result in results if shot.eye == eye), key=_WORST_FIRST.index, default="missing")
        for eye in (Eye.LEFT, Eye.RIGHT)
    }
    wanted = [eye for eye, result in eyes.items() if result in ("missing", "retake", "disc_only")]
    tries = {
        eye: sum(result == "retake" and shot.eye == eye and not shot.verdict.twin_of for shot, result in results)
        for eye in Eye
    }
    given_up = closed or any(tries[eye] + tries[Eye.UNKNOWN] >= _TRIES for eye in wanted)
    referred = [shot for shot, result in results if result == "refer"]
    waiting = [shot for shot, result in results if result == "review"]

    reason: VisitReason
    if referred:
        by_doctor = any(shot.review and shot.review.grade is not None for shot in referred)
        found = any(shot.verdict.outcome == Outcome.REFER for shot in referred)
        outcome, reason = "refer", "doctor" if by_doctor else "disease" if found else "review_overdue"
    elif wanted and given_up:
        outcome, reason = "refer", "one_eye" if [eyes[eye] for eye in wanted] == ["missing"] else "ungradable"
    elif waiting:
        outcome, reason = "review", "awaiting_doctor"
    else:
        outcome, reason = ("incomplete", "photograph") if wanted else ("routine", "both_eyes_clear")

    steps = [NO_HUB if reason == "awaiting_doctor" and not has_hub else _NEXT_STEP.get(reason, "")]
    if wanted and not given_up:
        which = "both eyes" if len(wanted) == 2 else f"the {wanted[0]} eye"
        steps.append(f"Photograph {which}, with the macula in the centre.")
    return {
        "outcome": outcome,
        "reason": reason,
        "message": " ".join(steps).strip(),
        "urgent": any(map(_urgent, referred + waiting)),
        "left": eyes[Eye.LEFT],
        "right": eyes[Eye.RIGHT],
        "photographs": sum(not shot.verdict.twin_of for shot in shots),
        "verdicts": [shot.verdict.id for shot in shots[-_LISTED:]],
    }


def _urgent(shot: Shot) -> bool:
    if shot.review and shot.review.grade is not None:
        return shot.review.oedema or shot.review.grade >= 3
    return shot.verdict.priority == Priority.URGENT
