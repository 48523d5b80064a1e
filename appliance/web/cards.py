"""Records, gathered as the pages show them."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

from appliance.cases import referrals, tasks
from appliance.cases.advice import SENTENCES
from appliance.cases.clinic import Clinic
from appliance.cases.follow_up import edition
from appliance.cases.visits import Shot, headline
from appliance.protocol.messages import Review, Visit
from appliance.protocol.vocabulary import Eye, Outcome, ReferralState
from appliance.store import captures, patients, spool, visits
from appliance.store.captures import Capture
from appliance.store.patients import Patient
from appliance.store.visits import VisitRecord

_WORST_FIRST = ["urgent", "refer", "review", "routine", "disc_only", "retake", "rejected", "withdrawn"]


@dataclass(frozen=True)
class Photo:
    clinic: Clinic
    capture: Capture
    shot: Shot

    @classmethod
    def alone(cls, clinic: Clinic, capture: Capture) -> Photo:
        beside = captures.of_visit(clinic.store, capture.visit) if capture.visit else []
        return cls(clinic, capture, clinic.results.shot(capture, beside))

    @property
    def result(self) -> str:
        if self.capture.withdrawn:
            return "withdrawn"
        rejected = self.capture.verdict.outcome == Outcome.REJECTED
        return "rejected" if rejected else headline(self.shot.result, self.shot.urgent)

    @property
    def has_picture(self) -> bool:
        return spool.picture_path(self.clinic.store, self.capture.id) is not None

    @cached_property
    def patient(self) -> Patient | None:
        return patients.get(self.clinic.store, self.capture.patient)

    @property
    def others(self) -> list[Photo]:
        """The same photograph, under other patients."""
        own = self.capture
        found = captures.under_others(self.clinic.store, own.verdict.sha256, own.pixels, own.patient)
        return [Photo.alone(self.clinic, other) for other in found]

    @property
    def answer_due(self) -> date:
        return self.clinic.store.clock.day_of(self.clinic.results.deadline(self.capture))


@dataclass(frozen=True)
class VisitCard:
    clinic: Clinic
    record: VisitRecord

    @cached_property
    def visit(self) -> Visit:
        return self.record.result

    @cached_property
    def patient(self) -> Patient | None:
        return patients.get(self.clinic.store, self.record.patient)

    @property
    def result(self) -> str:
        return headline(self.visit.outcome, self.visit.urgent)

    @property
    def edition(self) -> str:
        return edition(self.record)

    @property
    def advice(self) -> list[str]:
        return [sentence for sentence in SENTENCES if sentence in self.visit.message]

    @cached_property
    def photos(self) -> list[Photo]:
        """A twin is left out, unless it shows worse than the first."""
        own = captures.of_visit(self.clinic.store, self.record.id)
        every = {one.id: Photo(self.clinic, one, self.clinic.results.shot(one, own)) for one in own}
        return [
            photo
            for photo in every.values()
            if (first := every.get(photo.capture.verdict.twin_of or "")) is None or _badness(photo) < _badness(first)
        ]

    def deciding(self, eye: Eye | str) -> Photo | None:
        """The photograph that the eye's result rests on."""
        return min((photo for photo in reversed(self.photos) if photo.capture.eye == eye), key=_badness, default=None)

    @property
    def reviews(self) -> list[Review]:
        """Those that say something in words. A doctor's save repeats its note for each photograph."""
        graded = [photo.capture.review for photo in self.photos if photo.capture.review]
        return list({review.note.strip(): review for review in graded if review.note.strip()}.values())

    @property
    def early_recall(self) -> bool:
        return any(photo.capture.review and photo.capture.review.recall_months for photo in self.photos)

    @property
    def is_open(self) -> bool:
        """An eye is still to be photographed."""
        return not self.record.closed and any(sentence.startswith("Photograph") for sentence in self.advice)

    @property
    def to_tell(self) -> bool:
        return self.record.task in tasks.TELLING

    @property
    def steps(self) -> tuple[ReferralState, ...]:
        return referrals.STEPS[self.visit.referral.state] if self.visit.referral else ()

    @property
    def referred(self) -> bool:
        return bool(self.visit.referral and self.visit.referral.state not in referrals.ENDED)

    @cached_property
    def standing_referral(self) -> VisitCard | None:
        """An earlier visit's open referral, which a later screening neither cancels nor postpones."""
        if self.result in ("urgent", "withdrawn"):
            return None
        others = (VisitCard(self.clinic, one) for one in visits.of_patient(self.clinic.store, self.record.patient))
        sooner = (one for one in others if one.record.at < self.record.at and one.due < self.due)
        return min(sooner, key=lambda one: one.due, default=None)

    @property
    def due(self) -> date:
        return self.visit.referral.due if self.visit.referral and self.referred else date.max

    @property
    def booked_late(self) -> bool:
        """Perhaps only because the day and the month were swapped."""
        booked = self.visit.referral and self.visit.referral.state == referrals.BOOKED and self.record.booked_for
        return bool(booked and date.fromisoformat(booked) > self.due)

    @property
    def overdue(self) -> bool:
        return self.due < self.clinic.store.clock.today()


def _badness(photo: Photo) -> int:
    return _WORST_FIRST.index(photo.result)
