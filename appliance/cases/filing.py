"""Puts photographs under patients, and moves or withdraws those that were misfiled."""

from dataclasses import asdict, replace
from datetime import datetime
from typing import Literal

from appliance.cases.results import Results, doctors_words
from appliance.common.times import DAY, EARLIEST_PLAUSIBLE
from appliance.protocol.messages import Filing, Identifiers
from appliance.protocol.vocabulary import Eye, Outcome
from appliance.store import captures, outbox, patients, spool, visits
from appliance.store.captures import Capture
from appliance.store.database import searchable
from appliance.store.patients import Patient
from appliance.store.visits import GAP_SECONDS, VisitRecord

Question = Literal["same_patient", "not_in_chair", "other_person", "shared"]


def same_person(patient: Patient, name: str | None, birth_date: str | None, issuer: str | None) -> bool:
    """Whether DICOM tags fit the record that has their number. A name may gain or lose a part."""
    known, given = (set(searchable(text or "").split()) for text in (patient.tagged_name or patient.name, name))
    facts = ((patient.birth_date, birth_date), (patient.issuer, issuer))
    return (known <= given or given <= known) and not any(a and b and a.casefold() != b.casefold() for a, b in facts)


def identifiers(file: str, number: str | None, name: str | None, accession: str | None) -> Identifiers:
    texts = {"patient_id": number, "patient_name": name, "accession": accession}
    return Identifiers(file=file[:2000], **{key: text.replace("\0", "")[:2000] for key, text in texts.items() if text})


class Files:
    def __init__(self, results: Results) -> None:
        self.results, self.store, self.config = results, results.store, results.config

    def visit_for(self, capture: str, patient: str, taken: datetime | None, at: float, vouched: bool) -> str:
        found = visits.near(self.store, patient, taken.timestamp() if taken else 0, at, vouched)
        return found or self.store.pseudonym("visit", capture, patient)

    def record(self, capture: Capture, flagged: bytes | None = None) -> None:
        """A new photograph. Its verdict, message and flagged image become durable together."""
        store, verdict = self.store, capture.verdict
        with store.transaction():
            if flagged and verdict.sent:
                spool.add_flagged(store, verdict, verdict.sent.why, flagged)
            captures.add(store, capture)
            outbox.enqueue(store, verdict, verdict.id)
            if replaced := captures.get(store, verdict.replaces):
                replaced.replaced = True
                self.results.update_loose(replaced)
            self._settle(capture)

    def move(
        self, capture: str, to: Patient | None, eye: Eye | None, why: str, remark: str = "", vouched: bool = True
    ) -> None:
        """To another patient or eye; None leaves that as it is. A person who has looked has `vouched` for it."""
        with self.store.transaction():
            for one in captures.with_twins(self.store, capture):
                left = one.patient
                if eye and (eye != one.eye or vouched):
                    # Unless a person says so, a label holds only if it is what the anatomy showed.
                    looks_so = (eye == one.verdict.eye) != one.verdict.eye_conflict or one.verdict.eye == Eye.UNKNOWN
                    one.eye, one.eye_conflict = eye, not (vouched or looks_so)
                if to:
                    self._place(one, to, vouched)
                one.question = None
                self._refile(one, left, why, remark, noted=one.id == capture)

    def take_out(self, capture: str, why: str, remark: str = "", question: Question | None = None) -> None:
        """Withdraw a photograph or, with a `question`, leave it with no patient until that is answered."""
        with self.store.transaction():
            for one in captures.with_twins(self.store, capture):
                left = one.patient
                one.visit, one.question, one.withdrawn = None, question, not question
                one.patient = None if question else left
                self._refile(one, left, why, remark, noted=one.id == capture)

    def renumber(self, wrong: Patient, right: Patient) -> None:
        """The number was mistyped. The person keeps their details, their photographs and all that they were told."""
        store = self.store
        with store.transaction():
            right = replace(wrong, **{name: value for name, value in asdict(right).items() if value is not None})
            patients.save(store, right)
            patients.save(store, Patient(wrong.id, wrong.number))
            patients.hand_over_history(store, wrong.id, right.id)
            for capture in captures.outside_visits(store, wrong.id, limit=-1):
                if not capture.withdrawn:
                    self.move(capture.id, right, None, "renumbered")
            for old in visits.of_patient(store, wrong.id):
                self.move_visit(old, right)

    def move_visit(self, old: VisitRecord, to: Patient) -> None:
        """It was another person's. What they were told, and their referral, go with the photographs."""
        store = self.store
        with store.transaction():
            own, known = captures.of_visit(store, old.id), {one.id for one in visits.of_patient(store, to.id)}
            visits.save(store, VisitRecord(old.id, old.patient, old.at, old.day, body=old.body))
            for capture in own:
                self.move(capture.id, to, None, "renumbered")
            for new in visits.of_patient(store, to.id):
                if new.id not in known:
                    self.results.update(replace(old, id=new.id, patient=to.id, body=new.body), old.result.referral)

    def confirm(self, capture: str) -> None:
        """The operator has looked at a question, and the photograph is where it belongs."""
        with self.store.transaction():
            for one in captures.with_twins(self.store, capture):
                one.question = None
                captures.save(self.store, one)

    def _place(self, capture: Capture, patient: Patient, vouched: bool) -> None:
        verdict = capture.verdict
        if capture.named == patient.id:  # the tags are this patient's after all
            patient.name = patient.name or capture.patient_name
            patient.tagged_name = capture.patient_name or patient.tagged_name
            patient.birth_date = capture.birth_date or patient.birth_date
            patient.issuer = capture.issuer or patient.issuer
        patients.save(self.store, patient)
        if capture.patient != patient.id or capture.withdrawn:
            in_visit = not verdict.archive and verdict.outcome != Outcome.REJECTED
            visit = self.visit_for(verdict.twin_of or verdict.id, patient.id, verdict.captured_at, capture.at, vouched)
            capture.patient, capture.visit, capture.withdrawn = patient.id, visit if in_visit else None, False

    def _refile(self, capture: Capture, left: str | None, why: str, remark: str, noted: bool) -> None:
        store, what = self.store, "withdrawn" if capture.withdrawn else "moved" if left == capture.patient else "filed"
        capture.revision += 1
        captures.save(store, capture)
        if left and left != capture.patient:  # also for a twin: erasure finds what was once a patient's by this
            patients.note(store, "moved_away" if noted else "twin", left, capture.id, why, remark)
        if noted:
            patients.note(store, what, capture.patient, capture.id, why, remark)
        patient = patients.get(store, capture.patient)
        # The file's name and tags go along only where they do not name somebody else.
        own = capture.named in (None, capture.patient)
        named = patient and identifiers(
            capture.file if own else "", patient.number, patient.tagged_name, capture.accession if own else None
        )
        filing = Filing(
            verdict=capture.id,
            revision=capture.revision,
            patient=capture.patient,
            visit=capture.visit,
            eye=capture.eye,
            withdrawn=capture.withdrawn,
            identifiers=named if self.config.identifiers and named else None,
        )
        outbox.enqueue(store, filing, capture.id)
        self._settle(capture)
        if left != capture.patient:
            self.results.update_patient(left)
            for other in captures.under_others(store, capture.verdict.sha256, capture.pixels, ""):
                self._check_shared(other)

    def _settle(self, capture: Capture) -> None:
        """Work out again every result that this photograph bears on."""
        store = self.store
        self.results.update_loose(capture)
        if capture.visit and capture.patient:
            record = visits.get(store, capture.visit) or self._open(capture, capture.visit, capture.patient)
            joins = not record.body or capture.id not in record.result.verdicts
            record.news |= joins and bool(doctors_words(capture.review))
            record.closed = record.closed and capture.at <= record.at
            self.results.update(record)
        self.results.update_patient(capture.patient)
        for other in captures.under_others(store, capture.verdict.sha256, capture.pixels, capture.patient):
            self._check_shared(other)

    def _check_shared(self, capture: Capture) -> None:
        if capture.question == "shared" and not captures.is_shared(
            self.store, capture.verdict.sha256, capture.pixels, capture.patient
        ):
            self.confirm(capture.id)
        self.results.update_patient(capture.patient)

    def _open(self, capture: Capture, visit: str, pseudonym: str) -> VisitRecord:
        """A new visit. Its day is the camera's, unless that clock is plainly wrong."""
        clock, taken = self.store.clock, capture.verdict.captured_at
        arrived = clock.wall() - (clock.now() - capture.at)
        believed = taken and max(EARLIEST_PLAUSIBLE, arrived - 60 * DAY) <= taken.timestamp() <= arrived
        day = taken.astimezone().date() if taken and believed else clock.day_of(capture.at)
        record = VisitRecord(visit, pseudonym, capture.at, day.isoformat())
        patient = patients.get(self.store, pseudonym)
        if patient and patient.acuity_at is not None and abs(capture.at - patient.acuity_at) <= GAP_SECONDS:
            record.acuity_left, record.acuity_right = patient.acuity_left, patient.acuity_right
        return record
