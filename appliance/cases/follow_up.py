"""What the operator records about patients: their details, what they were told, and how far a referral has come."""

from datetime import date

from appliance.cases import referrals, tasks
from appliance.cases.results import Results
from appliance.cases.visits import headline
from appliance.protocol.messages import Referral
from appliance.protocol.vocabulary import ReferralState
from appliance.store import captures, patients, visits
from appliance.store.patients import Patient
from appliance.store.visits import VisitRecord


class Outdated(Exception):
    """The operator acted on a page that no longer shows how things stand. Nothing was recorded."""


def edition(record: VisitRecord) -> str:
    """Names what there is to tell, so that a patient is never recorded as told what the page did not show."""
    visit = record.result
    return f"{headline(visit.outcome, visit.urgent)}{'+news' * record.news}"


class FollowUp:
    def __init__(self, results: Results) -> None:
        self.results, self.store = results, results.store

    def _visit(self, visit: str, seen: str | None = None) -> VisitRecord:
        record = visits.get(self.store, visit)
        if record is None or seen not in (None, edition(record)):
            raise Outdated
        return record

    def save_details(self, patient: Patient, visit: str | None, acuity: tuple[str | None, str | None] | None) -> None:
        """The `acuity`, left then right, is for `visit` or, with none, for the one now beginning."""
        with self.store.transaction():
            visit = visit or visits.near(self.store, patient.id, 0, self.store.clock.now(), or_arrival=True)
            if acuity and visit:
                record = self._visit(visit)
                record.acuity_left, record.acuity_right = acuity
                visits.save(self.store, record)
            elif acuity:
                (patient.acuity_left, patient.acuity_right), patient.acuity_at = acuity, self.store.clock.now()
            patients.save(self.store, patient)
            self.results.update_patient(patient.id)

    def end_visit(self, visit: str, seen: str) -> None:
        """No more photographs can be taken."""
        with self.store.transaction():
            record = self._visit(visit, seen)
            record.closed = True
            patients.note(self.store, "ended", record.patient)
            self.results.update(record)

    def tell(self, visit: str, seen: str) -> None:
        with self.store.transaction():
            record = self._visit(visit, seen)
            referral = record.result.referral
            self._note_told(record)
            fresh = referral and referral.state in (referrals.NOT_TOLD, referrals.LOST)
            self.results.update(
                record, Referral(state=referrals.TOLD, due=referral.due) if referral and fresh else None
            )

    def _note_told(self, record: VisitRecord) -> None:
        result = headline(record.result.outcome, record.result.urgent)
        if record.told != result or record.news:
            patients.note(self.store, "told", record.patient, detail=result)
        record.told, record.news = result, False

    def step(self, visit: str, seen: str, to: ReferralState, day: date | None = None, place: str = "") -> None:
        """Take a referral one step on. A booking has its `day` and `place`."""
        with self.store.transaction():
            record = self._visit(visit, seen)
            referral = record.result.referral
            if referral is None or to not in referrals.STEPS[referral.state]:
                raise Outdated
            if to != referrals.LOST:
                self._note_told(record)
            record.dismissed = " ".join(tasks.TELLING) if to == referrals.LOST else ""
            if to in (referrals.BOOKED, referrals.TOLD):
                record.booked_for, record.booked_at = day.isoformat() if day else None, place or None
            patients.note(self.store, "referral", record.patient, detail=to, remark=f"{day or ''} {place}".strip())
            self.results.update(record, Referral(state=to, due=referral.due))

    def give_up(self, visit: str, seen: str) -> None:
        """The patient cannot be reached. A referral is never dropped so: it is recorded as lost."""
        with self.store.transaction():
            record = self._visit(visit, seen)
            referral = record.result.referral
            if record.task is None or (referral and referral.state not in referrals.ENDED):
                raise Outdated
            record.dismissed += f" {' '.join(tasks.TELLING) if record.task in tasks.TELLING else record.task}"
            patients.note(self.store, "gave_up", record.patient)
            self.results.update(record)

    def tell_loose(self, capture: str, seen: str) -> None:
        """The result of a photograph that stays outside any visit has been passed on."""
        with self.store.transaction():
            for one in captures.with_twins(self.store, capture):
                result = self.results.loose_headline(one)
                if one.id == capture and result != seen:
                    raise Outdated
                if result == seen:
                    one.told, one.question = result, None
                    self.results.update_loose(one)
            patients.note(self.store, "told", None, capture, seen)
