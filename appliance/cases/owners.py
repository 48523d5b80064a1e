"""Whose a new photograph is, or what the operator must be asked."""

from dataclasses import dataclass

from appliance.assessment import Assessment
from appliance.cases.chair import Chair, Seat, belongs
from appliance.cases.filing import Files, Question, same_person
from appliance.protocol.vocabulary import Outcome
from appliance.store import captures, patients, visits
from appliance.store.captures import Capture
from appliance.store.patients import Patient


@dataclass(frozen=True)
class Owner:
    patient: Patient | None = None
    question: Question | None = None
    vouched: bool = False


class Owners:
    def __init__(self, files: Files, chair: Chair) -> None:
        self.files, self.chair, self.store = files, chair, files.store

    def owner(self, assessment: Assessment, first_seen: float, twin: Capture | None, seat: Seat | None) -> Owner:
        """Tags and names come first, then the chair. Nobody is guessed."""
        store, identity = self.store, assessment.identity
        born = identity.birth_date.isoformat() if identity.birth_date else None
        sure = seat and self.chair.is_sure(seat, first_seen)
        if identity.patient_id:
            patient = patients.by_number(store, identity.patient_id)
            if twin and twin.named == patient.id and twin.patient and twin.revision:  # the operator has moved it
                return Owner(patients.get(store, twin.patient), vouched=True)
            if not same_person(patient, identity.patient_name, born, identity.issuer):
                return Owner(None, "other_person")
            patient.name = patient.name or identity.patient_name
            patient.tagged_name = patient.tagged_name or identity.patient_name
            patient.birth_date, patient.issuer = patient.birth_date or born, patient.issuer or identity.issuer
            return Owner(patient, "not_in_chair" if sure and seat and seat.patient != patient.id else None)
        if twin:
            return Owner(patients.get(store, twin.patient), vouched=True)
        if not (seat and (seated := patients.get(store, seat.patient))):
            return Owner()
        visit = visits.near(store, seated.id, 0, store.clock.now(), or_arrival=True)
        earlier = captures.of_visit(store, visit) if visit else []
        # Files that come at once are screened newest first, so a poor shot can follow the one that mended it.
        mended = assessment.outcome == Outcome.RETAKE and self._taken_later(seat, assessment)
        if sure and (assessment.outcome == Outcome.REJECTED or mended or belongs(assessment, earlier)):
            return Owner(seated, vouched=True)
        return Owner(None, "same_patient")

    def _taken_later(self, seat: Seat, new: Assessment | Capture) -> bool:
        """Whether a photograph that joined by the chair was taken after this one."""
        taken = new.identity.taken if isinstance(new, Assessment) else new.verdict.captured_at
        joined = filter(None, (captures.get(self.store, capture) for capture in seat.joined))
        return any(taken and one.verdict.captured_at and one.verdict.captured_at > taken for one in joined)

    def watch_chair(self, seat: Seat, capture: Capture, first_seen: float) -> None:
        """Note what a new photograph says about who is in the chair."""
        if capture.patient == seat.patient:
            seat.active = first_seen
            seat.joined += [] if capture.named else [capture.id]
        elif capture.question:
            if capture.question == "same_patient" and self._taken_later(seat, capture):
                # Several patients' files came at once, and those that joined may be the last patient's.
                for joined in seat.joined:
                    self.files.take_out(joined, "doubt", question="same_patient")
                seat.joined = []
            seat.in_doubt = True
        elif capture.named:
            self.chair.leave(seat.patient)
