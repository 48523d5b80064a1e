"""Alarms, and whether the daemon's work is moving."""

import logging
import time

from appliance.common.version import VERSION
from appliance.config import Config
from appliance.protocol.messages import Status

log = logging.getLogger(__name__)
_STALLED_AFTER = 300  # seconds; longer than any one bounded wait


def bare_status(config: Config, stream: str) -> Status:
    """What every status says. The hub chooses how to word its orders by it."""
    return Status(device=config.device, online=True, stream=stream, software=VERSION, refer_at=config.refer_at)


class Health:
    def __init__(self) -> None:
        self.alarms: dict[str, str] = {}
        self._beats: dict[str, float] = {}

    def alarm(self, code: str, text: str | None) -> None:
        """Raise an alarm, or with None clear it. The text leaves the clinic, so it names no file."""
        if text and self.alarms.get(code) != text:
            log.warning("Alarm %s: %s", code, text)
            self.alarms[code] = text
        elif not text and self.alarms.pop(code, "") != "":
            log.info("Alarm %s is over", code)

    def beat(self, worker: str) -> None:
        self._beats[worker] = time.monotonic()

    def stalled(self) -> list[str]:
        return [worker for worker, beat in self._beats.copy().items() if time.monotonic() - beat > _STALLED_AFTER]
