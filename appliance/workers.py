"""The daemon's other threads."""

import logging
import sqlite3
import threading
from collections.abc import Callable

from appliance.health import Health

log = logging.getLogger(__name__)
STORAGE_ERRORS = (OSError, sqlite3.OperationalError)


def start(
    name: str, work: Callable[[threading.Event], None], stop: threading.Event, health: Health
) -> threading.Thread:
    """Run `work` until the daemon stops. If it fails, say so and start it again: screening goes on."""

    def keep_going() -> None:
        while not stop.is_set():
            recovered = threading.Timer(2, health.alarm, (f"{name}_failed", None))
            recovered.daemon = True
            recovered.start()
            try:
                work(stop)
            except Exception as error:
                recovered.cancel()
                expected = isinstance(error, (*STORAGE_ERRORS, ImportError))
                if not expected:
                    log.exception("The %s worker failed", name)
                cause = (getattr(error, "strerror", None) or error) if expected else type(error).__name__
                health.alarm(f"{name}_failed", f"The {name} worker stopped ({cause}), and will be tried again.")
                stop.wait(2)

    thread = threading.Thread(target=keep_going, name=name, daemon=True)
    thread.start()
    return thread
