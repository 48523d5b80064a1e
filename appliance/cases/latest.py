"""Which photograph was taken last. A backlog is screened newest first, so it is not the one screened last."""

import json
import os
import time

from appliance.protocol.messages import Verdict
from appliance.store.database import Store

_KEY = "latest"


class Latest:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._started, self.screened = time.time(), 0.0
        self.unfinished: dict[int, float] = {}  # when each file that is still being written was first seen

    @property
    def capture(self) -> str | None:
        capture: str | None = json.loads(self._store.get(_KEY) or "[null]")[0]
        return capture

    @property
    def arriving(self) -> bool:
        """A newer photograph than that is on its way."""
        return any(seen > self.screened - 1 for seen in self.unfinished.copy().values())

    def offer(self, verdict: Verdict, file: os.stat_result, first_seen: float) -> None:
        """Clocks decide only between files that waited together; otherwise the later arrival is the later one."""
        order = [verdict.captured_at.timestamp() if verdict.captured_at else 0, file.st_mtime_ns]
        before = json.loads(self._store.get(_KEY) or "[null]")[1:]
        together = first_seen < self.screened or file.st_ctime < self._started
        if not together or order > before:
            self._store.set(_KEY, json.dumps([verdict.id, *order]))
        self.screened = time.monotonic()
