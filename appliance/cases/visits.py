"""One patient's photographs to one result, as two tables of rules. In each, the first rule that holds decides."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from appliance.protocol.messages import EyeResult, Review, Verdict, VisitReason
from appliance.protocol.vocabulary import Eye, OtherFinding, Outcome, Priority, Reason, View

_TRIES = 3  # poor photographs of one eye, after which the operator may stop
VisitOutcome = Literal["routine", "refer", "review", "incomplete", "withdrawn"]
Standing = Literal[
    "doctor", "disease", "other_finding", "ungradable", "review_overdue",
    "review", "doctor_retake", "routine", "disc_only", "retake",
]  # fmt: skip
# What each standing means for its eye, the worst first.
_EYE_RESULT: dict[Standing, EyeResult] = {
    **dict.fromkeys(("doctor", "disease", "other_finding", "ungradable", "review_overdue"), "refer"),
    "review": "review",
    "doctor_retake": "retake",
    "routine": "routine",
    "disc_only": "disc_only",
    "retake": "retake",
}


@dataclass(frozen=True)
class Shot:
    """One photograph, and all that bears on what it shows."""

    verdict: Verdict
    eye: Eye  # unknown if its label contradicts the anatomy: that may be one eye photographed twice
    review: Review | None = None
    overdue: bool = False  # the doctor's answer, or the new photographs that the doctor asked for
    shared: bool = False  # it is also filed under another patient
    made_good: bool = False  # a doctor could not read it, and another photograph stands in
    refer_mild: bool = False
    asked_for: bool = False  # a doctor asked for this new photograph

    @cached_property
    def standing(self) -> Standing:
        if self.review:
            found = next(standing for standing, holds in _GRADED if holds(self, self.review))
        else:
            found = next(standing for standing, holds in _UNGRADED if holds(self))
        if found == "routine":
            return "retake" if self.shared else "disc_only" if self.verdict.view == View.DISC else "routine"
        return found

    @property
    def needs_doctor(self) -> bool:
        return self.verdict.outcome == Outcome.REVIEW or self.asked_for

    @property
    def result(self) -> EyeResult:
        return _EYE_RESULT[self.standing]

    @property
    def urgent(self) -> bool:
        review = self.review
        if self.result not in ("refer", "review") and self.standing != "doctor_retake":
            return False
        if review and review.urgent is not None:
            return review.urgent
        if review and (review.oedema or (review.grade or 0) >= 3 or OtherFinding.DETACHMENT in review.findings):
            return True
        return (review is None or review.grade is None) and self.verdict.priority == Priority.URGENT


_UNGRADED: list[tuple[Standing, Callable[[Shot], object]]] = [
    ("disease", lambda shot: shot.verdict.outcome == Outcome.REFER),
    ("review_overdue", lambda shot: shot.needs_doctor and shot.overdue),
    ("review", lambda shot: shot.needs_doctor),
    ("routine", lambda shot: shot.verdict.outcome == Outcome.ROUTINE),
    ("routine", lambda shot: shot.verdict.reason == Reason.SHARED_PHOTOGRAPH),  # once it is shared no longer
    ("retake", lambda shot: True),
]
# A doctor who cannot read a photograph has not cleared it.
_GRADED: list[tuple[Standing, Callable[[Shot, Review], object]]] = [
    ("doctor", lambda shot, review: review.referable or (shot.refer_mild and review.grade)),
    ("disease", lambda shot, review: review.grade is None and shot.verdict.outcome == Outcome.REFER),
    ("other_finding", lambda shot, review: review.findings or review.urgent),
    ("retake", lambda shot, review: shot.made_good and (review.retake or review.grade is None)),
    ("ungradable", lambda shot, review: review.retake and shot.overdue),
    ("doctor_retake", lambda shot, review: review.retake),
    ("ungradable", lambda shot, review: review.grade is None and shot.needs_doctor),
    ("retake", lambda shot, review: review.grade is None),
    ("routine", lambda shot, review: True),
]


@dataclass(frozen=True)
class Summary:
    """What a visit's shots decide. A `closed` visit expects no more photographs."""

    shots: list[Shot]
    closed: bool

    def has(self, standing: Standing) -> bool:
        return any(shot.standing == standing for shot in self.shots)

    def eye(self, eye: Eye) -> EyeResult:
        """Its worst photograph decides, but a good one mends a poor one."""
        standings = {shot.standing for shot in self.shots if shot.eye == eye}
        return next((result for standing, result in _EYE_RESULT.items() if standing in standings), "missing")

    @cached_property
    def wanted(self) -> list[Eye]:
        """The eyes that have no readable view of the macula."""
        return [eye for eye in (Eye.LEFT, Eye.RIGHT) if self.eye(eye) in ("missing", "retake", "disc_only")]

    @cached_property
    def given_up(self) -> list[Eye]:
        """The wanted eyes of which no more photographs are expected."""

        def count(standing: Standing, eye: Eye) -> int:
            own = (shot for shot in self.shots if shot.eye in (eye, Eye.UNKNOWN) and not shot.verdict.twin_of)
            return sum(shot.standing == standing and not shot.shared for shot in own)

        unasked = [eye for eye in self.wanted if not count("doctor_retake", eye)]
        return unasked if self.closed or any(count("retake", eye) >= _TRIES for eye in unasked) else []

    @cached_property
    def decision(self) -> tuple[VisitOutcome, VisitReason]:
        return next((outcome, reason) for outcome, reason, holds in _VISIT if holds(self))

    @property
    def urgent(self) -> bool:
        return any(shot.urgent for shot in self.shots)

    @property
    def only_unseen(self) -> bool:
        """No photograph gives cause for concern: if there is a referral, it is for want of good ones."""
        return not any(shot.result in ("refer", "review") for shot in self.shots)

    @property
    def reviews(self) -> list[Review]:
        return [shot.review for shot in self.shots if shot.review]

    @property
    def findings(self) -> list[OtherFinding]:
        return [finding for finding in OtherFinding if any(finding in review.findings for review in self.reviews)]

    @property
    def mild(self) -> bool:
        return any((shot.review or shot.verdict).grade for shot in self.shots)


_VISIT: list[tuple[VisitOutcome, VisitReason, Callable[[Summary], object]]] = [
    ("withdrawn", "withdrawn", lambda visit: not visit.shots),
    ("refer", "doctor", lambda visit: visit.has("doctor")),
    ("refer", "disease", lambda visit: visit.has("disease")),
    ("refer", "other_finding", lambda visit: visit.has("other_finding")),
    ("refer", "ungradable", lambda visit: visit.has("ungradable")),
    ("refer", "review_overdue", lambda visit: visit.has("review_overdue")),
    ("refer", "one_eye", lambda visit: visit.given_up and [*map(visit.eye, visit.wanted)] == ["missing"]),
    ("refer", "ungradable", lambda visit: visit.given_up),
    ("review", "awaiting_doctor", lambda visit: visit.has("review")),
    ("incomplete", "doctor_retake", lambda visit: visit.has("doctor_retake")),
    ("incomplete", "photograph", lambda visit: visit.wanted),
    ("routine", "both_eyes_clear", lambda visit: True),
]


def headline(outcome: str, urgent: bool) -> str:
    """A result as a patient is told it: the outcome, or `urgent` for an urgent referral."""
    return "urgent" if outcome == "refer" and urgent else outcome
