"""`fundusbox run`: screening in the main thread; the folder, the links and the page in others."""

import logging
import shutil
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from appliance.cameras.lenses import Lenses
from appliance.cameras.tuner import Tuner
from appliance.capture.backlog import Backlog, Sighting, signature
from appliance.capture.folder import FolderWatcher
from appliance.capture.orientation import OrientationWatch
from appliance.cases.clinic import Clinic
from appliance.cases.errands import run_errand
from appliance.cases.intake import Intake, Unfinished, Vanished
from appliance.common.systemd import notify_systemd
from appliance.common.times import EARLIEST_PLAUSIBLE
from appliance.config import Config
from appliance.health import Health, bare_status
from appliance.link import updates
from appliance.link.publisher import Publisher
from appliance.link.sync import Sync
from appliance.protocol.manifest import BundleError
from appliance.protocol.messages import Status
from appliance.screener import Screener
from appliance.screening.camera import Camera
from appliance.store import backup, outbox, spool
from appliance.store.database import Store
from appliance.store.timekeeper import Timekeeper
from appliance.workers import STORAGE_ERRORS, start

log = logging.getLogger(__name__)
_CHORES_EVERY = 60


class Daemon:
    def __init__(self, config: Config, stop: threading.Event) -> None:
        self.config, self.stop = config, stop
        self.store, self.health, self.backlog = Store(config.state_dir), Health(), Backlog()
        self._timekeeper = Timekeeper(self.store)
        self.clinic = Clinic(self.store, config)
        spool.sweep_orphans(self.store)
        self.tuner = Tuner(self.store, config, lambda: self.intake.screener.bundle.manifest)
        self.lenses = Lenses(self.store, self.tuner.file)
        self._bundle = updates.active_bundle(self.store, config)
        self.intake: Intake = Intake(self.clinic, self._load_bundle() or self._screener(config.bundle))
        self._terms = updates.terms(self.store, config)
        self.watcher = FolderWatcher(config.camera, self.store, self.backlog, self.health)
        self.sync = Sync(self.store, config, self.health, stop) if config.hub else None
        self.publisher = Publisher(
            self.clinic.results, self.health, self.status, self.sync.wake if self.sync else lambda: None
        )
        self._orientation = OrientationWatch(config.camera.orientation)
        self._saved: tuple[str, str] | None = None

    def run(self) -> None:
        with ExitStack() as running:
            workers = (("folder", self.watcher), ("tuning", self.tuner), ("mqtt", self.publisher), ("sync", self.sync))
            for name, worker in workers:
                if worker:
                    running.callback(start(name, worker.run, self.stop, self.health).join, 3)
            if self.config.page.enabled:
                running.callback(start("page", self._serve_page, self.stop, self.health).join, 3)
            if self.config.dicom:
                start("dicom", self._receive_dicom, self.stop, self.health)
            running.callback(self.publisher.wake)
            running.callback(self.sync.wake if self.sync else lambda: None)
            running.callback(self.stop.set)
            for path in self.store.inbox.glob("*.dcm"):
                self._offer_received(path)
            notify_systemd("READY=1")
            log.info("Ready, with bundle %s", self.intake.screener.bundle.manifest.version)
            self._screen_until_stopped()
            notify_systemd("STOPPING=1")
        with suppress(*STORAGE_ERRORS):
            self.store.save_clock()
            self.lenses.save()

    def _screen_until_stopped(self) -> None:
        chores_at = glance_at = 0.0
        behind = True
        while not self.stop.is_set():
            sighting = self.backlog.take(timeout=0.02 if behind else 1)
            try:
                self._timekeeper.follow()
                self._follow_bundle()
                if sighting:
                    self._screen(sighting)
                if not sighting or time.monotonic() >= glance_at:
                    behind = self._catch_up()
                if time.monotonic() >= glance_at:
                    glance_at = time.monotonic() + 1
                    self._glance()
                if time.monotonic() >= chores_at:
                    chores_at = time.monotonic() + _CHORES_EVERY
                    self._chores()
            except STORAGE_ERRORS as error:
                cause = getattr(error, "strerror", None) or error
                self.health.alarm(
                    "storage", f"Results cannot be saved ({cause}). Free some disk space; screening resumes by itself."
                )
                chores_at = min(chores_at, time.monotonic() + 5)
                if sighting:
                    self.backlog.postpone(sighting, 0)
                self.stop.wait(1)
                with suppress(*STORAGE_ERRORS):
                    self._make_room()
            if not self.health.stalled():
                notify_systemd("WATCHDOG=1")

    def _screen(self, sighting: Sighting) -> None:
        try:
            screened = self.intake.take(sighting)
        except Unfinished:
            self.backlog.postpone(sighting, 0.5)
            return
        except Vanished:
            self.watcher.forget(sighting)
            screened = None
        self.backlog.done(sighting)
        if screened:
            assessment, verdict = screened
            self.health.alarm("storage", None)
            self._orientation.note(assessment.identity.eye, verdict)
            self.health.alarm("camera_orientation", self._orientation.advice)
            self.publisher.wake()
            if assessment.camera and assessment.shade and assessment.triage.reading and not verdict.archive:
                self.lenses.learn(assessment.camera, assessment.shade)

    def _screener(self, bundle: str) -> Screener:
        screener = Screener(bundle, self.config.refer_at, self.config.camera.orientation)
        version = screener.bundle.manifest.version
        screener.cameras = lambda name: Camera(self.tuner.calibration(name, version), self.lenses.dust(name))
        return screener

    def _load_bundle(self) -> Screener | None:
        try:
            screener = self._screener(self._bundle)
        except BundleError as error:
            if self._bundle == self.config.bundle:
                raise
            self.health.alarm("bundle", f"The installed bundle does not load, so another is in use: {error}")
            return None
        self.health.alarm("bundle", None)
        return screener

    def _follow_bundle(self) -> None:
        if (wanted := updates.active_bundle(self.store, self.config)) != self._bundle:
            self._bundle, self._terms = wanted, updates.terms(self.store, self.config)
            # Not the last one used, if this does not load: that may have been withdrawn.
            self.intake.screener = self._load_bundle() or self._screener(self.config.bundle)
            log.info("Screening with bundle %s", self.intake.screener.bundle.manifest.version)

    def _catch_up(self) -> bool:
        """A step of the work that no new file starts. True if more of it waits."""
        before = outbox.last_seq(self.store)
        behind = self.clinic.results.pass_time() | run_errand(self.clinic.results)
        if outbox.last_seq(self.store) != before:
            self.publisher.wake()
        return behind

    def _glance(self) -> None:
        """Cheap checks, and a note of the state for `fundusbox status`."""
        low = self._free_bytes() < self.config.storage.min_free_mb * 1e6
        self.health.alarm("disk_low", "The disk is nearly full. Free some space." if low else None)
        self.health.alarm("clock", "The clock is wrong. Set the date." if time.time() < EARLIEST_PLAUSIBLE else None)
        self.health.alarm("lens", self.lenses.advice())
        state = (
            self.status().model_dump_json(include={"device", "online", "files_waiting", "bundle", "alarms"}),
            self.link(),
        )
        if state != self._saved:
            self.store.set_all(status=state[0], link=state[1])
            self._saved = state

    def _chores(self) -> None:
        self._make_room()
        self.store.save_clock()
        self.lenses.save()
        self.health.alarm("backup", backup.overdue(self.store, self.config.backup))
        if not (self.config.backup or self.config.backed_up_elsewhere):
            self.health.alarm("no_backup", backup.not_set_up(self.store))
        if not self.backlog:
            self.health.alarm("storage", None)

    def _make_room(self) -> None:
        fits = spool.apply_retention(
            self.store, self.config, self.config.storage.min_free_mb * 1e6 - self._free_bytes()
        )
        self.health.alarm(
            "over_budget", None if fits else "Unsent or ungraded images exceed the disk budget. None is deleted."
        )

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.store.folder).free

    def status(self) -> Status:
        has_hub = self.config.hub is not None
        figures = {
            "last_seq": outbox.last_seq(self.store),
            "files_waiting": len(self.backlog),
            "messages_waiting": outbox.waiting(self.store, has_hub),
            "images_waiting": spool.waiting(self.store) if has_hub else 0,
            "disk_free_mb": self._free_bytes() // 10**6,
            "bundle": self.intake.screener.bundle.manifest.version,
            "updates": self._terms,
            "cameras": self.tuner.states,
            "alarms": self.health.alarms.copy(),
        }
        return bare_status(self.config, self.store.get("stream")).model_copy(update=figures)

    def link(self) -> str:
        if not self.config.hub:
            return f"No hub; broker {'connected' if self.publisher.connected else 'not reachable'}"
        return "Hub reachable" if self.publisher.hub_answers else "Hub not reachable"

    def _serve_page(self, stop: threading.Event) -> None:
        from appliance.common.serving import serve
        from appliance.web.app import create_app  # half a second, which screening need not wait for

        serve(create_app(self.clinic, self.status, self.link), self.config.page, stop)

    def _receive_dicom(self, stop: threading.Event) -> None:
        from appliance.capture.receiver import start_receiver  # pynetdicom is an extra

        assert self.config.dicom
        entity = start_receiver(self.config.dicom, self.store.inbox, self._offer_received)
        stop.wait()
        entity.shutdown()

    def _offer_received(self, path: Path) -> None:
        key = self.store.path_key(str(path))
        if not spool.is_kept(self.store, path):
            self.backlog.offer(Sighting(str(self.store.inbox), path.name, key, signature(path.stat())))
