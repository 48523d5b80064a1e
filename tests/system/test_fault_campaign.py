"""Captures and grades through a seeded storm of faults. FUNDUSBOX_CAMPAIGN=2000,200 runs the long form."""

import hashlib
import json
import os
import random
import time
from collections import Counter

from deploy.synthetic import jpeg
from tests.support.agreement import ANNOUNCED, agree
from tests.support.pictures import photograph
from tests.support.processes import listening, until
from tests.support.storm import ACCIDENTS, ADMINISTRATION, Storm

CAPTURES, FAULTS, SEED = [*map(int, os.environ.get("FUNDUSBOX_CAMPAIGN", "60,17").split(",")), 7][:3]


def test_nothing_is_lost_or_doubled_and_both_ends_agree(rig, disputed):
    rng = random.Random(SEED)
    storm = Storm(rig, rng, jpeg(disputed))
    hub, box, kinds = storm.hub, storm.box, ACCIDENTS + ADMINISTRATION
    faults, ongoing = [kinds[index % len(kinds)] for index in range(FAULTS)], {}
    rng.shuffle(faults)
    for index, fault in enumerate(faults, 1):
        saving = index % 8 == 3
        calm = saving or fault in ("fill_disk", "newer_message", *ADMINISTRATION)
        for name in [name for name in ongoing if calm or name == fault or rng.random() < 0.7]:
            ongoing.pop(name)()
        if hub.process.poll() is not None and "kill_hub" not in ongoing:  # a full disk stopped it at its start
            hub.start(wait=False)
        if saving:
            storm.save()
        print(f"{len(storm.captures)} captures, then {fault}")
        ongoing[fault] = getattr(storm, fault)()
        while len(storm.captures) < CAPTURES * index // FAULTS:
            number = len(storm.captures)
            disputed = rng.random() < 0.15
            storm.capture(
                storm.in_dispute + b"%d" % number if disputed else photograph(number, diseased=rng.random() < 0.2)
            )
            time.sleep(rng.uniform(0.1, 0.4))
        storm.doctor()
    for end in ongoing.values():
        end()
    if hub.process.poll() is not None:
        hub.start()
    until(lambda: listening(hub.port))

    expected = Counter(set(storm.captures) - storm.erased)
    until(lambda: Counter(one["sha256"] for one in box.verdicts()) == expected, patience=120 + CAPTURES, every=0.5)
    storm.doctor()
    agree(hub, box, patience=200 + CAPTURES)
    stored = [json.loads(body) for (body,) in hub.query("SELECT body FROM verdicts")]
    assert Counter(verdict["sha256"] for verdict in stored) == expected
    assert hub.count("results") == len({verdict["visit"] for verdict in stored} - {None})
    rejected = {verdict["sha256"] for verdict in stored if verdict["outcome"] == "rejected"}
    assert rejected == storm.damaged - storm.erased
    at_clinic = box.query("SELECT verdict, json_extract(body, '$.grade') FROM reviews")
    assert storm.grades and storm.grades.items() <= set(at_clinic)
    flagged = dict(hub.query(f"SELECT id, image_sha256 FROM cases WHERE {ANNOUNCED}"))
    assert flagged.keys() >= {verdict["id"] for verdict in box.verdicts() if verdict["sent"]}
    assert len(flagged) > CAPTURES / 10
    for own, digest in flagged.items():
        assert hashlib.sha256(hub.database.image_path(own).read_bytes()).hexdigest() == digest
    assert "Traceback" not in box.log
    print(f"{len(stored)} verdicts, {len(flagged)} images and {len(at_clinic)} grades came through {FAULTS} faults")
