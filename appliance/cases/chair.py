"""Who is at the camera. It is forgotten at a restart, since nobody can vouch for what was taken meanwhile."""

import time
from dataclasses import dataclass, field

from appliance.assessment import Assessment
from appliance.protocol.vocabulary import Eye, Outcome, View
from appliance.store.captures import Capture


@dataclass
class Seat:
    patient: str
    since: float = field(default_factory=time.monotonic)
    active: float = field(default_factory=time.monotonic)  # when a person or a photograph last showed them there
    in_doubt: bool = False  # until the operator answers, no photograph joins
    joined: list[str] = field(default_factory=list)  # photographs that are theirs only by the chair


class Chair:
    def __init__(self, minutes: float) -> None:
        self._patience = 60 * minutes
        self.seat: Seat | None = None

    def sit(self, patient: str) -> None:
        self.seat = Seat(patient)

    def leave(self, patient: str | None = None) -> None:
        """Empty the chair or, given a patient, only if they are in it."""
        if self.seat and patient in (None, self.seat.patient):
            self.seat = None

    def is_sure(self, seat: Seat, moment: float) -> bool:
        return not seat.in_doubt and moment - seat.active <= self._patience


def _is_poor(capture: Capture) -> bool:
    review = capture.review
    return bool(review.retake or review.grade is None) if review else capture.verdict.outcome == Outcome.RETAKE


def belongs(new: Assessment, earlier: list[Capture]) -> bool:
    """Whether a photograph is one that the visit still expects. Any other may be the next patient's."""
    good = [one for one in earlier if not (_is_poor(one) or one.verdict.twin_of)]
    taken = {(one.eye, one.verdict.view == View.DISC) for one in good if not one.eye_conflict}
    disc = new.view == View.DISC
    if (new.eye, disc) in taken:
        return False
    done = {(Eye.LEFT, False), (Eye.RIGHT, False)} <= taken or sum(not on_disc for _, on_disc in taken) >= 2
    # Where each eye gets two views, the last is still expected once both maculas are there.
    return not done or (disc and any(on_disc for _, on_disc in taken))
