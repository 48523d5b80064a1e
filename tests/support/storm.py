"""A clinic and its hub, and all that can be done to them."""

import hashlib
import json
import os
import resource
import shutil
import sqlite3
from contextlib import closing, suppress

from appliance.store import backup as box_backup
from appliance.store.database import Store
from hub import backup as hub_backup
from hub import erasure, erasure_list
from hub.doctor import grading
from hub.doctor.entry import NotSaved
from tests.support.ends import Appliance, Hub
from tests.support.line import Line
from tests.support.pictures import photograph
from tests.support.processes import until
from tests.support.records import an_id

ACCIDENTS = (
    *("kill_daemon", "kill_broker", "kill_hub", "cut_line", "slow_line", "fill_disk", "lose_folder", "jump_clock"),
    *("damage_file", "damage_copy", "newer_message"),
)
ADMINISTRATION = ("put_back", "restore_box", "restore_hub", "clone", "clone_renamed", "erase")


class Storm:
    """Each fault returns what ends it."""

    def __init__(self, rig, rng, in_dispute):
        self.rng, self.hub = rng, Hub(rig, mosquitto=True).start()
        self.lines = [Line(rig, port, record=False) for port in (self.hub.mqtt_port, self.hub.port)]
        self.box = self.hub.appliance(
            "clinic-a",
            *(line.port for line in self.lines),
            hub={"audit_share": 0.1},
            camera={"naming": "patient-eye", "patience_seconds": 2},
        )
        self.box.start(faults=True)
        self.rig, self.camera, self.captures = rig, self.box.camera, []
        self.grades, self.erased, self.damaged, self.clones = {}, set(), set(), []
        self.in_dispute, self.image = in_dispute, rig.folder / "image"
        self.box.copy_state(self.image)
        self.save()

    def save(self):
        """The copies that later faults go back to. Both ends must be running."""
        shutil.rmtree(folder := self.rig.folder / "saved", ignore_errors=True)
        self.box.copy_state(folder / "state")
        with (folder / "box.zip").open("wb") as out, closing(Store(self.box.state)) as store:
            box_backup.back_up(store, out)
        with (folder / "hub.zip").open("wb") as out:
            hub_backup.back_up(self.hub.database, out)
        self.saved = folder

    def doctor(self):
        """Grades what has arrived, and now and then corrects a grade."""
        for case, graded in self.hub.query("SELECT id, grade FROM cases WHERE has_image"):
            if self.rng.random() < (0.005 if graded else 0.6):
                # With a note of its own, since a repeat of what a restored hub shows would change nothing.
                grade, note = self.rng.randrange(5), f"At capture {len(self.captures)}"
                with suppress(NotSaved):  # the clinic has just given an earlier grade back, and the doctor is told
                    grading.save_grade(self.hub.database, case, "doctor", grade=grade, note=note)
                    self.grades[case] = grade

    def _only_grades_in(self, held):
        """One end is about to lose its memory. No promise covers what the other end lacks."""
        self.grades = dict(self.grades.items() & set(held))

    def capture(self, content):
        number = len(self.captures)
        self.captures.append(hashlib.sha256(content).hexdigest())
        (self.camera / f"{number // 2}_left_{number}.jpg").write_bytes(content)

    def kill_daemon(self):
        self.box.kill()
        return lambda: self.box.start(faults=True)

    def kill_broker(self):
        self.hub.broker.kill()
        return self.hub.broker.start

    def kill_hub(self):
        self.hub.kill()
        return lambda: self.hub.start(wait=False)

    def cut_line(self):
        (line := self.rng.choice(self.lines)).cut()
        return lambda: setattr(line, "up", True)

    def slow_line(self):
        (line := self.rng.choice(self.lines)).bytes_per_second = 8000
        return lambda: setattr(line, "bytes_per_second", None)

    def fill_disk(self):
        process = self.rng.choice([self.box, self.box, self.hub]).process
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (self.rng.choice([0, 100_000]), resource.RLIM_INFINITY))
        return lambda: (
            process.poll() is None
            and resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        )

    def lose_folder(self):
        self.camera = self.camera.rename(self.camera.with_name("away"))
        return lambda: setattr(self, "camera", self.camera.rename(self.box.camera))

    def jump_clock(self):
        (self.box.folder / "clock").write_text(str(self.rng.choice([-1.7e9, -9e4, 4e7, 2e9])))
        return (self.box.folder / "clock").unlink

    def damage_file(self):
        self.capture(photograph()[: self.rng.randrange(1000, 90_000)] + bytes(len(self.captures)))
        self.damaged.add(self.captures[-1])
        return lambda: None

    def damage_copy(self):
        self.lines[1].cut()
        self.capture(self.in_dispute + b"copy %d" % len(self.captures))

        def end():
            for (name,) in self.box.query("SELECT path FROM kept WHERE rank IS NOT NULL AND NOT uploaded"):
                os.truncate(self.box.state / name, self.rng.choice([0, 5000]))
            self.lines[1].up = True

        return end

    def newer_message(self):
        body = json.dumps({"schema": 2, "id": an_id(self.rng.random())})
        with closing(sqlite3.connect(self.box.state / "fundusbox.db", timeout=30)) as database, database:
            row = (self.rng.getrandbits(48), body)
            database.execute("INSERT INTO outbox (kind, made, mark, body) VALUES ('verdict', 0, ?, ?)", row)
        return lambda: None

    def _grades_at_hub(self):
        return self.hub.query("SELECT id, grades.grade FROM cases JOIN grades ON n = cases.grade")

    def put_back(self):
        """And it works offline for a while, so that its numbers overtake the hub's."""
        self._only_grades_in(self._grades_at_hub())
        self.lines[0].cut()
        self.box.put_back(self.saved / "state").start(faults=True)
        return lambda: setattr(self.lines[0], "up", True)

    def restore_box(self):
        self._only_grades_in(self._grades_at_hub())
        self.box.restore(self.saved / "box.zip").start(faults=True)
        return lambda: None

    def restore_hub(self):
        self._only_grades_in(self.box.query("SELECT verdict, json_extract(body, '$.grade') FROM reviews"))
        listed = erasure_list.text(self.hub.database)
        erasure_list.apply_text(self.hub.restore(self.saved / "hub.zip").database, listed)
        self.hub.start(wait=False)
        return lambda: None

    def clone(self):
        settings = self.box.settings | {"secret_file": self.box.folder / "secret"}
        clone = Appliance(self.rig, "", f"clone-{len(self.clones)}", **settings)
        self.clones.append(clone)
        shutil.copytree(self.saved / "state", clone.state)
        return clone.start().kill

    def clone_renamed(self):
        """From the disk image that the first was set up with. It screens its own patient 0, and erases them."""
        name = f"clinic-{len(self.clones)}"
        self.clones.append(clone := self.hub.appliance(name, camera={"naming": "patient-eye"}))
        shutil.copytree(self.image, clone.state)
        (clone.camera / "0_left_0.jpg").write_bytes(photograph(0))
        clone.start()
        until(lambda: self.hub.count(f"results WHERE device = '{name}'"))
        erasure.erase_patient(self.hub.database, clone.verdicts()[0]["patient"])
        return clone.kill

    def erase(self):
        whole = "SELECT patient FROM verdicts WHERE device = 'clinic-a' GROUP BY patient HAVING count(*) = 2"
        if patients := [patient for (patient,) in self.hub.query(whole) if patient]:
            patient = self.rng.choice(patients)
            for case, body in self.hub.query(f"SELECT id, body FROM verdicts WHERE patient = '{patient}'"):
                self.erased.add(json.loads(body)["sha256"])
                self.grades.pop(case, None)
            erasure.erase_patient(self.hub.database, patient)
        return lambda: None
