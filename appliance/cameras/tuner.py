"""Fits each camera's calibration again as its grades come back, in a thread of its own."""

import logging
import threading
from collections.abc import Callable

from appliance.cameras import decisions, sampling
from appliance.config import Config
from appliance.protocol.cameras import CameraState
from appliance.protocol.manifest import Manifest
from appliance.screening import tuning
from appliance.screening.calibration import Calibration, read_calibration
from appliance.store import cameras, readings
from appliance.store.cameras import Record
from appliance.store.database import Store

log = logging.getLogger(__name__)
_EVERY = 2  # seconds
_LISTED = 8  # cameras in a status


class Tuner:
    def __init__(self, store: Store, config: Config, manifest: Callable[[], Manifest]) -> None:
        """`manifest` gives that of the bundle in use."""
        self._store, self._config, self._manifest = store, config, manifest
        self.file = read_calibration(config.calibration.file) if config.calibration.file else None
        self.states: list[CameraState] = []
        self._fitted: dict[tuple[str, str], int] = {}  # by camera and bundle: a hash of what its last fit rested on

    def calibration(self, camera: str, bundle: str) -> Calibration | None:
        return decisions.begin_from(cameras.get(self._store, camera, bundle), self.file).in_force

    def run(self, stop: threading.Event) -> None:
        seen = None
        while not stop.is_set():
            if seen != (seen := (self._store.changes(), self._manifest().version)):
                self.once()
            stop.wait(_EVERY)

    def once(self) -> None:
        manifest = self._manifest()
        regular = readings.regular_cameras(self._store)
        # A camera that is seldom used still gets its late grades, if it has a calibration.
        tuned = [one.camera for one in cameras.of_bundle(self._store, manifest.version) if one.steps or one.proposal]
        wanted = list(dict.fromkeys(regular + tuned))[:_LISTED]
        self.states = [self._refit(camera, manifest).state() for camera in sorted(wanted)]

    def _refit(self, camera: str, manifest: Manifest) -> Record:
        store, aims, key = self._store, self._config.calibration, (camera, manifest.version)
        stored, grades = cameras.get(store, *key), readings.grades(store, *key)
        record = decisions.begin_from(stored.model_copy(deep=True), self.file)
        record.grades, record.referable = len(grades), sum(grade.referable for grade in grades)
        record.starting &= not tuning.has_enough(grades) and readings.count_sent(store, *key) < sampling.MOST_SENT
        grounds = hash((*grades, record.in_force and record.in_force.name, record.undone, record.starting))
        if len(grades) < (needed := decisions.grades_needed(record)):
            record.proposal, record.note = None, f"A change needs at least {needed} grades."
        elif grounds != self._fitted.get(key):
            decisions.take_back_if_refuted(record, grades, aims, store.clock.now())
            fit = tuning.propose(manifest, readings.stream(store, *key), grades, aims, record.in_force)
            fit = fit.model_copy(update={"calibration": fit.calibration.model_copy(update={"camera": camera})})
            since_undoing = len(readings.grades(store, *key, since=record.undone.at)) if record.undone else 0
            decisions.weigh(record, fit, grades, since_undoing, aims)
        if record != stored or key not in self._fitted:
            with store.transaction():
                if (latest := cameras.get(store, *key)) != stored:  # a manager was quicker; fit again next time
                    return latest
                cameras.save(store, record)
        if record.in_force != stored.in_force:
            log.info("Camera %s now has calibration %s", camera, record.in_force.name if record.in_force else "none")
        self._fitted[key] = grounds
        record.starting &= sampling.is_wanted(self._config)
        return record
