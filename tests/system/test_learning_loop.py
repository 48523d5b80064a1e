import json
import shutil
import subprocess
import zipfile
import zlib

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from appliance.screening.bundle import SHIPPED, Bundle
from appliance.store.database import Store
from appliance.store.patients import patient_pseudonym
from export import signing
from export.public_data import graded_photos
from hub.doctor import grading
from tests.support.pictures import photograph
from tests.support.processes import Appliance, Hub, free_port, program, run, until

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

    # A third of the patients, by pseudonym, are kept for measuring. Choose numbers so that just enough are.
    store = Store(box.state)
    numbers = {aside: (n for n in range(9999)) for aside in (True, False)}
    photos = [photo for photo in graded_photos(data) if (photo.camera, photo.role) == ("idrid", "nets")]
    labels = {}
    for grade in (0, 3):
        for index, photo in enumerate([photo for photo in photos if photo.grade == grade][:25]):
            aside = index < 21
            number = next(
                n
                for n in numbers[aside]
                if (zlib.crc32(f"p{patient_pseudonym(store, str(n))}".encode()) % 3 == 0) == aside
            )
            labels[name := f"{number}_{photo.labels['eye']}.jpg"] = grade
            shutil.copy(photo.path, box.camera / name)
    until(lambda: hub.count("cases WHERE has_image") == len(labels), patience=300)
    for verdict in box.verdicts():
        grading.save_grade(hub.database, verdict["id"], "doctor", grade=labels[verdict["file"]])

    hub.command("export-graded", graded)
    assert "measured on 42" in run("fundusbox-export", "retrain", graded, "--out", bundle, "--jobs", 1).stdout
    run("fundusbox-export", "sign", bundle, "--key", key, "--passphrase", "for tests", "--out", archive)
    hub.command("release", archive, "clinic-a")
    until(lambda: hub.query("SELECT state, refused FROM orders WHERE kind = 'bundle'") == [("done", None)])
    assert version_in_use(box) == Bundle(bundle).manifest.version != SHIPPED_VERSION

    box.command("bundle", "rollback")
    assert version_in_use(box) == SHIPPED_VERSION
    hub.command("release", archive, "clinic-a")
    until(lambda: hub.count("orders WHERE refused LIKE '%no newer%'") == 1)
    assert version_in_use(box) == SHIPPED_VERSION


@pytest.fixture
def box(rig):
    return Appliance(rig, f"mqtt://127.0.0.1:{free_port()}", bundle_key=signing.make_key(rig.folder / "key", None))


def signed(rig, step=1, key="key", change=lambda manifest: None, files=lambda content: content):
    """The shipped bundle, `step` serials on, as it would come on a USB stick."""
    bundle = Bundle("default")
    manifest = bundle.manifest.model_dump(mode="json") | {
        "serial": bundle.manifest.serial + step,
        "version": f"step{step}",
    }
    change(manifest)
    content = {name: bundle.read(name) for name in bundle.manifest.files} | {
        "manifest.json": json.dumps(manifest).encode()
    }
    content["manifest.sig"] = load_pem_private_key((rig.folder / key).read_bytes(), None).sign(content["manifest.json"])
    with zipfile.ZipFile(rig.folder / "usb.zip", "w") as archive:
        for name, data in files(content).items():
            archive.writestr(name, data)
    return rig.folder / "usb.zip"


def test_a_bad_bundle_is_refused_with_the_reason_and_screening_goes_on(rig, box):
    signing.make_key(rig.folder / "other", None)
    box.start().command("bundle", "install", signed(rig, 5))
    for cause, options in [
        (
            "unsigned",
            {"files": lambda content: {name: data for name, data in content.items() if name != "manifest.sig"}},
        ),
        ("pinned key", {"key": "other"}),
        ("pinned key", {"files": lambda content: content | {"manifest.json": content["manifest.json"] + b" "}}),
        ("altered", {"files": lambda content: content | {"grader.onnx": b"x"}}),
        ("no newer", {"step": 4}),
        ("incompatible", {"change": lambda manifest: manifest.update(format=2)}),
        ("no detector gives", {"change": lambda manifest: manifest["detectors"].remove("grader")}),
        ("known answers", {"change": lambda manifest: manifest["known_answers"]["grader"]["expected"].reverse()}),
    ]:
        assert cause in box.command("bundle", "install", signed(rig, **{"step": 6} | options), expect=1).stderr
    assert version_in_use(box) == "step5"


def test_kill_9_during_an_update_leaves_a_working_bundle(rig, box):
    box.command("bundle", "install", signed(rig, 1))
    serial = Bundle("default").manifest.serial
    for step, written in ((2, "grader.onnx"), (3, "manifest.json")):
        update = subprocess.Popen(
            [program("fundusbox"), "bundle", "install", signed(rig, step), "--config", box.config]
        )
        until((box.state / f"bundles/{serial + step}" / written).exists)
        update.kill()
        update.wait()
        assert version_in_use(box.start()) in ("step1", "step2", "step3")
        assert "bundle" not in box.status()["alarms"]
        box.kill()
    box.command("bundle", "install", signed(rig, 4))
    assert version_in_use(box.start()) == "step4"
