"""`fundusbox sync`: sends what is waiting now, with progress."""

import threading
import time
from contextlib import ExitStack, suppress

import httpx
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from appliance.cases.results import Results
from appliance.common.errors import UserError
from appliance.config import Config
from appliance.health import Health, bare_status
from appliance.link.publisher import Publisher
from appliance.link.sync import Sync, describe
from appliance.store import outbox, spool
from appliance.store.database import Store, exclusive

_QUIET_FOR = 8  # seconds without progress, after which the messages are left to the daemon


def _flush_messages(store: Store, config: Config, health: Health) -> None:
    """The hub takes an image only after its verdict. If the daemon is not running to send those, stand in for it."""
    stop = threading.Event()
    with ExitStack() as stack:
        with suppress(UserError):
            stack.enter_context(exclusive(store.folder, wait=0))
            publisher = Publisher(
                Results(store, config),
                health,
                lambda: bare_status(config, store.get("stream")),
                lambda: None,
            )
            thread = threading.Thread(target=publisher.run, args=(stop,), daemon=True)
            thread.start()
            stack.callback(thread.join, 3)
            stack.callback(stop.set)
        left, moved = None, time.monotonic()
        while (now_left := outbox.waiting(store, for_hub=True)) and time.monotonic() - moved < _QUIET_FOR:
            if now_left != left:
                left, moved = now_left, time.monotonic()
            time.sleep(0.1)


def sync_now(store: Store, config: Config) -> None:
    if not config.hub:
        raise UserError("there is no [hub] in the config")
    health, before = Health(), spool.waiting(store)
    _flush_messages(store, config, health)
    with Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True)) as progress:
        task = progress.add_task("Uploading", total=spool.bytes_waiting(store))
        sync = Sync(store, config, health, threading.Event(), lambda count: progress.advance(task, count))
        try:
            sync.once()
        except httpx.HTTPError as error:
            raise UserError(f"the hub cannot be reached: {describe(error)}. Nothing is lost") from error
    images, messages = spool.waiting(store), outbox.waiting(store, for_hub=True)
    if images or messages:
        causes = [*set(sync.failures.values()), *filter(None, [health.alarms.get("broker")])]
        raise UserError(" ".join([f"{images} images and {messages} messages still wait.", *causes]))
    print(f"Uploaded {before} images. Nothing is waiting.")
