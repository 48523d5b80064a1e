"""One sighted file to one durable verdict."""

import hashlib
import logging
import os
import time
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import NoReturn

from appliance.assessment import Assessment
from appliance.capture.backlog import Sighting, signature
from appliance.capture.clutter import may_be_capture
from appliance.capture.decode import read_bytes
from appliance.capture.names import printable, read_name
from appliance.capture.picture import BadFile, Clutter
from appliance.cases.clinic import Clinic
from appliance.cases.recording import Arrival
from appliance.cases.renames import follow_rename
from appliance.cases.small_copy import small_copy
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Reason
from appliance.screener import Screener
from appliance.store import captures, ledger, spool

log = logging.getLogger(__name__)
_TRIES = 3
_SLOWEST_SCAN = 130  # seconds; a file that claims to be older has it from a share's wrong clock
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
    def __init__(self, clinic: Clinic, screener: Screener) -> None:
        self._clinic, self.store, self.config, self.screener = clinic, clinic.store, clinic.config, screener
        self._tries: dict[int, int] = {}  # counted once in a run, so that a full disk does not count against a file

    def take(self, sighting: Sighting) -> tuple[Assessment, Verdict] | None:
        """None for clutter, or a capture that has its verdict. Raises the two above, or a storage error."""
        unfinished = self._clinic.latest.unfinished
        try:
            taken = self._take(sighting)
        except Unfinished:
            if not sighting.archive:
                unfinished.setdefault(sighting.key, sighting.unchanged_since)
            raise
        except Vanished:
            unfinished.pop(sighting.key, None)
            raise
        unfinished.pop(sighting.key, None)
        return taken

    def _take(self, sighting: Sighting) -> tuple[Assessment, Verdict] | None:
        status = _stat(sighting.path)
        sighting.seen(signature(status))
        may_wait = time.monotonic() - sighting.unchanged_since < self.config.camera.patience_seconds
        if sighting.seemed_unfinished and may_wait:
            raise Unfinished
        earlier = ledger.entry(self.store, sighting.key)
        written = datetime.fromtimestamp(min(max(status.st_mtime, 0), _LATEST_TIME), UTC)
        named = read_name(PurePath(sighting.name), self.config.camera.pattern, written)
        file, data = printable(sighting.name), None
        try:
            data = self._read(sighting)
            digest = hashlib.sha256(data).hexdigest()
            capture = self.store.pseudonym("capture", digest, named.patient_id or "")
            renamed = follow_rename(self._clinic.files, sighting.path, file, digest, named)
            entry = earlier if digest == earlier.sha256 else ledger.Entry(renamed or capture, digest, len(data))
            if renamed or entry is earlier or captures.is_known(self.store, capture):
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

        first_seen = self._clinic.latest.unfinished.get(sighting.key, sighting.unchanged_since)
        if 0 < (age := time.time() - status.st_ctime) < _SLOWEST_SCAN:  # it may have lain there since before
            first_seen = min(first_seen, time.monotonic() - age)
        arrival = Arrival(capture, file, data, first_seen, sighting.archive, _replaced(earlier, data))
        verdict = None
        with self.store.transaction():
            if not captures.is_known(self.store, capture):
                verdict = self._clinic.recorder.record(assessment, arrival)
            if verdict and not sighting.archive:
                self._clinic.latest.offer(verdict, status, first_seen)
                if assessment.picture:
                    spool.add_small_copy(self.store, capture, small_copy(assessment.picture.rgb))
            if sighting.path.parent == self.store.inbox:
                spool.keep(self.store, sighting.path, capture)
            ledger.finish(self.store, sighting.key, sighting.signature, entry)
        self._tries.pop(sighting.key, None)
        if verdict is None:
            return None
        log.info("Verdict %s: %s (%s)", capture, verdict.outcome, verdict.reason)
        return assessment, verdict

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
