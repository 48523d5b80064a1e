"""A real camera's photographs through a real appliance and hub, with the labels as the doctor."""

import json
import re
import shutil

import httpx

from appliance.screening.bundle import SHIPPED
from appliance.screening.dust import Dust
from export.public_data import rahim_photos
from hub import accounts
from hub.doctor import grading
from tests.support.ends import Hub
from tests.support.processes import until
from tests.support.records import PASSWORD


def overcautious(folder):
    """The shipped bundle with its committee so hard to satisfy that hardly an eye is cleared."""
    shutil.copytree(SHIPPED / "default", folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["decision"]["margin_routine"] += 2.5
    manifest |= {"version": "overcautious", "known_picture": {}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def screen(box, photos):
    before = len(box.verdicts())
    for photo in photos:
        shutil.copy(photo.path, box.camera)
    until(lambda: len(box.verdicts()) == before + len(photos), patience=400)
    return box.verdicts()[before:]


def state_at(hub):
    status = json.loads(hub.query("SELECT status FROM appliances")[0][0] or "{}")
    return next(iter(status.get("cameras", [])), {})


def cleared(verdicts):
    return sum(verdict["outcome"] == "routine" for verdict in verdicts)


def test_grades_become_a_proposal_that_is_accepted_changes_verdicts_and_is_undone(rig, data):
    hub = Hub(rig, mosquitto=True).start()
    box = hub.appliance(bundle=overcautious(rig.folder / "bundle"), hub={"audit_share": 0.05}).start()
    photos = rahim_photos(data)
    first, healthy = photos[::3], [photo for index, photo in enumerate(photos) if index % 3 and photo.grade == 0]
    labels = {photo.path.name: photo.grade for photo in photos}

    # A new camera sends far more than the audit's one in twenty, each with its chance.
    verdicts = screen(box, first)
    sent = [verdict for verdict in verdicts if verdict["sent"]]
    assert min(verdict["sent"]["chance"] for verdict in sent) > 0.05
    assert any(verdict["sent"]["why"] == "audit" for verdict in sent)
    assert {verdict["calibration"] for verdict in verdicts} == {None}

    until(lambda: hub.count("cases WHERE has_image") >= len(sent))
    for verdict in sent:
        grading.save_grade(hub.database, verdict["id"], "doctor", grade=labels[verdict["file"]])
    until(lambda: state_at(hub).get("grades") == box.query("SELECT count(chance) FROM readings")[0][0])
    state = state_at(hub)
    name, shown = state["proposal"]["name"], f"{state['proposal']['after']['routine']:.1%}"
    assert state["in_force"] is None
    waiting = screen(box, healthy[:6])
    assert {verdict["calibration"] for verdict in waiting} == {None}

    # The manager is called, sees before and after, and accepts that very proposal.
    accounts.set_user(hub.database, "manager", PASSWORD, doctor=False, manager=True)
    manager, page = rig.stack.enter_context(httpx.Client(base_url=hub.url, timeout=60)), "/programme/clinic-a/cameras"
    manager.post("/login", data={"name": "manager", "password": PASSWORD})
    assert page in manager.get("/programme").text
    html = manager.get(page).text
    assert shown in html
    form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', html)) | {"action": "accept"}
    assert manager.post(page, data=form | {"calibration": "0123abcd"}).status_code == 409
    assert manager.post(page, data=form).status_code == 303
    until(lambda: state_at(hub)["in_force"])
    assert hub.count(f"access_log WHERE action = 'accepted a calibration' AND subject LIKE '{name}%'") == 1
    assert page not in manager.get("/programme").text

    # It outlasts a restart, and so does what was learned of the dust.
    box.stop()
    assert Dust.from_bytes((box.state / f"dust/{state['camera']}.npz").read_bytes()).specks()
    tuned = screen(box.start(), healthy[6:22])
    assert {verdict["calibration"] for verdict in tuned} == {name}
    assert cleared(tuned) >= 8 > 2 >= cleared(waiting)

    assert name in box.command("calibration", "show").stdout
    assert shown in box.command("calibration", "undo", name, "--yes").stdout
    undone = screen(box, healthy[22:28])
    assert ({verdict["calibration"] for verdict in undone}, cleared(undone) <= 2) == ({None}, True)
    until(lambda: "undone" in (state_at(hub)["note"] or ""))
    assert (state_at(hub)["in_force"], state_at(hub)["proposal"]) == (None, None)
    assert "no calibration" in box.command("calibration", "accept", name, "--yes", expect=1).stderr
