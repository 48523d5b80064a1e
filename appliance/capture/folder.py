"""Watches the camera's folder. A periodic scan is the truth; file events only make it prompt."""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from appliance.capture.backlog import Backlog, Sighting, signature
from appliance.capture.clutter import passed_over
from appliance.capture.settings import Camera
from appliance.common.times import DAY
from appliance.health import Health
from appliance.store import ledger
from appliance.store.database import Store

_SETTLE = 0.1  # seconds; lets a quick copy finish before the first look
_REST = 300  # a scan is followed by this many times its own CPU time in rest
_RECENT = 50  # files that count as today's work on a first start
_FLOOD = 500  # old files that appear at once are an archive, such as a share that was mounted late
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
        self._folders: dict[str, tuple[int, list[str]]] = {}  # each one's time, and the folders in it
        self._observer: BaseObserver | None = None
        self._observed: tuple[int, int] | None = None
        self._first = not store.get("scanned")
        self._full_scan_at = 0.0
        self._unreadable = False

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
            found = self._scan(full)
        except OSError as error:
            self._health.alarm(
                "camera_folder", f"The camera's folder cannot be read: {error.strerror}. Check the share."
            )
            self._stop_observer()
            self._full_scan_at = 0
            return self._camera.scan_seconds
        self._health.alarm(
            "camera_folder", "A folder inside the camera's folder cannot be read." if self._unreadable else None
        )
        cost = time.thread_time() - started
        if full:
            self._full_scan_at = time.monotonic() + min(_REST * cost, 600)
        return self._camera.scan_seconds if full or found else max(self._camera.scan_seconds, min(_REST * cost, 30))

    def forget(self, sighting: Sighting) -> None:
        """The file went away unread. If it comes back, even unchanged, it is new."""
        self._known.pop(sighting.key, None)
        self._folders.pop(os.path.dirname(sighting.name), None)

    def _scan(self, full: bool) -> int:
        self._unreadable &= not full
        found = sorted(self._walk(full), key=lambda pair: pair[0])
        now = time.time()
        old = sum(written < now - 30 * DAY for written, _ in found)
        if self._first:
            recent = sum(written > now - DAY for written, _ in found)
            old = len(found) - min(recent, _RECENT)
        elif old < _FLOOD:
            old = 0
        if old or self._first:
            self._set_aside([sighting for _, sighting in found[:old] if sighting.key not in self._known])
        for _, sighting in found:
            self._offer(sighting)
        return len(found)

    def _set_aside(self, archive: list[Sighting]) -> None:
        skip = self._camera.archive == "skip"
        with self._store.transaction():
            for sighting in archive:
                if skip:
                    ledger.finish(self._store, sighting.key, sighting.signature, ledger.Entry())
                else:
                    ledger.note_archive(self._store, sighting.key)
            self._store.set("scanned", 1)
        self._first = False
        if skip:
            self._known |= {sighting.key: sighting.signature for sighting in archive}
        else:
            self._archive |= {sighting.key for sighting in archive}

    def _offer(self, sighting: Sighting) -> None:
        if self._known.get(sighting.key) != sighting.signature:
            self._known[sighting.key] = sighting.signature
            sighting.archive = sighting.key in self._archive
            self._archive.discard(sighting.key)
            self._backlog.offer(sighting, _SETTLE)

    def _walk(self, full: bool) -> Iterator[tuple[float, Sighting]]:
        """New and changed files, with their times. A quick walk looks only for new names, in folders that changed."""
        pending, visited = [""], {}
        while pending:
            self._health.beat("folder")
            folder = pending.pop()
            try:
                changed = os.stat(os.path.join(self._root, folder)).st_mtime_ns
                last, inner = self._folders.get(folder, (None, []))
                if full or changed != last:
                    inner = []
                    yield from self._list(folder, inner.append, full)
            except OSError as error:
                if not folder:
                    raise
                self._unreadable |= not isinstance(error, FileNotFoundError)
                continue
            visited[folder] = (changed, inner)
            pending += inner
        self._folders = visited

    def _list(self, folder: str, enter: Callable[[str], None], full: bool) -> Iterator[tuple[float, Sighting]]:
        prefix = f"{folder}/" if folder else ""
        with os.scandir(os.path.join(self._root, folder)) as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if not passed_over(entry.name):
                        enter(name)
                    continue
                key = self._store.path_key(name)
                known = self._known.get(key)
                if (known is None and not passed_over(entry.name)) or (known is not None and full):
                    try:
                        status = entry.stat()
                    except FileNotFoundError:
                        continue
                    if signature(status) != known and stat.S_ISREG(status.st_mode):
                        yield status.st_mtime, Sighting(self._root, name, key, signature(status))

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path = Path(os.fsdecode(event.dest_path or event.src_path))
        with suppress(OSError, ValueError):  # gone again, or moved out
            name, status = path.relative_to(self._root), path.stat()
            # Old files are left to the scan, which can tell a whole archive from one late arrival.
            fresh = status.st_mtime > time.time() - 30 * DAY
            if stat.S_ISREG(status.st_mode) and fresh and not any(map(passed_over, name.parts)):
                self._offer(Sighting(self._root, str(name), self._store.path_key(str(name)), signature(status)))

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
