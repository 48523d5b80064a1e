"""Sends flagged images up and fetches offered bundles, whenever the line allows. It never gives up."""

import re
import threading
import time
from collections.abc import Callable

import httpx
import socks

from appliance.cases.errands import image_to_upload
from appliance.config import Config
from appliance.health import Health
from appliance.link import updates
from appliance.link.https import HubClient, Interrupted
from appliance.protocol.manifest import BundleError
from appliance.protocol.messages import BundleOffer
from appliance.store import outbox, spool
from appliance.store.database import Store

_LONGEST_WAIT = 300
_OFFER = "offer"


class Sync:
    def __init__(
        self,
        store: Store,
        config: Config,
        health: Health,
        stop: threading.Event,
        moved: Callable[[int], None] | None = None,
    ) -> None:
        self._store, self._config, self._health = store, config, health
        self._hub = HubClient(config, stop, moved or (lambda _: health.beat("sync")))
        self._wake = threading.Event()
        self._retries: dict[str, tuple[float, float]] = {}  # for what failed alone: when to try again, and the wait
        self._early: set[str] = set()  # images that got to the hub before their verdicts
        self._checked_epoch: str | None = None
        self._asked_at: tuple[str, int] | None = None
        self.failures: dict[str, str] = {}

    def wake(self) -> None:
        self._wake.set()

    def run(self, stop: threading.Event) -> None:
        wait = 1.0
        while not stop.is_set():
            self._health.beat("sync")
            try:
                self.once()
            except Interrupted:
                return
            except httpx.HTTPError as error:
                self._health.alarm("upload", f"Images cannot reach the hub ({describe(error)}). They wait here.")
                self._wake.clear()
                stop.wait(1)
                self._wake.wait(wait := min(2 * wait, _LONGEST_WAIT / 2))
            else:
                self._health.alarm("upload", None)
                self._wake.wait(wait := 2)

    def once(self) -> None:
        """Everything that can go now. Raises if the hub as a whole is out of reach."""
        epoch, stored = self._store.get("epoch"), self._store.get("stored")
        if epoch != self._checked_epoch and (epoch, stored) != self._asked_at:
            # The hub may have been restored from a backup. It knows all that it lacks once it has every verdict again.
            caught_up = not outbox.waiting(self._store, for_hub=True)
            wanted = self._hub.wanted_images()
            with self._store.transaction():
                for lacking in wanted:
                    spool.set_uploaded(self._store, lacking, False)
            self._asked_at = (epoch, stored)
            if caught_up:
                self._checked_epoch = epoch
        while self._early and self._wake.is_set():  # a receipt: their verdicts may be there now
            self._retries.pop(self._early.pop(), None)
        self._wake.clear()
        # One at a time, so that an urgent image overtakes a backlog.
        while capture := spool.next_upload(self._store, [job for job in self._retries if not self._is_due(job)]):
            self._attempt(capture, self._upload)
        if self._store.get(_OFFER) and self._is_due(_OFFER):
            self._attempt(_OFFER, self._update)
        self.failures = {
            job: why for job, why in self.failures.items() if job == _OFFER or spool.is_waiting(self._store, job)
        }
        self._health.alarm(
            "transfer_refused", next((f"A transfer keeps failing: {why}." for why in self.failures.values()), None)
        )

    def _is_due(self, job: str) -> bool:
        return self._retries.get(job, (0, 0))[0] <= time.monotonic()

    def _attempt(self, job: str, action: Callable[[str], None]) -> None:
        self._health.beat("sync")
        try:
            action(job)
        except (httpx.HTTPError, OSError) as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
            if status in (401, 502, 503) or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                raise
            wait = min(2 * self._retries.get(job, (0, 1))[1], _LONGEST_WAIT)
            self._retries[job] = (time.monotonic() + wait, wait)
            if status == 404 and job != _OFFER:
                self._early.add(job)
            else:
                self.failures[job] = describe(error)
        else:
            self._retries.pop(job, None)
            self.failures.pop(job, None)

    def _upload(self, capture: str) -> None:
        if not (content := image_to_upload(self._store, self._config, capture)):
            return
        if self._hub.upload(capture, content) is False:
            # The hub has yet to read the latest announcement, or has read an older one after it.
            outbox.repeat_announcement(self._store, capture)
            raise OSError("the hub expects another copy of a photograph")
        spool.set_uploaded(self._store, capture, True)

    def _update(self, _: str) -> None:
        text = self._store.get(_OFFER)
        offer = BundleOffer.model_validate_json(text)
        path, refused = self._store.folder / f".{offer.sha256}.download", None
        for stale in set(self._store.folder.glob(".*.download")) - {path}:
            stale.unlink()
        if not self._hub.download(offer, path):
            path.unlink()
            raise OSError("the download does not match its hash")
        try:
            with path.open("rb") as archive:
                updates.install(self._store, self._config, archive)
        except BundleError as error:
            refused = str(error)
        with self._store.transaction():
            outbox.acknowledge(self._store, offer.id, refused)
            if self._store.get(_OFFER) == text:  # else a newer offer has come meanwhile
                self._store.set(_OFFER, None)
        path.unlink()


def describe(error: Exception) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"the hub answered {error.response.status_code} {error.response.reason_phrase}"
    if isinstance(error, httpx.ProxyError | socks.ProxyError):
        return f"the proxy refused, or is out of reach: {str(error).strip().removeprefix('Socket error: ')}"
    return re.sub(r"\[Errno -?\d+\] ", "", getattr(error, "strerror", None) or str(error) or type(error).__name__)
