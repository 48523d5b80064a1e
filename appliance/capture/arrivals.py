"""Tells today's photographs from old ones that are copied in, which must not become patients or reach a doctor."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from appliance.capture.backlog import Backlog, Sighting
from appliance.capture.decode import stated_identity
from appliance.capture.names import read_name
from appliance.capture.settings import Camera
from appliance.common.times import DAY
from appliance.health import Health

_SETTLE = 0.1  # seconds; lets a quick copy finish before the first look
_OLD = 30 * DAY
_HANDFUL = 6  # old-dated files that are one patient's, dragged in or from a camera whose clock is wrong
_QUIET, _LONGEST_QUIET = 3, 30  # seconds that they wait to see whether more follow: twice their last gap, within these
_RUN_ENDS = 120  # seconds without one
_PAUSE = 10  # seconds; the least between two shots whose dates can show a running clock
_CROWD, _CROWD_SECONDS = 20, 10  # no camera takes so many so quickly
_ALARM = (
    "Many files with old dates arrived. They count as archive, in no visit. "
    "If they are today's, set the clock of the camera's computer and take them again."
)


class Arrivals:
    """`since` is the time of the appliance's first start, or 0. `look_again` has a file offered as it is now."""

    def __init__(
        self, camera: Camera, backlog: Backlog, health: Health, since: float, look_again: Callable[[Path], None]
    ) -> None:
        self._look_again = look_again
        self._camera, self._backlog, self._health, self.since = camera, backlog, health, since
        self.newest = 0.0  # the latest date on a file of the day; the watcher keeps it across a restart
        self._run: set[int] = set()  # the first old-dated files of a run of them
        self._last_old = (-float("inf"), 0.0)  # when it came, and its date
        self._quiet: float = _QUIET
        self._latest: deque[Sighting] = deque(maxlen=_CROWD)

    def offer_archive(self, sighting: Sighting) -> None:
        if self._camera.archive != "skip":
            self._backlog.offer(replace(sighting, archive=True), _SETTLE)
        elif waiting := self._backlog.waiting(sighting.key):
            self._backlog.done(waiting)

    def offer(self, sighting: Sighting, written: float) -> None:
        sighting.is_old = partial(self._turns_out_old, written)
        gap = time.monotonic() - self._last_old[0]
        if not self._is_old(written) or self._clock_is_running(written):
            self.newest = max(self.newest, min(written, time.time()))
            self._note_crowd(sighting)
            self._backlog.offer(sighting, _SETTLE)
            if not self._flooding():
                self._health.alarm("camera_dates", None)
                self._hold(self._run - {sighting.key})  # a slow copy's next file has today's date until it is whole
            return
        earlier = set() if self._flooding() else self._run - {sighting.key}
        if not self._flooding():
            self._run.add(sighting.key)
        if self._flooding():
            for member in (*filter(None, map(self._backlog.waiting, earlier)), sighting):
                self.offer_archive(member)
            self._health.alarm("camera_dates", _ALARM)
        else:
            self._quiet = min(max(_QUIET, 2 * gap), _LONGEST_QUIET) if earlier else _QUIET
            self._backlog.offer(sighting, self._quiet)
            self._hold(earlier)

    def _hold(self, keys: set[int]) -> None:
        for member in filter(None, map(self._backlog.waiting, keys)):
            self._backlog.offer(replace(member), self._quiet)

    def _is_old(self, written: float) -> bool:
        """From before the appliance, or so long ago that its patient is not waiting for it.

        Age is counted from the newest photograph, so that a clock which jumps ahead makes no backlog old.
        """
        now = time.time()
        today = min(now, max(self.newest, self.since) or now)
        return written < max(today - _OLD, self.since - DAY if self.since <= now else 0)

    def _flooding(self) -> bool:
        return len(self._run) > _HANDFUL and time.monotonic() - self._last_old[0] < _RUN_ENDS

    def _clock_is_running(self, written: float) -> bool:
        """Old dates that advance in step with the arrivals come from a camera, not from a copy."""
        (came, dated), self._last_old = self._last_old, (time.monotonic(), written)
        waited, advanced = time.monotonic() - came, written - dated
        in_step = min(waited, advanced) > _PAUSE and abs(waited - advanced) < 1 + self._camera.scan_seconds
        if in_step or waited > _RUN_ENDS:
            self._run.clear()
        return in_step

    def _note_crowd(self, sighting: Sighting) -> None:
        others = [earlier for earlier in self._latest if earlier.key != sighting.key]
        self._latest = deque([*others, sighting], _CROWD)
        if len(self._latest) == _CROWD and time.monotonic() - self._latest[0].unchanged_since < _CROWD_SECONDS:
            for member in self._latest:
                member.in_a_crowd = True

    def _turns_out_old(self, written: float, sighting: Sighting) -> bool:
        """A copy gets its old date last. One that keeps no date is known by its haste, and its name or tags."""
        with suppress(OSError):
            dated = sighting.path.stat().st_mtime
            if self._is_old(dated) and self._flooding():
                return True
            if self._is_old(dated) and dated != written:
                self._look_again(sighting.path)
                sighting.seemed_unfinished = True  # so it gives way to the new sighting
        if not sighting.in_a_crowd:
            return False
        taken = stated_identity(sighting.path).over(read_name(PurePath(sighting.name), self._camera.pattern)).taken
        old = taken is not None and self._is_old(taken.timestamp() + DAY)  # a name may give only the day
        if old:
            self._health.alarm("camera_dates", _ALARM)
        return old
