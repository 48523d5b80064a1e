"""Captures through a seeded storm of faults. FUNDUSBOX_CAMPAIGN=2000,200 runs the long form."""

import hashlib
import json
import os
import random
import resource
import time
from collections import Counter

from deploy.synthetic import jpeg
from tests.support.line import Line
from tests.support.pictures import photograph
from tests.support.processes import Hub, until

CAPTURES, FAULTS = map(int, os.environ.get("FUNDUSBOX_CAMPAIGN", "60,18").split(","))


class Storm:
    """Each fault returns what ends it."""

    def __init__(self, rig, rng):
        self.rng, self.hub = rng, Hub(rig, mosquitto=True).start()
        self.lines = [Line(rig, port, record=False) for port in (self.hub.mqtt_port, self.hub.port)]
        self.box = self.hub.appliance(
            "clinic-a",
            *(line.port for line in self.lines),
            hub={"audit_share": 0.1},
            camera={"naming": "patient-eye", "patience_seconds": 2},
        )
        self.box.start(faults=True)
        self.camera, self.captures = self.box.camera, []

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
        return lambda: None


def test_each_capture_has_one_verdict_at_the_hub_and_each_flagged_image_is_there(rig, disputed):
    rng, in_dispute = random.Random(7), jpeg(disputed)
    storm = Storm(rig, rng)
    hub, box = storm.hub, storm.box
    kinds = [
        "kill_daemon",
        "kill_broker",
        "kill_hub",
        "cut_line",
        "slow_line",
        "fill_disk",
        "lose_folder",
        "jump_clock",
        "damage_file",
    ]
    faults, ongoing = [kinds[index % len(kinds)] for index in range(FAULTS)], {}
    rng.shuffle(faults)
    for index, fault in enumerate(faults, 1):
        for name in [name for name in ongoing if name == fault or rng.random() < 0.7 or fault == "fill_disk"]:
            ongoing.pop(name)()
        if hub.process.poll() is not None and "kill_hub" not in ongoing:  # a full disk stopped it at its start
            hub.start(wait=False)
        ongoing[fault] = getattr(storm, fault)()
        while len(storm.captures) < CAPTURES * index // FAULTS:
            number = len(storm.captures)
            storm.capture(
                in_dispute + b"%d" % number if rng.random() < 0.15 else photograph(number, diseased=rng.random() < 0.2)
            )
            time.sleep(rng.uniform(0.1, 0.4))
    for end in ongoing.values():
        end()
    if hub.process.poll() is not None:
        hub.start()

    until(lambda: len(box.verdicts()) >= len(storm.captures), patience=120 + CAPTURES)
    until(
        lambda: (
            hub.query("SELECT max(stored) FROM streams") == box.query("SELECT max(seq) FROM outbox")
            and not hub.count("cases WHERE NOT has_image")
        ),
        patience=400,
    )
    stored = [json.loads(body) for (body,) in hub.query("SELECT body FROM verdicts")]
    assert Counter(verdict["sha256"] for verdict in stored) == Counter(storm.captures)
    assert sum(verdict["outcome"] == "rejected" for verdict in stored) == faults.count("damage_file")
    flagged = [verdict["id"] for verdict in stored if verdict["sent"]]
    assert len(flagged) > CAPTURES / 10
    assert all(
        hub.database.image_path(own).read_bytes() == (box.state / f"spool/{own}.jpg").read_bytes() for own in flagged
    )
    assert "Traceback" not in box.log
    print(f"{len(stored)} verdicts and {len(flagged)} images came through {len(faults)} faults")
