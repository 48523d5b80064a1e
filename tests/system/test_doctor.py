"""A doctor's day in a real browser: keys, mouse and touch, a colleague, and a line that fails."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from hub import tables as t
from tests.support.doctor import Desk, add_visit, announce, upload
from tests.support.ends import Hub
from tests.support.grading_room import DOCTORS, PHONE, graded, queue, staffed
from tests.support.line import Line
from tests.support.processes import Process, listening, program, until
from tests.support.records import PASSWORD, an_id, at_hub, verdict


@pytest.mark.parametrize("hand", ["click", "tap"])
def test_save_works_at_the_first_press_after_a_note(hub, desk, hand):
    (visit,) = queue(hub, 1)
    one = desk(**PHONE if hand == "tap" else {}).open(visit)
    page, use = one.page, lambda control: getattr(control, hand)()
    use(one.grade("right", 1))
    use(page.locator("#save"))
    use(one.grade("left", 0))
    if hand == "tap":
        page.tap("#more")
    use(page.get_by_label("Cataract, left eye"))
    use(page.get_by_label("New photographs, right eye"))
    page.get_by_label("Urgency").select_option("Urgent")
    page.get_by_label("Screen again").select_option("In 3 months")
    place = page.locator("#save").bounding_box()
    use(page.locator("textarea"))
    page.keyboard.type("<i>Dense</i>")
    assert page.locator("#save").bounding_box() == place
    use(page.locator("#save"))
    one.has_finished()
    assert graded(hub, "g.grade, findings, urgent, retake, recall_months, note") == [
        (1, "[]", None, True, 3, "<i>Dense</i>"),
        (0, '["cataract"]', True, False, 3, "<i>Dense</i>"),
    ]
    expect(one.open(visit).page.locator(".history").first).to_contain_text("<i>Dense</i>")


def test_an_entry_and_a_link_survive_the_end_of_a_session(hub, desk):
    first, second = queue(hub, 2)
    one = desk().open(first).press("3 Enter 1 H i")
    page = one.page
    hub.database.run(delete(t.sessions))
    one.press("Enter").says("Not saved")
    page.fill("#login [name=password]", "a wrong password")
    one.press("Enter")
    expect(page.locator("#login .alarm")).to_contain_text("Wrong name or password")
    one.press("Escape").says("Not saved. You are logged out")
    Desk(page, hub.url, "second")  # a colleague logs in, in another tab of this browser
    page.click("#save")
    page.fill("#login [name=password]", PASSWORD)
    assert graded(hub) == []
    one.press("Enter").says("Saved").shows(second)
    assert graded(hub, "g.grade, note, doctor") == [(3, "Hi", "first"), (1, "Hi", "first")]

    one.press("4 Y o")
    hub.database.run(delete(t.sessions))
    page.reload()
    page.fill("[name=name]", "first")
    page.fill("[name=password]", PASSWORD)
    one.press("Enter").shows(second).says("Not saved yet")
    expect(one.grade("right", 4)).to_be_checked()
    expect(page.locator("textarea")).to_have_value("Yo")


def test_an_entry_goes_through_when_the_line_comes_back(rig, hub, desk):
    first, second, third = queue(hub, 3)
    line = Line(rig, hub.port)
    one = desk(url=f"http://127.0.0.1:{line.port}").open(first).press("2 Enter 0 H i")
    line.cut()
    one.page.once("dialog", lambda question: question.accept() if "not saved" in question.message else None)
    one.press("Alt+s").says("The hub does not answer")
    one.press("Enter").says("Not saved")
    expect(one.grade("right", 2)).to_be_checked()
    assert graded(hub) == []
    line.up = True
    one.says("Saved").shows(second)

    # This time the hub stores it, and the answer is lost.
    one.page.route(f"**/{second}", lambda route: (route.fetch(), route.abort()))
    one.press("4 Enter 4 Enter").says("Not saved").page.go_back()
    one.page.unroute_all(behavior="wait")
    one.says("Saved").shows(third)
    assert hub.query("SELECT grade, note FROM grades ORDER BY n") == [(2, "Hi"), (0, "Hi"), (4, ""), (4, "")]


def test_two_doctors_are_handed_different_visits_and_one_that_is_left_is_free(hub, desk):
    rest, urgent = queue(hub, 3), add_visit(hub.database, "urgent", priority="urgent")
    one, two = map(desk, DOCTORS)
    for doctor in (one, two):
        doctor.page.goto(hub.url)
    for doctor, visit in ((one, urgent), (two, rest[0])):
        doctor.page.click("#start")
        doctor.shows(visit)
    two.press("Alt+s").shows(rest[1]).press("Alt+s").shows(rest[2])
    one.press("Alt+s").shows(rest[0])
    two.press("Alt+s").shows(urgent)
    two.page.click("header >> text=Worklist")
    until(lambda: hub.count("holds") == 1)
    one.start().shows(urgent)
    expect(two.open(urgent).page.locator("aside")).to_contain_text("first also has this open")


def test_two_hub_processes_on_postgresql_hand_out_each_visit_once(rig, postgres):
    hub = staffed(Hub(rig, mosquitto=True, database=postgres()))
    Process(rig, "hub").spawn(program("fundusbox-hub"), "run", "--config", hub.config, "--process", 2)
    visits = queue(hub, 12)
    until(lambda: listening(hub.port + 1))

    def work(name, port):
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"Accept": "application/json"}, timeout=60
        ) as own:
            own.headers["X-CSRF-Token"] = own.post("/login", data={"name": name, "password": PASSWORD}).json()["csrf"]
            while (path := own.post("/worklist/next").headers["location"]) != "/worklist":
                photographs = [an_id(f"{visits.index(path[-32:])} {eye}") for eye in ("right", "left")]
                eye = {"photographs": photographs, "grade": DOCTORS.index(name)}
                own.post(path, json={"doctor": name, "eyes": [eye]}).raise_for_status()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, DOCTORS, (hub.port, hub.port + 1)))
    assert hub.count("grades") == hub.count("cases WHERE grade IS NOT NULL") == 24


def test_back_and_enter_never_undo_a_colleagues_correction(hub, desk):
    first, second = queue(hub, 2)
    one = desk().open(first).press("0 Enter 0 Enter").shows(second)
    two = desk("second")
    two.page.goto(f"{hub.url}/cases")
    two.page.fill("[name=id]", first[:8])
    two.press("Enter")
    expect(two.page.locator(".found img").first).to_have_js_property("naturalWidth", 192)
    two.page.click(".found a")
    two.shows(first).press("4 Enter")
    expect(two.page.locator("#replace")).to_contain_text("first graded the right eye: No DR")
    two.page.click("text=Replace it with mine")
    two.says("Saved").shows(first)

    one.page.go_back()
    expect(one.shows(first).grade("right", 4)).to_be_checked()
    one.press("Enter").says("right eye Proliferative").shows(first).press("0 Enter")
    expect(one.page.locator("#replace")).to_be_visible()
    one.press("Enter").says("The grade by second stands")
    assert hub.query("SELECT grade FROM grades ORDER BY n") == [(0,), (0,), (4,)]
    one.page.click("text=Clear what is not saved")
    expect(one.grade("right", 4)).to_be_checked()
    one.page.click("text=1 notice for you")
    expect(one.page.locator(".notice")).to_contain_text("second replaced your grade of the right eye (No DR)")
    one.page.click(".notice button")
    expect(one.page.locator(".notice")).to_have_count(0)


def test_the_photographs_of_an_automatic_referral_are_asked_for_and_graded(hub, desk):
    visit = add_visit(hub.database, "a", None, None, outcome="refer")
    add_visit(hub.database, "b", None, None)
    one = desk()
    page = one.page
    page.goto(f"{hub.url}/cases")
    page.get_by_label("Among").select_option("Referred visits")
    page.get_by_role("button", name="Find").click()
    page.locator(".found a").click()
    page.click("text=Ask for the 2 photographs")
    expect(page.locator(".empty")).to_contain_text("when the clinic is next online")
    assert hub.query("SELECT kind, subject FROM orders") == [("request", visit)]

    # One eye is graded before the other has arrived, so the visit comes back.
    for eye, keys in (("right", "2 Enter"), ("left", "3 Enter")):
        announce(hub.database, an_id(f"a {eye}"), "requested")
        upload(hub.database, an_id(f"a {eye}"))
        one.start().shows(visit).press(keys).has_finished()
    assert hub.query("SELECT grade, saw_model FROM grades ORDER BY n") == [(2, True), (3, True)]


def test_a_new_photograph_answers_the_request_for_one(hub, desk):
    visit = add_visit(hub.database, "a", days=1)
    one = desk().open(visit)
    again = one.page.get_by_label("New photographs, right eye")
    again.check()
    one.press("5 Enter 0 Enter").has_finished()
    one.open(visit)
    expect(again).to_be_checked()

    at_hub(hub.database, verdict(1, why="requested", eye="right", visit=visit, patient=an_id("patient a")))
    one.start().shows(visit)
    expect(one.page.locator("aside")).to_contain_text("has come since")
    expect(again).not_to_be_checked()


def test_a_glaucoma_suspect_ends_with_a_referral_letter_that_gives_the_reason(rig, hub, desk, data):
    box = hub.appliance(
        "clinic-b", camera={"naming": "patient-eye"}, page={"enabled": True}, hub={"send": "everything"}
    )
    rig.stack.callback(box.start().kill)
    for source, eye in (("01_g.jpg", "right"), ("02_g.jpg", "left")):
        shutil.copy(data / "hrf/images" / source, box.camera / f"7_{eye}.jpg")
    until(lambda: hub.count("cases WHERE has_image") == 2)
    visit, note = box.visit()["id"], "Glaucomatous disc, refer. " + "The rim is thin above and below. " * 10 + "End."
    one = desk().start().shows(visit).press("0 Enter 0")
    page = one.page
    page.fill("textarea", note)
    one.press("Enter").page.click("text=Go back")
    for finding in page.get_by_label("Suspected glaucoma").all():
        finding.check()
    page.click("#save")
    one.has_finished()

    until(lambda: box.visit()["reason"] == "other_finding")
    page.goto(f"http://127.0.0.1:{box.port}/todo")
    expect(page.locator("li.task")).to_contain_text("Suspected glaucoma")
    page.goto(f"http://127.0.0.1:{box.port}/visits/{visit}/letter")
    for words in ("Reason: Suspected glaucoma", "To be seen by", note):
        expect(page.locator("main")).to_contain_text(words)
