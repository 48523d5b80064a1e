"""Release 0.1.0 stores a programme's work. The hub is upgraded, then the appliance, and all of it still works."""

import os
import sqlite3
import sys
from contextlib import closing

import httpx

from deploy.synthetic import jpeg
from hub.doctor import grading
from tests.support.agreement import agree
from tests.support.ends import Appliance, Hub
from tests.support.pictures import photograph
from tests.support.processes import listening, program, run, until
from tests.support.records import PASSWORD

_SET_UP = f"""
import sys
from pathlib import Path
import appliance
from appliance.screening.bundle import Bundle
from appliance.settings import load
from export import signing, training
from hub import accounts, config, database, enrolment

assert Path(appliance.__file__).is_relative_to(sys.argv[1])
base = Bundle("default")
members = {{name: base.manifest.recipe.candidates[name] for name in ("logistic", "naive_bayes", "grader_only")}}
recipe = base.manifest.recipe.model_copy(update={{"candidates": members}})
parts, table = training.Parts.of(base), training.read_table(base)
training.write_bundle(Path("bundle"), "retrained", parts, table, recipe, ["Its own table"], base.manifest.serial)
pinned = signing.make_key(Path("key"), None)
signing.sign(Bundle(Path("bundle")), Path("key"), None, Path("bundle.zip"))
hub = database.Database(load(config.HubConfig, Path("hub.toml")))
accounts.set_user(hub, "doctor", {PASSWORD!r}, doctor=True, manager=True)
print(pinned, enrolment.enrol(hub, "clinic-a"), Bundle(Path("bundle")).manifest.version)
"""
_GRADE = """
import sys
from pathlib import Path
from appliance.settings import load
from hub import config, database, grading

hub = database.Database(load(config.HubConfig, Path("hub.toml")))
grading.save_grade(hub, sys.argv[1], "doctor", 3, False, "Old", None)
"""


def test_the_hub_and_then_the_appliance_are_upgraded_and_nothing_is_lost(rig, released, disputed):
    old = {"PYTHONPATH": str(released)}
    hub = Hub(rig, opened=False)

    def as_released(name, *arguments):
        return run(name, *arguments, env=os.environ | old, cwd=hub.folder).stdout

    def in_old_hub(sql):
        with closing(sqlite3.connect(hub.folder / "data/hub.db", timeout=30)) as database:
            return database.execute(sql).fetchone()[0]

    def screen(patient, diseased=False):
        count = len(box.verdicts())
        for offset, eye in enumerate(("left", "right")):
            content = photograph(2 * patient + offset, diseased=diseased, right=bool(offset))
            (box.camera / f"{patient}_{eye}.jpg").write_bytes(content)
        return box.wait_for(count + 2)[-1]

    def results():
        query = "SELECT patient, outcome, urgent FROM results"
        return {patient: (outcome, bool(urgent)) for patient, outcome, urgent in hub.query(query)}

    pinned, secret, retrained = as_released(sys.executable, "-c", _SET_UP, released).split()
    settings = {"hub": {"url": hub.url, "send": "everything"}, "camera": {"naming": "patient-eye"}}
    box = Appliance(rig, f"mqtt://127.0.0.1:{hub.mqtt_port}", secret_file="secret", bundle_key=pinned, **settings)
    (box.folder / "secret").write_text(secret)
    hub.spawn(program("fundusbox-hub"), "run", "--config", hub.config, **old)
    until(lambda: listening(hub.port))
    box.start(**old)
    routine, graded, waiting = screen(1), screen(2), screen(3, diseased=True)
    as_released("fundusbox-hub", "release", "bundle.zip", "clinic-a", "--config", hub.config)
    until(lambda: in_old_hub("SELECT count(*) FROM cases WHERE has_image") == 6)
    as_released("fundusbox-hub", "backup", rig.folder / "hub.zip", "--config", hub.config)
    as_released(sys.executable, "-c", _GRADE, graded["id"])
    until(lambda: in_old_hub("SELECT count(*) FROM orders WHERE state = 'done' AND refused IS NULL") == 2)
    as_released("fundusbox", "backup", rig.folder / "box.zip", "--config", box.config)
    stored = box.verdicts()

    hub.stop()
    hub.start().open()
    assert hub.count("cases WHERE has_image") == 6
    assert results()[routine["patient"]] == ("routine", False)
    assert results()[graded["patient"]] == ("refer", True)
    with httpx.Client(base_url=hub.url, follow_redirects=True, timeout=60) as browser:
        browser.post("/login", data={"name": "doctor", "password": PASSWORD})
        assert "Old" in browser.get(f"/results/clinic-a/{graded['visit']}").text
    assert screen(4)["bundle"] == retrained
    grading.save_grade(hub.database, waiting["id"], "doctor", grade=4)
    until(lambda: box.query("SELECT count(*) FROM reviews") == [(2,)] and hub.count("cases WHERE has_image") == 8)

    box.stop()
    box.configure(page={"enabled": True})
    box.start()
    agree(hub, box)
    assert (box.verdicts()[:6], hub.count("streams"), len(results())) == (stored, 1, 4)
    until(lambda: listening(box.port))
    assert "Old" in httpx.get(f"http://127.0.0.1:{box.port}/visits/{graded['visit']}/letter", timeout=60).text
    (box.camera / "1_left_2.jpg").write_bytes(jpeg(disputed))
    again = box.wait_for(9)[-1]
    assert (again["patient"], again["visit"], again["bundle"]) == (routine["patient"], routine["visit"], retrained)
    agree(hub, box)
    until(lambda: not box.status()["alarms"])

    # Each old backup restores, and the other end gives back what came after it.
    before, grades = results(), hub.query("SELECT verdict, grade, note FROM grades ORDER BY 1")
    hub.restore(rig.folder / "hub.zip").start()
    agree(hub, box)
    assert (results(), hub.query("SELECT verdict, grade, note FROM grades ORDER BY 1")) == (before, grades)
    box.restore(rig.folder / "box.zip").start().wait_for(9)
    agree(hub, box)
    assert (results(), box.status()["bundle"]) == (before, retrained)
