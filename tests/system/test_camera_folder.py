"""The real daemon against everything that cameras and shares do to a folder."""

import hashlib
import os
import shutil
import time

import cv2
import pytest

from deploy.synthetic import jpeg
from tests.support.ends import Appliance
from tests.support.pictures import dicom, encode, photograph
from tests.support.processes import free_port, until


@pytest.fixture
def box(rig):
    return Appliance(rig, f"mqtt://127.0.0.1:{free_port()}")  # no broker listens there


def sha(data):
    return hashlib.sha256(data).hexdigest()


def settle(box):
    """Screen a marker, by which time everything before it has been seen."""
    marker = f"marker{time.monotonic_ns()}.txt.jpg"
    time.sleep(0.6)
    (box.camera / marker).write_bytes(b"This is no picture at all. " * 9)
    until(lambda: any(verdict["file"] == marker for verdict in box.verdicts()))
    return [verdict for verdict in box.verdicts() if not verdict["file"].startswith("marker")]


def test_slow_and_preallocating_writers_get_one_verdict_on_the_final_bytes(box, healthy):
    box.start()
    contents = {
        "slow.jpg": photograph(),
        "allocated.jpg": photograph(1),
        "allocated.bmp": encode(healthy, ".bmp"),
        "allocated.dcm": dicom(healthy),
    }
    for name, data in contents.items():
        half = data[: len(data) // 2]
        (box.camera / name).write_bytes(half.ljust(len(data), b"\0") if name.startswith("allocated") else half)
    assert settle(box) == []
    for name, data in contents.items():
        with (box.camera / name).open("r+b") as file:
            file.write(data)
    box.wait_for(5)
    assert {(verdict["file"], verdict["sha256"], verdict["outcome"]) for verdict in settle(box)} == {
        (name, sha(data), "routine") for name, data in contents.items()
    }


def test_a_file_that_stays_short_is_rejected_and_replaced_when_it_completes(box):
    box.configure(camera={"patience_seconds": 0.5})
    box.start()
    for name in ("late.jpg", "same.jpg"):
        (box.camera / name).write_bytes(photograph()[:20_000])
    rejected = {verdict["file"]: verdict for verdict in box.wait_for(2)}["late.jpg"]
    (box.camera / "late.jpg").write_bytes(photograph())
    final = box.wait_for(3)[2]
    assert (rejected["reason"], final["outcome"], final["replaces"]) == ("damaged", "routine", rejected["id"])


@pytest.mark.parametrize("events", [True, False])
def test_renames_nested_folders_and_arrivals_while_stopped_are_all_screened(box, events):
    box.configure(camera={"events": events})
    box.start()
    (box.camera / "a.jpg.tmp").write_bytes(photograph(0))
    (box.camera / "a.jpg.tmp").rename(box.camera / "a.jpg")
    for number in range(200):
        (box.camera / f"{number}/deep").mkdir(parents=True)
        (box.camera / f"{number}/deep/x.jpg").write_bytes(
            photograph(1) if number == 199 else b"No picture, and quick to say so. " * 5
        )
    box.wait_for(201)
    assert box.stop() == 0
    (box.camera / os.fsdecode(b"caf\xe9.jpg")).write_bytes(photograph(2))
    box.start().wait_for(202)
    assert sorted(verdict["file"] for verdict in settle(box) if verdict["outcome"] == "routine") == [
        "199/deep/x.jpg",
        "a.jpg",
        "caf\\xe9.jpg",
    ]
    assert "caf" in box.command("status").stdout
    assert ".jpg" not in box.log


def test_a_folder_that_vanishes_raises_an_alarm_and_its_return_gives_no_second_verdict(box):
    box.start()
    (box.camera / "a.jpg").write_bytes(photograph(0))
    box.wait_for(1)
    shutil.rmtree(box.camera)
    until(lambda: "camera_folder" in box.status()["alarms"])
    box.camera.mkdir()
    for number, name in enumerate(["a.jpg", "b.jpg"]):
        (box.camera / name).write_bytes(photograph(number))
    box.wait_for(2)
    until(lambda: "camera_folder" not in box.status()["alarms"])
    assert [verdict["file"] for verdict in settle(box)] == ["a.jpg", "b.jpg"]


def test_a_reused_name_is_a_new_capture_even_with_the_same_size_and_date(box):
    box.start()
    for number in (1, 2):
        (box.camera / "IMG.jpg").write_bytes(photograph(number))
        os.utime(box.camera / "IMG.jpg", (1e9, 1e9))
        box.wait_for(number)
    assert [(verdict["sha256"], verdict["replaces"]) for verdict in box.verdicts()] == [
        (sha(photograph(number)), None) for number in (1, 2)
    ]


def test_twins_count_once_clutter_is_passed_over_and_the_folder_is_never_changed(box, healthy):
    box.configure(camera={"naming": "patient-eye"})
    box.start()
    files = {
        "7_left.jpg": photograph(),
        "7_left.dcm": dicom(healthy, PatientID="7"),
        "7_left_thumb.jpg": jpeg(cv2.resize(healthy, (300, 300))),
    }
    files |= dict.fromkeys(["report.pdf", "report.html", "Thumbs.db", "._7_left.jpg"], b"clutter " * 40)
    for name, data in files.items():
        (box.camera / name).write_bytes(data)
    box.wait_for(2)
    assert {path.name: path.read_bytes() for path in box.camera.iterdir()} == files
    first, second = settle(box)
    assert (second["twin_of"], box.visit()["photographs"], box.visit()["right"]) == (first["id"], 1, "missing")


def test_one_photograph_cannot_clear_two_patients(box):
    box.configure(camera={"naming": "patient-eye"})
    box.start()
    for count, name in enumerate(["7_left.jpg", "8_left.jpg"], 1):
        (box.camera / name).write_bytes(photograph())
        box.wait_for(count)
    assert [verdict["reason"] for verdict in box.verdicts()] == ["no_dr", "shared_photograph"]


def test_on_a_first_start_the_patient_in_the_chair_goes_first_and_the_archive_asks_no_doctor(box, disputed):
    for number in range(12):
        (box.camera / f"old{number}.jpg").write_bytes(jpeg(disputed) + b"%d" % number)
        os.utime(box.camera / f"old{number}.jpg", (1.5e9, 1.5e9))
    box.start().wait_for(1)
    box.kill()  # it must still know the archive after a restart
    (box.camera / "now.jpg").write_bytes(jpeg(disputed))
    verdicts = box.start().wait_for(13)
    assert [verdict["file"] for verdict in verdicts].index("now.jpg") < 5
    assert [verdict["file"] for verdict in verdicts if verdict["sent"] or not verdict["archive"]] == ["now.jpg"]
    assert len(list((box.state / "spool").iterdir())) == 1


def test_the_archive_can_be_skipped(box):
    box.configure(camera={"archive": "skip"})
    (box.camera / "old.jpg").write_bytes(photograph())
    os.utime(box.camera / "old.jpg", (1.5e9, 1.5e9))
    assert settle(box.start()) == []


def test_an_upside_down_camera_is_noticed_and_the_setting_mends_it(box, healthy):
    box.configure(camera={"naming": "patient-eye"})
    for number in range(6):
        (box.camera / f"{number}_left.jpg").write_bytes(jpeg(healthy[::-1, ::-1], 85 + number))
    assert 'camera.orientation = "upside-down"' in box.command("check", expect=1).stdout
    assert all(verdict["eye_conflict"] for verdict in box.start().wait_for(6))
    until(lambda: "upside-down" in box.status()["alarms"].get("camera_orientation", ""))
    box.stop()
    box.configure(camera={"naming": "patient-eye", "orientation": "upside-down"})
    (box.camera / "7_left.jpg").write_bytes(jpeg(healthy[::-1, ::-1]))
    verdict = box.start().wait_for(7)[-1]
    assert (verdict["outcome"], verdict["eye"], verdict["eye_conflict"]) == ("routine", "left", False)
