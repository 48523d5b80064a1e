"""Files that wait to be screened. The newest goes first, since that patient is in the chair."""

import heapq
import itertools
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path


def signature(stat: os.stat_result) -> int:
    """Changes whenever the bytes may have. The change time catches a copy that keeps the old date."""
    numbers = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return (numbers[0] * 0x9E3779B97F4A7C15 + numbers[1] * 0xC2B2AE3D27D4EB4F + numbers[2]) % (2**61 - 1)


@dataclass(slots=True)
class Sighting:
    root: str
    name: str  # below the root
    key: int
    signature: int
    archive: bool = False
    unchanged_since: float = field(default_factory=time.monotonic)
    seemed_unfinished: bool = False
    size: int = 0
    in_a_crowd: bool = False
    is_old: Callable[[Sighting], bool] | None = None

    @property
    def path(self) -> Path:
        return Path(self.root, self.name)

    def seen(self, signature: int) -> None:
        """The file's turn has come, and this is how it is now."""
        if signature != self.signature:
            self.signature, self.unchanged_since, self.seemed_unfinished = signature, time.monotonic(), False
        self.archive = self.archive or bool(self.is_old and self.is_old(self))


class Backlog:
    def __init__(self) -> None:
        self._waiting: dict[int, Sighting] = {}
        self._later: list[tuple[float, int, Sighting]] = []
        self._ready: list[tuple[bool, int, Sighting]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._waiting)

    def waiting(self, key: int) -> Sighting | None:
        return self._waiting.get(key)

    def offer(self, sighting: Sighting, delay: float = 0) -> None:
        """Supersedes any earlier sighting of the file."""
        with self._changed:
            self._waiting[sighting.key] = sighting
            heapq.heappush(self._later, (time.monotonic() + delay, next(self._order), sighting))
            self._changed.notify()

    def postpone(self, sighting: Sighting, delay: float) -> None:
        with self._changed:
            if self._waiting.get(sighting.key) is sighting:
                self.offer(sighting, delay)

    def done(self, sighting: Sighting) -> None:
        with self._changed:
            if self._waiting.get(sighting.key) is sighting:
                del self._waiting[sighting.key]

    def take(self, timeout: float) -> Sighting | None:
        """The next file. It counts as waiting until it is `done`."""
        deadline = time.monotonic() + timeout
        with self._changed:
            while True:
                now = time.monotonic()
                while self._later and self._later[0][0] <= now:
                    _, order, sighting = heapq.heappop(self._later)
                    heapq.heappush(self._ready, (sighting.archive, -order, sighting))
                while self._ready:
                    sighting = heapq.heappop(self._ready)[2]
                    if self._waiting.get(sighting.key) is sighting:
                        return sighting
                if now >= deadline:
                    return None
                self._changed.wait(min(deadline, self._later[0][0] if self._later else deadline) - now)
