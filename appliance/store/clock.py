"""A clock for deadlines and retention, on a machine that can boot in 1970, or at its last saved time, and then jump."""

import time
from datetime import date

from appliance.common.times import DAY, EARLIEST_PLAUSIBLE

_LONGEST_PAUSE = 60 * DAY
_SMALLEST_CORRECTION = 60  # seconds; less is a time service at its ordinary work


def _uptime() -> float:
    """On Linux, this goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class SteadyClock:
    """Seconds since the appliance first ran. Time switched off counts only if the wall clock is believable."""

    def __init__(self, steady: float, wall: float) -> None:
        """From the last `reading` saved."""
        self._start, self._saved_wall, self._started = steady, wall, _uptime()
        self._pause = self._pause_shown()

    def _pause_shown(self) -> float:
        """How long the machine was off, by the wall clock as it is now."""
        pause = time.time() - (_uptime() - self._started) - self._saved_wall
        return pause if time.time() >= EARLIEST_PLAUSIBLE and 0 <= pause <= _LONGEST_PAUSE else 0

    def now(self) -> float:
        return self._start + _uptime() - self._started + self._pause

    def uncounted(self) -> float:
        """Time switched off that has come to light since the start, because the wall clock was set."""
        more = self._pause_shown() - self._pause
        return more if more >= _SMALLEST_CORRECTION else 0

    def count(self, seconds: float) -> None:
        self._pause += seconds

    def reading(self) -> tuple[float, float]:
        return self.now(), self.wall() - self.uncounted()

    def wall(self) -> float:
        """The wall clock or, while that is plainly wrong, the last good reading carried forward."""
        return time.time() if time.time() >= EARLIEST_PLAUSIBLE else self._saved_wall + self.now() - self._start

    def today(self) -> date:
        return date.fromtimestamp(self.wall())

    def day_of(self, steady: float) -> date:
        return date.fromtimestamp(self.wall() - self.now() + steady)
