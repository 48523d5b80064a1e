"""A clinic's real intake, store and rules, with screening scripted so that a test can say what each photograph shows."""

import hashlib
import itertools
import json
import time
from functools import cache

import cv2

from appliance.assessment import Assessment
from appliance.capture.backlog import Sighting, signature
from appliance.capture.opening import open_retina
from appliance.cases.clinic import Clinic
from appliance.cases.errands import run_errand
from appliance.cases.follow_up import edition
from appliance.cases.intake import Intake
from appliance.detectors.findings import Findings
from appliance.protocol.messages import Committee, Scores
from appliance.protocol.vocabulary import Eye, Priority, Reason
from appliance.screener import Screener
from appliance.screening.triage import Triage
from appliance.store import captures, outbox, patients, visits
from appliance.store.clock import SteadyClock
from appliance.store.database import Store
from deploy.synthetic import jpeg, sample
from tests.support import records
from tests.support.pictures import dicom


@cache
def _small():
    return cv2.resize(sample(), (320, 320), interpolation=cv2.INTER_AREA)


def pixels(number):
    return cv2.putText(_small().copy(), str(number), (120, 170), cv2.FONT_HERSHEY_SIMPLEX, 1, (90, 30, 20), 2)


class Scripted(Screener):
    def __init__(self):
        self.script = {}
        self.bundle = type("Bundle", (), {"manifest": type("Manifest", (), {"version": "scripted"})})

    def assess(self, data, named, in_folder=None):
        picture, outline, _ = open_retina(data)
        digest = hashlib.sha256(data).hexdigest()
        return Assessment(self.script[digest], "scripted", digest, picture.identity.over(named), picture, outline)


class Desk:
    def __init__(self, folder, naming="patient-eye", **settings):
        self.config = records.config(folder, camera={"naming": naming} | settings.pop("camera", {}), **settings)
        self.camera, self.screener, self._numbers = self.config.camera.folder, Scripted(), itertools.count(1000)
        self.store = Store(self.config.state_dir)
        self.restart()

    def restart(self):
        self.clinic = Clinic(self.store, self.config)
        self.intake = Intake(self.clinic, self.screener)

    def write(self, name, reason="no_dr", looks="unknown", urgent=False, disc=False, quality=0.9, number=None, **tags):
        """Put a photograph in the camera's folder. It `looks` like that eye; files with one `number` have one picture."""
        rgb = pixels(next(self._numbers) if number is None else number)
        data = dicom(rgb, **tags) if name.endswith(".dcm") else jpeg(rgb)
        self.screener.script[hashlib.sha256(data).hexdigest()] = Triage(
            Reason(reason),
            Findings(disc=(0.5, 0.5) if disc else (0.2, 0.5), fovea=None if disc else (0.5, 0.5), eye=Eye(looks)),
            Scores(any_dr=0.1, referable=0.1, quality=quality),
            Priority.URGENT if urgent else Priority.NORMAL,
            {"mild_dr": 1, "referable_dr": 2}.get(reason, 0),
            committee=Committee(ensemble=False, votes={}, disputed=False),
        )
        time.sleep(0.005)  # files' times are coarser than the chair's
        (self.camera / name).write_bytes(data)
        return self.sight(name)

    def sight(self, name):
        return Sighting(str(self.camera), name, self.store.path_key(name), signature((self.camera / name).stat()))

    def screen(self, sighting):
        taken = self.intake.take(sighting)
        self.settle()
        return taken and taken[1]

    def shoot(self, name, *arguments, **options):
        return self.screen(self.write(name, *arguments, **options))

    def both(self, number, right="no_dr", **options):
        """A clear left eye, then a right one. Gives the right one's verdict."""
        self.shoot(f"{number}_left_{next(self._numbers)}.jpg")
        return self.shoot(f"{number}_right_{next(self._numbers)}.jpg", right, **options)

    def rename(self, old, new):
        (self.camera / old).rename(self.camera / new)
        return self.screen(self.sight(new))

    def settle(self):
        while self.clinic.results.pass_time() | run_errand(self.clinic.results):
            pass

    def wait(self, seconds, monkeypatch=None):
        """With `monkeypatch`, the calendar moves too."""
        steady = self.store.clock.now() + seconds
        if monkeypatch:
            real = time.time
            monkeypatch.setattr(time, "time", lambda: real() + seconds)
        self.store.clock = SteadyClock(steady, time.time())
        self.settle()

    def patient(self, number):
        return patients.by_number(self.store, str(number))

    def seat(self, number):
        patients.save(self.store, patient := self.patient(number))
        self.clinic.chair.sit(patient.id)

    def record(self, number):
        return visits.of_patient(self.store, self.patient(number).id)[0]

    def visit(self, number):
        return self.record(number).result

    def capture(self, verdict):
        return captures.get(self.store, verdict.id)

    def tell(self, number):
        self.clinic.follow_up.tell(self.record(number).id, edition(self.record(number)))

    def step(self, number, state, day=None):
        self.clinic.follow_up.step(self.record(number).id, edition(self.record(number)), state, day)

    def grade(self, verdict, grade=0, **fields):
        self.clinic.results.add_review(records.review(grade=grade, verdict=verdict.id, **fields))
        self.settle()

    def to_do(self):
        return [(patients.get(self.store, one.patient).number, one.task) for one in visits.to_do(self.store, 99)]

    def waiting(self):
        return sorted(capture.file for capture in captures.waiting(self.store, 99))

    def messages(self, kind=None):
        sent = outbox.unsent(self.store, "clinic-a", [], 9999)
        return [json.loads(one.payload) for one in sent if kind in (None, one.kind)]
