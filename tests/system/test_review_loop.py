"""From a real appliance to the doctor, and back to the operator's to-do list and the patient's letter."""

import itertools
import json
import subprocess
import sys

import httpx
from playwright.sync_api import expect

from appliance.cases.visits import Shot
from deploy.synthetic import jpeg
from hub import accounts
from hub.doctor import stand_in
from tests.support.doctor import Desk
from tests.support.ends import Hub
from tests.support.pictures import photograph
from tests.support.processes import listening, until
from tests.support.records import PASSWORD, review, verdict

_AS_RELEASED = """
import json, sys
from appliance.messages import Review, Verdict
from appliance.visits import Shot, summarise
for line in sys.stdin:
    verdict, review = json.loads(line)
    shot = Shot(Verdict.model_validate(verdict), Review.model_validate(review))
    print(json.dumps([shot.result(False), summarise([shot], False, True)["urgent"]]))
"""


def test_the_doctor_gets_both_eyes_and_any_visit_on_request_and_the_clinic_gets_each_answer(rig, page, disputed):
    hub = Hub(rig, mosquitto=True)
    accounts.set_user(hub.database, "doctor", PASSWORD)
    box = hub.appliance(camera={"naming": "patient-eye"}, page={"enabled": True}).start()
    (box.camera / "7_left.jpg").write_bytes(jpeg(disputed))
    (box.camera / "7_right.jpg").write_bytes(photograph(1, right=True))
    until(lambda: box.visit().get("photographs") == 2)
    visit = box.visit()["id"]

    hub.start()
    until(lambda: hub.query("SELECT why FROM cases WHERE has_image ORDER BY why") == [("disputed",), ("fellow",)])
    desk = Desk(page, hub.url, "doctor").start().shows(visit).press("0 Enter 1")
    page.get_by_label("Screen again").select_option("In 3 months")
    page.fill("textarea", "<i>2 blots</i>")
    desk.press("Enter").has_finished()
    until(lambda: box.visit()["outcome"] == "routine")
    page.goto(f"http://127.0.0.1:{box.port}/todo")
    expect(page.locator("li.task")).to_contain_text("<i>2 blots</i>")
    page.goto(f"http://127.0.0.1:{box.port}/visits/{visit}/letter")
    expect(page.locator("main")).to_contain_text("The doctor asks for an early screening.")

    desk.open(visit).page.get_by_label("New photographs, left eye").check()
    desk.press("Enter").says("Saved")
    until(lambda: box.visit()["reason"] == "doctor_retake")

    (box.camera / "8_left.jpg").write_bytes(photograph(2, diseased=True))
    until(lambda: box.visit()["outcome"] == "refer")
    referred = box.visit()["id"]
    until(lambda: hub.count("results WHERE outcome = 'refer'") == 1)
    assert hub.count("cases") == 2
    box.stop()
    desk.open(referred).page.click("text=Ask for the photograph at the clinic")
    expect(page.locator(".empty")).to_contain_text("when the clinic is next online")
    box.start()
    until(lambda: hub.count("cases WHERE has_image AND why = 'requested'") == 1)
    desk.start().shows(referred).page.get_by_label("Urgency").select_option("Not urgent")
    desk.grade("left", 3).click()
    desk.press("Enter").has_finished()
    until(lambda: (box.visit()["reason"], box.visit()["urgent"]) == ("doctor", False))


def test_a_released_appliance_refers_for_another_reason_and_learns_which_when_upgraded(rig, page, released):
    hub = Hub(rig).start()
    accounts.set_user(hub.database, "doctor", PASSWORD)
    box = hub.appliance(camera={"naming": "patient-eye"}, page={"enabled": True}, hub={"send": "everything"})
    command = [sys.executable, "-c", "from appliance.cli import app; app()", "run", "--config", box.config]
    box.spawn(*command, PYTHONPATH=str(released))
    until(lambda: listening(box.port))
    for number, eye in enumerate(("left", "right")):
        (box.camera / f"7_{eye}.jpg").write_bytes(photograph(number, right=eye == "right"))
    until(lambda: hub.count("cases WHERE has_image") == 2)
    visit = box.visit()["id"]
    assert box.visit()["outcome"] == "routine"

    desk = Desk(page, hub.url, "doctor").start().shows(visit).press("0 Enter 0")
    page.get_by_label("Suspected glaucoma, left eye").check()
    desk.press("Enter").has_finished()
    expect(page.locator(".notice")).to_contain_text("could not be told: suspected glaucoma")
    until(lambda: box.visit()["outcome"] == "refer")
    assert "Suspected glaucoma" in httpx.get(f"http://127.0.0.1:{box.port}/print/{visit}").text
    expect(desk.open(visit).page.locator("#delivery")).to_contain_text("telephone the clinic")

    box.stop()
    box.start()
    until(lambda: box.visit()["reason"] == "other_finding" and listening(box.port))
    page.goto(f"http://127.0.0.1:{box.port}/visits/{visit}/letter")
    expect(page.locator("main")).to_contain_text("Reason: Suspected glaucoma")
    expect(page.locator("main")).not_to_contain_text("Moderate")
    until(lambda: hub.count("orders WHERE state != 'done'") == 0)
    expect(desk.open(visit).page.locator("#delivery")).to_have_text("The clinic has this grade.")


def test_a_released_appliance_is_never_milder_than_a_new_one_about_a_doctors_other_word(released):
    answers = [
        review(grade=grade, oedema=oedema, findings=findings, urgent=urgent, retake=retake, note="n" * 2000)
        for grade, oedema, findings, urgent, retake in itertools.product(
            (None, *range(5)), (False, True), ([], ["cataract"], ["detachment"]), (None, True, False), (False, True)
        )
    ]
    pairs = [
        (verdict(reason=reason), answer)
        for reason in ("no_dr", "disputed", "referable_dr")
        for answer in answers
        if stand_in.needed(answer)
    ]
    sent = "".join(
        f"[{one.model_dump_json()}, {stand_in.for_review(answer).model_dump_json()}]\n" for one, answer in pairs
    )
    done = subprocess.run(
        [sys.executable, "-c", _AS_RELEASED], input=sent, text=True, capture_output=True, check=True, cwd=released
    )
    for (one, answer), line in zip(pairs, done.stdout.splitlines(), strict=True):
        (result, urgent), meant = json.loads(line), Shot(one, one.eye, answer)
        assert (result == "routine") == (meant.result == "routine"), answer
        if answer.referable or answer.findings:
            assert (result, urgent or not meant.urgent) == ("refer", True), answer
