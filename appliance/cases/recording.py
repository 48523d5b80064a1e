"""An assessment becomes a verdict: whose it is, which visit it joins, and whether a doctor is to see it."""

import hashlib
from dataclasses import dataclass
from pathlib import PurePath

from appliance.assessment import Assessment, Circumstances, final_reason, make_verdict
from appliance.cameras import sampling
from appliance.capture.deidentify import deidentified
from appliance.cases import flagging
from appliance.cases.advice import ASKED, NO_HUB
from appliance.cases.chair import Chair
from appliance.cases.filing import Files, identifiers
from appliance.cases.owners import Owners
from appliance.cases.results import due_days
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import OUTCOME_OF, Outcome, WhySent
from appliance.store import captures, patients, readings
from appliance.store.captures import Capture


@dataclass(frozen=True)
class Arrival:
    """A file, as the folder gave it."""

    capture: str
    file: str
    data: bytes | None
    first_seen: float  # monotonic
    archive: bool = False
    replaces: str | None = None


class Recorder:
    def __init__(self, files: Files, chair: Chair) -> None:
        self.files, self.chair, self.store, self.config = files, chair, files.store, files.config
        self._owners = Owners(files, chair)

    def record(self, assessment: Assessment, arrival: Arrival) -> Verdict:
        """Call it inside a transaction, so that the operator cannot refile anything halfway."""
        store, config, identity, now = self.store, self.config, assessment.identity, self.store.clock.now()
        named = patients.patient_pseudonym(store, identity.patient_id) if identity.patient_id else None
        seat = self.chair.seat
        seat = seat if seat and not arrival.archive and arrival.first_seen >= seat.since else None
        twin = self._twin(assessment, arrival.file, named)
        owner = self._owners.owner(assessment, arrival.first_seen, twin, seat)
        patient, pixels = owner.patient.id if owner.patient else None, _fingerprint(assessment)
        shared = bool(pixels and captures.is_shared(store, assessment.sha256, pixels, patient))
        outcome = OUTCOME_OF[final_reason(assessment, shared)]
        in_stream = not (twin or shared or arrival.archive)
        sending = self._why_send(assessment, arrival, outcome, twin, in_stream)
        sent = flagged = visit = None
        if sending and arrival.data and assessment.picture and assessment.outline:
            flagged = deidentified(arrival.data, assessment.picture, assessment.outline)
            sent = flagging.announce(flagged, *sending, due_days(assessment.triage.priority, config))
        if patient and not arrival.archive and outcome != Outcome.REJECTED:
            with_twin = twin.visit if twin and twin.patient == patient else None
            visit = with_twin or self.files.visit_for(arrival.capture, patient, identity.taken, now, owner.vouched)
        number = owner.patient.number if owner.patient else identity.patient_id
        asked = config.hub and (sent or (twin and twin.sent))
        known = Circumstances(
            id=arrival.capture,
            patient=patient,
            visit=visit,
            replaces=arrival.replaces,
            twin_of=twin.id if twin else None,
            archive=arrival.archive,
            shared=shared,
            sent=sent,
            identifiers=identifiers(arrival.file, number, identity.patient_name, identity.accession)
            if config.identifiers
            else None,
            next_step="" if outcome != Outcome.REVIEW else ASKED if asked else NO_HUB,
        )
        verdict = make_verdict(assessment, known)
        if owner.patient:
            patients.save(store, owner.patient)
        capture = Capture(
            verdict,
            arrival.file,
            now,
            verdict.eye,
            verdict.eye_conflict,
            patient,
            visit,
            question="shared" if shared else owner.question,
            named=named,
            patient_id=identity.patient_id,
            patient_name=identity.patient_name,
            birth_date=identity.birth_date.isoformat() if identity.birth_date else None,
            issuer=identity.issuer,
            accession=identity.accession,
            pixels=pixels,
        )
        self.files.record(capture, flagged)
        if in_stream and assessment.camera and (reading := assessment.triage.reading):
            readings.add(store, verdict.id, assessment.camera, verdict.bundle, reading, sent.chance if sent else None)
        if twin and named and owner.patient and twin.patient != patient:  # only this format says whose it is
            self.files.move(twin.id, owner.patient, None, "twin", vouched=False)
        if seat and outcome != Outcome.REJECTED:
            self._owners.watch_chair(seat, capture, arrival.first_seen)
        return verdict

    def _why_send(
        self, assessment: Assessment, arrival: Arrival, outcome: Outcome, twin: Capture | None, in_stream: bool
    ) -> tuple[WhySent, float] | None:
        starting = sampling.starting_chance(self.store, self.config, assessment) if in_stream else 0
        sending = flagging.why_send(arrival.capture, outcome, arrival.archive, self.config, starting)
        drawn_again = sending and sending[0] == WhySent.AUDIT  # a second draw would double the shot's chance
        return None if twin and (twin.sent or drawn_again) else sending

    def _twin(self, new: Assessment, file: str, named: str | None) -> Capture | None:
        """The same shot in another format: the latest file of this stem, if it has no twin yet."""
        other = captures.last_of_stem(self.store, file)
        if not other or PurePath(other.file).suffix.lower() == PurePath(file).suffix.lower() or other.withdrawn:
            return None
        verdict = other.verdict
        if verdict.twin_of or Outcome.REJECTED in (verdict.outcome, new.outcome) or verdict.eye != new.eye:
            return None
        if named and other.named and named != other.named:  # a camera that reuses names
            return None
        one, two = (landmarks and landmarks.disc for landmarks in (verdict.landmarks, new.landmarks))
        same_view = max(abs(a - b) for a, b in zip(one, two, strict=True)) < 0.01 if one and two else one == two
        return other if same_view else None


def _fingerprint(assessment: Assessment) -> str | None:
    """The same for one picture under any tags. Every eighth row meets every block of a JPEG."""
    if assessment.picture is None or assessment.outcome == Outcome.REJECTED:
        return None
    return hashlib.sha256(assessment.picture.rgb[::8].tobytes()).hexdigest()[:32]
