"""A clock for deadlines and retention, on a machine that can boot in 1970 and then jump."""

import time
from datetime import date

from appliance.common.times import DAY, EARLIEST_PLAUSIBLE

_LONGEST_PAUSE = 60 * DAY


class SteadyClock:
    """Seconds since the appliance first ran. Time switched off counts only if the wall clock is believable."""

    def __init__(self, steady: float, wall: float) -> None:
        """From the last `reading` saved."""
        self._start, self._saved_wall, self._started = steady, wall, time.monotonic()
        self._pause: float | None = None

    def now(self) -> float:
        running = time.monotonic() - self._started
        # The clock may be set only after a while, when the line comes up; the pause is credited then.
        if self._pause is None and time.time() >= EARLIEST_PLAUSIBLE:
            pause = time.time() - running - self._saved_wall
            self._pause = pause if 0 <= pause <= _LONGEST_PAUSE else 0
        return self._start + running + (self._pause or 0)

    def reading(self) -> tuple[float, float]:
        steady = self.now()
        return steady, self._saved_wall + steady - self._start if self._pause is None else time.time()

    def wall(self) -> float:
        """The wall clock or, while that is plainly wrong, the last good reading carried forward."""
        steady = self.now()
        return time.time() if time.time() >= EARLIEST_PLAUSIBLE else self._saved_wall + steady - self._start

    def today(self) -> date:
        return date.fromtimestamp(self.wall())

    def day_of(self, steady: float) -> date:
        return date.fromtimestamp(self.wall() - self.now() + steady)
