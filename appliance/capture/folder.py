"""Watches the camera's folder. A periodic scan is the truth; file events only make it prompt."""

import os
import sqlite3
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from appliance.capture.arrivals import Arrivals
from appliance.capture.backlog import Backlog, Sighting
from appliance.capture.clutter import passed_over
from appliance.capture.folder_scan import FolderScan
from appliance.capture.settings import Camera
from appliance.capture.tree import missing_share
from appliance.common.times import DAY
from appliance.health import Health
from appliance.store import ledger
from appliance.store.database import Store

_REST = 300  # a scan is followed by this many times its own CPU time in rest
_RECENT = 50  # files that count as today's work on a first start
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
]


class FolderWatcher(events.FileSystemEventHandler):
    def __init__(self, camera: Camera, store: Store, backlog: Backlog, health: Health) -> None:
        self._camera, self._store, self._backlog, self._health = camera, store, backlog, health
        self._root = str(camera.folder)
        self._known = ledger.signatures(store)
        self._archive = ledger.waiting_archive(store)
        self._scan = FolderScan(self._root, self._known, store.path_key, lambda: health.beat("folder"))
        self._arrivals = Arrivals(camera, backlog, health, store.get("watching_since") or 0, self._look_at)
        self._arrivals.newest = self._newest_saved = store.get("newest_date") or 0
        self._observer: BaseObserver | None = None
        self._observed: tuple[int, int] | None = None
        self._first = not store.get("scanned")
        self._held_files = bool(store.get("folder_held_files"))
        self._full_scan_at = 0.0
        self._offering = threading.Lock()  # events come on another thread

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            stop.wait(self.step())
        self._stop_observer()

    def step(self) -> float:
        """Scan once, and return the rest to take."""
        self._health.beat("folder")
        started, full = time.thread_time(), time.monotonic() >= self._full_scan_at
        try:
            self._observe()
            found = sorted(self._scan.walk(full), key=lambda pair: pair[0])
            self._health.alarm("camera_folder", missing_share(self._camera.folder, self._held_files))
        except OSError as error:
            cause = f"The camera's folder cannot be read: {error.strerror}."
            self._health.alarm("camera_folder", f"{cause} Check camera.folder, and the share.")
            self._stop_observer()
            self._full_scan_at = 0
            return self._camera.scan_seconds
        troubles = self._scan.troubles
        self._health.alarm("camera_files", f"{' '.join(troubles)} The rest is screened." if troubles else None)
        if not self._held_files and self._scan.saw_files:
            self._store.set("folder_held_files", 1)
            self._held_files = True
        if self._first:
            self._set_aside(found)
        for written, sighting in found:
            self._offer(sighting, written)
        self._first = False
        if (newest := self._arrivals.newest) > self._newest_saved + DAY:
            self._store.set("newest_date", newest)
            self._newest_saved = newest
        cost = time.thread_time() - started
        if full:
            self._full_scan_at = time.monotonic() + min(_REST * cost, 600)
        return self._camera.scan_seconds if full or found else max(self._camera.scan_seconds, min(_REST * cost, 30))

    def forget(self, sighting: Sighting) -> None:
        """The file went away unread. If it comes back, even unchanged, it is new, or archive if it was."""
        self._known.pop(sighting.key, None)
        self._scan.forget(os.path.dirname(sighting.name))
        if sighting.archive:
            self._archive.add(sighting.key)

    def _set_aside(self, found: list[tuple[float, Sighting]]) -> None:
        """On the first start, all is archive but the newest files of the last day."""
        recent = sum(written > time.time() - DAY for written, _ in found)
        archive = [sighting for _, sighting in found[: len(found) - min(recent, _RECENT)]]
        skip = self._camera.archive == "skip"
        with self._store.transaction():
            for sighting in archive:
                if skip:
                    ledger.finish(self._store, sighting.key, sighting.signature, ledger.Entry())
                else:
                    ledger.note_archive(self._store, sighting.key)
            self._store.set("scanned", 1)
            self._arrivals.since = time.time()
            self._store.set("watching_since", self._arrivals.since)
        if skip:
            self._known |= {sighting.key: sighting.signature for sighting in archive}
        else:
            self._archive |= {sighting.key for sighting in archive}

    def _offer(self, sighting: Sighting, written: float) -> None:
        with self._offering:
            if self._known.get(sighting.key) == sighting.signature:
                return
            if self._was_archive(sighting, written):
                self._arrivals.offer_archive(sighting)
            else:
                self._arrivals.offer(sighting, written)
            self._known[sighting.key] = sighting.signature
            self._archive.discard(sighting.key)

    def _was_archive(self, sighting: Sighting, written: float) -> bool:
        """A new owner, mode or date changes a file's signature, but makes no new photograph of it."""
        if waiting := self._backlog.waiting(sighting.key):
            return waiting.archive and waiting.size == sighting.size
        if sighting.key in self._known:
            skipped = self._camera.archive == "skip" and ledger.entry(self._store, sighting.key).capture is None
            return skipped and written < self._arrivals.since
        return sighting.key in self._archive

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._look_at(Path(os.fsdecode(event.dest_path or event.src_path)))

    def _look_at(self, path: Path) -> None:
        with suppress(OSError, ValueError, sqlite3.Error):  # gone again, or moved out; the scan is the truth
            name, status = path.relative_to(self._root), path.stat()
            if not self._first and stat.S_ISREG(status.st_mode) and not any(map(passed_over, name.parts)):
                self._offer(self._scan.sighting(str(name), status), status.st_mtime)

    def _observe(self) -> None:
        """An observer of a folder that was deleted and made again is deaf, though it looks alive."""
        status = os.stat(self._root)
        alive = self._observer is None or all(emitter.is_alive() for emitter in self._observer.emitters)
        if not self._camera.events or (alive and self._observed == (status.st_dev, status.st_ino)):
            return
        self._stop_observer()
        self._observed, observer = (status.st_dev, status.st_ino), Observer()
        observer.schedule(self, self._root, recursive=True, event_filter=_EVENTS)
        with suppress(OSError):  # out of inotify watches: the scan carries on alone
            observer.start()
            self._observer = observer

    def _stop_observer(self) -> None:
        if self._observer:
            self._observer.stop()
        self._observer = self._observed = None
