"""What an administrator does in the second year: restoring, cloning, renaming and erasing."""

from contextlib import suppress

import pytest

from deploy.synthetic import jpeg
from hub import enrolment, erasure
from hub.doctor import grading
from tests.support.agreement import agree, holding
from tests.support.ends import Appliance, Hub
from tests.support.line import Line
from tests.support.pictures import dicom, photograph
from tests.support.processes import free_port, until

NAMED = {"naming": "patient-eye", "patience_seconds": 1}


@pytest.fixture
def hub(rig):
    return Hub(rig).start()


def take(box, name, content):
    count = len(box.verdicts())
    (box.camera / name).write_bytes(content)
    return box.wait_for(count + 1)[-1]


def grade(hub, verdict, level):
    until(lambda: hub.count(f"cases WHERE has_image AND id = '{verdict['id']}'"))
    grading.save_grade(hub.database, verdict["id"], "doctor", grade=level, note="Seen closely")


def test_a_state_folder_that_is_put_back_and_runs_ahead_offline_gets_its_grade_again(rig, hub, disputed):
    line = Line(rig, hub.mqtt_port)
    box = hub.appliance(mqtt_port=line.port, camera=NAMED).start()
    case = take(box, "1_left.jpg", jpeg(disputed))
    agree(hub, box)
    box.copy_state(rig.folder / "copy")
    grade(hub, case, 4)
    agree(hub, box)
    line.cut()
    box.put_back(rig.folder / "copy").start()
    for number in (2, 3):
        take(box, f"{number}_left.jpg", photograph(number))
    line.up = True
    agree(hub, box)
    assert hub.query("SELECT urgent FROM results WHERE outcome = 'refer' AND reason = 'doctor'") == [(True,)]
    until(lambda: "put_back" in box.status()["alarms"])


def test_restores_at_either_end_double_no_visit_and_lose_no_grade(rig, hub, disputed):
    box = hub.appliance(camera=NAMED).start()
    take(box, "1_left.jpg", photograph(1))
    box.command("backup", rig.folder / "box.zip")
    hub.command("backup", rig.folder / "hub.zip")
    case = take(box, "2_left.jpg", jpeg(disputed))
    for name, number in (("2_right", 2), ("3_left", 3), ("3_right", 4)):
        take(box, f"{name}.jpg", photograph(number, right="right" in name))
    grade(hub, case, 3)
    agree(hub, box)
    before = set(box.query("SELECT id FROM visits"))

    box.restore(rig.folder / "box.zip").start().wait_for(5)
    agree(hub, box)
    assert set(box.query("SELECT id FROM visits")) != before  # the newest file went first
    assert hub.count("results") == 3

    hub.restore(rig.folder / "hub.zip").start()
    agree(hub, box)
    assert hub.query("SELECT doctor, grade, note FROM grades") == [("doctor", 3, "Seen closely")]


def test_a_clone_under_the_same_name_keeps_no_grade_from_the_real_box(rig, hub, disputed):
    box = hub.appliance(camera=NAMED, hub={"send": "everything"}).start()
    shared = take(box, "1_left.jpg", jpeg(disputed))
    clone = Appliance(rig, "", "clone", **box.settings | {"secret_file": box.folder / "secret"})
    box.copy_state(clone.state)
    own = take(box, "1_right.jpg", photograph(2, right=True))
    agree(hub, box)
    box.stop()
    clone.start()
    until(lambda: "put_back" in clone.status()["alarms"])
    for case in (shared, own):
        grade(hub, case, 3)
    until(lambda: hub.count("orders WHERE state = 'done'") == 2)
    assert hub.query("SELECT subject FROM orders WHERE refused IS NOT NULL") == [(own["id"],)]
    clone.stop()
    hub.run("UPDATE streams SET began = began - 40, heard = heard - 40")
    box.start()
    agree(hub, box)
    until(lambda: "name_shared" in box.status()["alarms"])


def test_a_clone_under_another_name_shares_no_new_pseudonym_and_doubles_no_visit(hub):
    box, clone = hub.appliance(camera=NAMED).start(), hub.appliance("clinic-b", camera=NAMED)
    first = take(box, "9_left.jpg", photograph(9))
    agree(hub, box)
    box.copy_state(clone.state)
    ours, theirs = (take(one, "1_left.jpg", photograph(1)) for one in (box, clone.start()))
    assert not {ours["patient"], ours["id"], ours["visit"]} & set(map(str, theirs.values()))
    until(lambda: hub.count("results WHERE device = 'clinic-b'"))
    assert hub.count("results") == 3
    erasure.erase_patient(hub.database, theirs["patient"])
    until(lambda: len(clone.verdicts()) == 1)
    agree(hub, box)

    box.stop()  # from here on, it is a change of name
    erasure.erase_patient(hub.database, ours["patient"])
    enrolment.revoke(hub.database, "clinic-a")
    assert take(clone, "9_right.jpg", photograph(8, right=True))["patient"] == first["patient"]
    agree(hub, clone)
    assert hub.query("SELECT device, photographs FROM results") == [("clinic-b", 2)]


@pytest.mark.parametrize("where", ["clinic", "hub"])
def test_erasure_leaves_no_byte_at_either_end(rig, hub, disputed, healthy, where):
    box = hub.appliance(camera=NAMED, identifiers=True, dicom={"port": free_port()}, hub={"send": "everything"})
    tagged = dicom(healthy, PatientID="MRN-7741", PatientName="Planted^Name")
    box.command("status")
    (box.state / "inbox/whole.dcm").write_bytes(tagged)
    (box.state / "inbox/damaged.dcm").write_bytes(tagged[: len(tagged) // 2])
    (box.state / "inbox/mangled.dcm").write_bytes(tagged[:132] + bytes(40) + tagged[172:])
    box.start().wait_for(3)
    case = take(box, "MRN-7741_left.jpg", jpeg(disputed))
    nobodys = take(box, "unnamed-5521.jpg", photograph(5, diseased=True))
    take(box, "8_left.jpg", photograph(8))
    grade(hub, case, 2)
    agree(hub, box)
    images = [hub.database.image_path(one["id"]).read_bytes() for one in (case, nobodys)]
    secrets = ["MRN-7741", "Planted", "Seen closely", "unnamed-5521", case["patient"], *images]
    assert all(holding([box.state], one) and holding([hub.folder], one) for one in secrets)

    if where == "clinic":
        for typed in ("mrn-7741", "unnamed-5521.jpg"):
            box.command("erase", typed)
    else:
        box.stop()
        hub.command("backup", rig.folder / "hub.zip")
        for typed in (case["patient"], nobodys["id"][:8]):
            hub.command("erase", typed)
        hub.restore(rig.folder / "hub.zip")
        assert hub.count("results") == 1
        hub.start()
        box.start()
    until(lambda: len(box.verdicts()) == 1)
    agree(hub, box)
    with suppress(AssertionError):  # the logs are emptied just after the commit
        until(lambda: not holding([box.state, hub.folder], *secrets))
    assert [holding([box.state, hub.folder], one) for one in secrets] == [[]] * len(secrets)
    assert not holding([box.folder], *secrets[1:3])
