"""Flagged images on a bad line, and what may never cross it."""

import io

import cv2
import numpy as np
import PIL.Image
import pytest

from appliance.capture.decode import decode
from deploy.synthetic import jpeg
from hub.doctor import grading
from tests.support.ends import Hub
from tests.support.line import Line
from tests.support.pictures import dicom, photograph
from tests.support.processes import until


@pytest.fixture
def hub(rig):
    return Hub(rig).start()


def images_match(hub, box):
    spooled = {path.name: path.read_bytes() for path in (box.state / "spool").glob("*.jpg")}
    return spooled and spooled == {path.name: path.read_bytes() for path in hub.database.images.rglob("*.jpg")}


def test_an_upload_cut_midway_resumes(rig, hub, disputed):
    line = Line(rig, hub.port)
    box = hub.appliance(web_port=line.port, hub={"send": "everything", "upload_kbit_per_second": 1000})
    (box.camera / "a.jpg").write_bytes(jpeg(cv2.resize(disputed, (3000, 3000))))
    line.cut_after = 300_000
    box.start()
    until(lambda: "upload" in box.status()["alarms"] or "transfer_refused" in box.status()["alarms"])
    (partial,) = hub.database.images.rglob("*.partial")
    assert partial.stat().st_size == 250_000
    line.up = True
    until(lambda: images_match(hub, box))
    assert len(line.sent) < box.verdicts()[0]["sent"]["image_bytes"] + 150_000


def test_a_damaged_copy_is_made_again_and_one_that_cannot_be_blocks_nothing(rig, hub):
    line = Line(rig, hub.mqtt_port)
    line.cut()
    box = hub.appliance(mqtt_port=line.port, hub={"send": "everything"})
    for number in range(5):
        (box.camera / f"{number}.jpg").write_bytes(photograph(number))
    verdicts = box.start().wait_for(5)
    box.stop()
    short, missing, reversed_, small, lost = (box.state / f"spool/{one['id']}.jpg" for one in verdicts)
    sound, line.up = lost.read_bytes(), True
    short.write_bytes(short.read_bytes()[:5000])
    reversed_.write_bytes(reversed_.read_bytes()[::-1])
    for path in (missing, small, lost, box.state / "pictures" / lost.name):
        path.unlink()
    for one in verdicts[3:]:
        (box.camera / one["file"]).unlink()
    assert "the camera's file is gone" in box.command("sync", expect=1).stderr
    assert hub.count("cases WHERE has_image") == 3
    box.start()
    until(lambda: hub.count("cases WHERE has_image") == 4 and "transfer_refused" in box.status()["alarms"])
    box.stop()
    lost.write_bytes(sound)
    assert "Nothing is waiting" in box.command("sync").stdout
    assert images_match(hub, box)


def test_a_hub_restored_from_an_older_backup_catches_up_with_images(rig, hub):
    box = hub.appliance(hub={"send": "everything"}).start()
    for number in (1, 2, 3):
        (box.camera / f"{number}.jpg").write_bytes(photograph(number))
        until(lambda number=number: hub.count("cases WHERE has_image") == number)
        if number == 1:
            hub.command("backup", rig.folder / "old.zip")
    hub.restore(rig.folder / "old.zip")
    assert hub.count("verdicts") == 1
    hub.start()
    until(lambda: hub.count("verdicts") == 3 and images_match(hub, box))


def test_a_grade_and_an_erasure_reach_an_appliance_that_was_offline(hub, disputed):
    box = hub.appliance(camera={"naming": "patient-eye"}).start()
    for name in ("7", "8"):
        (box.camera / f"{name}_left.jpg").write_bytes(jpeg(disputed) + name.encode())
    until(lambda: hub.count("cases WHERE has_image") == 2)
    box.stop()
    kept, erased = box.verdicts()
    grading.save_grade(hub.database, kept["id"], "doctor", grade=3)
    hub.command("erase", erased["patient"])
    hub.kill()  # and with it the broker's memory
    hub.start()
    box.start()
    until(lambda: hub.query("SELECT kind, state FROM orders") == [("review", "done")])
    assert ([one["id"] for one in box.verdicts()], box.visit()["reason"], box.visit()["urgent"]) == (
        [kept["id"]],
        "doctor",
        True,
    )
    box.command("erase", kept["file"][0])
    until(lambda: hub.count("verdicts") == hub.count("visits") == 0)
    assert not [*hub.database.images.rglob("*.jpg"), *(box.state / "spool").iterdir()]


def test_a_planted_name_is_nowhere_on_the_wire_or_at_the_hub(rig, hub, healthy):
    lines = Line(rig, hub.mqtt_port), Line(rig, hub.port)
    box = hub.appliance(
        "clinic-a", lines[0].port, lines[1].port, hub={"send": "everything"}, camera={"naming": "patient-eye"}
    ).start()
    marked = cv2.putText(healthy.copy(), "PLANTED", (10, 50), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (255, 255, 255), 4)
    exif, tagged = PIL.Image.Exif(), io.BytesIO()
    exif[0x010E] = "Planted"
    PIL.Image.fromarray(marked).save(tagged, "JPEG", exif=exif, comment="Planted", quality=95)
    (box.camera / "Planted_left.jpg").write_bytes(tagged.getvalue())
    (box.camera / "Planted.dcm").write_bytes(dicom(marked, PatientName="Planted^Name", PatientID="Planted"))
    (box.camera / "Planted_right.jpg").write_bytes(b"Planted " * 40)
    until(lambda: hub.count("cases WHERE has_image") == 2 and hub.count("verdicts") == 3)
    hub_files = [path.read_bytes() for path in hub.folder.rglob("*") if path.is_file()]
    assert not any(
        b"planted" in content.lower() for content in [*(line.sent for line in lines), *hub_files, box.log.encode()]
    )
    for path in hub.database.images.rglob("*.jpg"):
        uploaded = decode(path.read_bytes()).rgb
        assert (uploaded.shape, uploaded[:70, :260].max()) == (healthy.shape, 0)
        assert np.abs(uploaded[300:1100, 300:1100].astype(int) - healthy[300:1100, 300:1100]).mean() < 2
