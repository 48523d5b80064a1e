"""One sighted file to one durable verdict."""

import hashlib
import logging
import os
import time
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import NoReturn

from appliance.assessment import Assessment, Circumstances, final_reason, make_verdict
from appliance.capture.backlog import Sighting, signature
from appliance.capture.clutter import may_be_capture
from appliance.capture.decode import read_bytes
from appliance.capture.deidentify import deidentified
from appliance.capture.names import printable, read_name
from appliance.capture.picture import BadFile, Clutter
from appliance.cases import flagging
from appliance.cases.visits import NO_HUB
from appliance.protocol.messages import Identifiers, Verdict
from appliance.protocol.vocabulary import OUTCOME_OF, Outcome, Reason
from appliance.screener import Screener, Screening
from appliance.store import ledger, spool
from appliance.store.cases import Cases, due_days, patient_pseudonym

log = logging.getLogger(__name__)
_TRIES = 3
_LATEST_TIME = 3e10  # the year 2920; a file can claim a time that no date can hold


class Unfinished(Exception):
    """The file may still be being written. Look again later."""


class Vanished(Exception):
    """The file, or its share, is gone for now."""


def _stat(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise Vanished from error


def _replaced(earlier: ledger.Entry, data: bytes | None) -> str | None:
    """The verdict on this file's earlier bytes, if those were only its beginning."""
    grown = data and earlier.size and hashlib.sha256(data[: earlier.size]).hexdigest() == earlier.sha256
    return earlier.capture if earlier.unfinished or grown else None


class Intake:
    def __init__(self, cases: Cases, screener: Screener) -> None:
        self.cases, self.store, self.config, self.screener = cases, cases.store, cases.config, screener
        self._tries: dict[int, int] = {}  # counted once in a run, so that a full disk does not count against a file

    def take(self, sighting: Sighting) -> Screening | None:
        """None for clutter, or a capture that has its verdict. Raises the two above, or a storage error."""
        status = _stat(sighting.path)
        sighting.seen(signature(status))
        may_wait = time.monotonic() - sighting.unchanged_since < self.config.camera.patience_seconds
        if sighting.seemed_unfinished and may_wait:
            raise Unfinished
        earlier = ledger.entry(self.store, sighting.key)
        written = datetime.fromtimestamp(min(max(status.st_mtime, 0), _LATEST_TIME), UTC)
        named = read_name(PurePath(sighting.name), self.config.camera.pattern, written)
        data = None
        try:
            data = self._read(sighting)
            digest = hashlib.sha256(data).hexdigest()
            capture = self.store.pseudonym("capture", digest, named.patient_id or "")
            entry = earlier if digest == earlier.sha256 else ledger.Entry(capture, digest, len(data))
            if entry is earlier or self.cases.is_known(capture):
                self._pass_over(sighting, entry)
                return None
            assessment = self.screener.assess(data, named, PurePath(sighting.name))
        except Clutter:
            self._pass_over(sighting, earlier)
            return None
        except BadFile as problem:
            if problem.may_be_unfinished and may_wait:
                sighting.seemed_unfinished = True
                self._put_back(sighting)
            assessment = Assessment.rejected(problem, self.screener.bundle.manifest.version, data, named)
            # Two empty files are two lost photographs, so here the name counts too.
            content = assessment.sha256 or str(sighting.signature)
            capture = self.store.pseudonym("rejected", content, str(sighting.key))
            entry = ledger.Entry(capture, assessment.sha256, len(data or b""), problem.may_be_unfinished)
        if signature(_stat(sighting.path)) != sighting.signature:
            self._put_back(sighting)

        verdict, flagged = self._verdict(assessment, capture, _replaced(earlier, data), sighting, data)
        with self.store.transaction():
            if not self.cases.is_known(capture):
                self.cases.record(verdict, printable(sighting.name), assessment.identity, flagged)
            if sighting.path.parent == self.store.inbox:
                spool.keep(self.store, sighting.path, capture)
            ledger.finish(self.store, sighting.key, sighting.signature, entry)
        self._tries.pop(sighting.key, None)
        log.info("Verdict %s: %s (%s)", capture, verdict.outcome, verdict.reason)
        return Screening(verdict, assessment.identity, assessment.picture, assessment.outline)

    def _read(self, sighting: Sighting) -> bytes:
        if not may_be_capture(sighting.path):
            raise Clutter("It is not a picture.")
        if sighting.key not in self._tries:
            self._tries[sighting.key] = ledger.begin(self.store, sighting.key)
        if self._tries[sighting.key] > _TRIES:
            raise BadFile(Reason.CRASHED)
        return read_bytes(sighting.path)

    def _put_back(self, sighting: Sighting) -> NoReturn:
        ledger.survived(self.store, sighting.key)
        self._tries.pop(sighting.key, None)
        raise Unfinished

    def _pass_over(self, sighting: Sighting, entry: ledger.Entry) -> None:
        if sighting.path.parent == self.store.inbox and not spool.is_kept(self.store, sighting.path):
            sighting.path.unlink()  # a thumbnail, or a capture that the camera sent twice
        ledger.finish(self.store, sighting.key, sighting.signature, entry)
        self._tries.pop(sighting.key, None)

    def _verdict(
        self, assessment: Assessment, capture: str, replaces: str | None, sighting: Sighting, data: bytes | None
    ) -> tuple[Verdict, bytes | None]:
        """Add what only the appliance knows: ids, pseudonym, visit, and whether a doctor is to see it."""
        config, identity, file = self.config, assessment.identity, printable(sighting.name)
        patient = patient_pseudonym(self.store, identity.patient_id) if identity.patient_id else None
        texts = {"file": file, "patient_id": identity.patient_id, "patient_name": identity.patient_name}
        identifiers = Identifiers(**{key: text.replace("\0", "")[:2000] for key, text in texts.items() if text})
        shared = self.cases.filed_under_another(assessment.sha256, patient)
        outcome, twin = OUTCOME_OF[final_reason(assessment, shared)], self.cases.twin(file, assessment, patient)
        sending = None if twin and twin.sent else flagging.why_send(capture, outcome, sighting.archive, config)
        asked = config.hub and (sending or (twin and twin.sent))
        sent = jpeg = None
        if sending and data and assessment.picture and assessment.outline:
            jpeg = deidentified(data, assessment.picture, assessment.outline)
            sent = flagging.announce(jpeg, *sending, due_days(assessment.triage.priority, config))
        in_visit = not sighting.archive and outcome != Outcome.REJECTED
        known = Circumstances(
            id=capture,
            patient=patient,
            visit=self.cases.visit_for(capture, patient, identity.taken) if in_visit else None,
            replaces=replaces,
            twin_of=twin and twin.id,
            archive=sighting.archive,
            shared=shared,
            sent=sent,
            identifiers=identifiers if config.identifiers else None,
            next_step="" if outcome != Outcome.REVIEW else "A doctor will look at it." if asked else NO_HUB,
        )
        return make_verdict(assessment, known), jpeg
