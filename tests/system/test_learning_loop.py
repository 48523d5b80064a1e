import json
import shutil
import subprocess

import pytest

from appliance.screening.bundle import SHIPPED, Bundle
from export import signing
from export.public_data import graded_photos
from hub.doctor import grading
from tests.support.bundles import signed
from tests.support.ends import Appliance, Hub
from tests.support.pictures import photograph
from tests.support.processes import free_port, program, run, until

SHIPPED_VERSION = json.loads((SHIPPED / "default/manifest.json").read_text())["version"]


def version_in_use(box):
    count = len(box.verdicts())
    (box.camera / f"probe{count}.jpg").write_bytes(photograph(count))
    return box.wait_for(count + 1)[-1]["bundle"]


def test_from_grades_at_the_hub_to_a_verdict_of_the_new_bundle_and_back(rig, data):
    key, graded, bundle, archive = (rig.folder / name for name in ("key.pem", "graded", "bundle", "bundle.zip"))
    pinned = run("fundusbox-export", "keygen", key, "--passphrase", "for tests").stdout.split('"')[1]
    hub = Hub(rig, mosquitto=True).start()
    box = hub.appliance(bundle_key=pinned, hub={"send": "everything"}, camera={"naming": "patient-eye"}).start()

    photos = [photo for photo in graded_photos(data) if (photo.camera, photo.role) == ("idrid", "nets")]
    labels = {}
    for grade in (0, 3):
        for photo in [photo for photo in photos if photo.grade == grade][:25]:
            labels[name := f"{len(labels)}_{photo.labels['eye']}.jpg"] = grade
            shutil.copy(photo.path, box.camera / name)
    until(lambda: hub.count("cases WHERE has_image") == len(labels), patience=300)
    for verdict in box.verdicts():
        grading.save_grade(hub.database, verdict["id"], "doctor", grade=labels[verdict["file"]])

    hub.command("export-graded", graded)
    assert "measured on 50" in run("fundusbox-export", "retrain", graded, "--out", bundle, "--jobs", 1).stdout
    run("fundusbox-export", "sign", bundle, "--key", key, "--passphrase", "for tests", "--out", archive)
    hub.command("release", archive, "clinic-a")
    until(lambda: hub.query("SELECT state, refused FROM orders WHERE kind = 'bundle'") == [("done", None)])
    assert version_in_use(box) == Bundle(bundle).manifest.version != SHIPPED_VERSION

    box.command("bundle", "rollback")
    assert version_in_use(box) == SHIPPED_VERSION
    again = hub.command("release", archive, "clinic-a", expect=1)
    assert ("Offered" in again.stdout, "already had" in again.stderr) == (False, True)


def test_a_withdrawn_bundle_is_given_up_and_no_old_one_comes_back(rig):
    hub = Hub(rig).start()
    box = hub.appliance(bundle_key=signing.make_key(rig.folder / "key", None)).start()
    for step in (2, 3):
        hub.command("release", signed(rig.folder, step), "clinic-a")
        until(lambda step=step: box.status().get("bundle") == f"step{step}")
    box.stop()
    hub.command("release", signed(rig.folder, 4), "clinic-a")  # and taken back before the clinic hears of it
    for version, where in (("step4", "--all"), ("step3", "clinic-a")):
        hub.command("withdraw", version, where)
    box.start()
    until(lambda: hub.count("orders WHERE kind = 'withdrawal' AND state = 'done' AND refused IS NULL") == 2)
    assert version_in_use(box) == "step2"
    for step, cause in ((1, "no newer"), (3, "no newer"), (4, "withdrawn")):
        assert cause in box.command("bundle", "install", signed(rig.folder, step), expect=1).stderr
    assert "no earlier bundle" in box.command("bundle", "rollback", expect=1).stderr
    hub.command("withdraw", "step2", "--all")
    until(lambda: box.status()["bundle"] == SHIPPED_VERSION)


@pytest.fixture
def box(rig):
    return Appliance(rig, f"mqtt://127.0.0.1:{free_port()}", bundle_key=signing.make_key(rig.folder / "key", None))


def test_a_bad_bundle_is_refused_with_the_reason_and_screening_goes_on(rig, box):
    signing.make_key(rig.folder / "other", None)
    box.start().command("bundle", "install", signed(rig.folder, 5))
    for cause, options in [
        (
            "unsigned",
            {"files": lambda content: {name: data for name, data in content.items() if name != "manifest.sig"}},
        ),
        ("pinned key", {"key": "other"}),
        ("pinned key", {"files": lambda content: content | {"manifest.json": content["manifest.json"] + b" "}}),
        ("altered", {"files": lambda content: content | {"grader.onnx": b"x"}}),
        ("no newer", {"step": 4}),
        ("incompatible", {"change": lambda manifest: manifest.update(format=99)}),
        ("no detector gives", {"change": lambda manifest: manifest["detectors"].remove("grader")}),
        ("known answers", {"change": lambda manifest: manifest["known_answers"]["grader"]["expected"].reverse()}),
    ]:
        assert cause in box.command("bundle", "install", signed(rig.folder, **{"step": 6} | options), expect=1).stderr
    assert version_in_use(box) == "step5"


def test_kill_9_during_an_update_leaves_a_working_bundle(rig, box):
    box.command("bundle", "install", signed(rig.folder, 1))
    serial = Bundle("default").manifest.serial
    for step, written in ((2, "grader.onnx"), (3, "manifest.json")):
        update = subprocess.Popen(
            [program("fundusbox"), "bundle", "install", signed(rig.folder, step), "--config", box.config]
        )
        until((box.state / f"bundles/{serial + step}" / written).exists)
        update.kill()
        update.wait()
        assert version_in_use(box.start()) in ("step1", "step2", "step3")
        assert "bundle" not in box.status()["alarms"]
        box.kill()
    box.command("bundle", "install", signed(rig.folder, 4))
    assert version_in_use(box.start()) == "step4"
