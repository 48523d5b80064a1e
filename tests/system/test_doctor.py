"""A doctor's day in a real browser: keys, mouse and touch, a colleague, and a line that fails."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import delete

from hub import accounts
from hub import tables as t
from hub.doctor import grading
from hub.doctor.tables import holds
from tests.support.doctor import Desk, add_visit, announce, clinic_is_online, upload
from tests.support.ends import Hub
from tests.support.line import Line
from tests.support.processes import Process, Rig, listening, program, until
from tests.support.records import PASSWORD, an_id, at_hub, verdict

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
DOCTORS = ("first", "second")


def staffed(hub):
    hub.enrol("clinic-a")
    for name in DOCTORS:
        accounts.set_user(hub.database, name, PASSWORD, doctor=True)
    return hub.start()


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory):
    with ExitStack() as stack:
        yield staffed(Hub(Rig(tmp_path_factory.mktemp("doctor"), stack)))


@pytest.fixture
def hub(shared_hub):
    for table in (t.verdicts, t.visits, t.orders, t.access_log, holds):
        shared_hub.database.run(delete(table))
    shutil.rmtree(shared_hub.database.images)
    shared_hub.database.images.mkdir()
    clinic_is_online(shared_hub.database)
    return shared_hub


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def desk(hub, browser):
    """Seats a doctor at a browser of their own."""
    problems = []

    def seat(name="first", url=hub.url, **device):
        page = browser.new_context(**device).new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        return Desk(page, url, name)

    yield seat
    for context in browser.contexts:
        context.close()
    assert not problems


def queue(hub, count):
    return [add_visit(hub.database, number, days=count - number) for number in range(count)]


def graded(hub, columns="g.grade"):
    """The grades that stand, oldest visit first, right eye first."""
    rows = hub.query(f"SELECT {columns} FROM cases c JOIN grades g ON g.n = c.grade ORDER BY c.captured, c.eye DESC")
    return [row[0] if len(row) == 1 else row for row in rows]


def test_a_visit_is_graded_by_keys_with_every_aid(hub, desk):
    clinical = {"age": 58, "acuity_right": "6/12"}
    earlier = add_visit(hub.database, "earlier", "audit", None, patient="p", days=90)
    grading.save_grade(hub.database, an_id("earlier right"), "second", grade=1)
    visit = add_visit(
        hub.database, "a", patient="p", days=1, clinical=clinical, marks=[("haemorrhages", 0.5, 0.5, 0.01)]
    )
    at_hub(hub.database, verdict(1, "disputed", "disputed", eye="unknown"))
    one = desk().start().shows(visit)
    page, photo = one.page, one.page.locator(".eye.active .photo img")
    expect(page.locator("#case")).to_contain_text(re.compile("acuity 6/12.*age 58", re.DOTALL))
    expect(page.locator(".eye .photo img[data-size=full]")).to_have_count(2)

    fitted = photo.bounding_box()
    one.press("+ +")
    until(lambda: photo.bounding_box()["width"] > 2 * fitted["width"])
    zoomed = photo.bounding_box()
    one.press("Shift+ArrowRight")
    until(lambda: photo.bounding_box()["x"] < zoomed["x"] - 50)
    page.locator("#brightness").fill("1")
    page.locator("#contrast").fill("-1")
    one.press("Alt+r")
    expect(photo).to_have_css("filter", re.compile(r"url\(.*green.*\) brightness\(2\) contrast\(0.5\)"))

    one.press("Alt+c")
    pictures = page.locator("#comparison .photo img")
    expect(pictures).to_have_count(2)
    assert [picture.get_attribute("src").split("/")[2] for picture in pictures.all()] == [
        an_id("earlier right"),
        an_id("a right"),
    ]
    one.press("4 Escape")  # nothing is graded during a comparison
    expect(page.locator(".grades :checked")).to_have_count(0)
    expect(page.locator(f".other a[href$='{earlier}']")).to_be_visible()

    one.press("Alt+z Alt+l")
    until(lambda: photo.bounding_box() == fitted)
    expect(page.locator(".eye.active .marks circle")).to_be_visible()
    one.press("2 6 Enter 0 Enter").says("right eye Moderate, macular oedema; left eye No DR").shows(an_id(1))
    expect(photo).to_have_css("filter", re.compile(r"url.* brightness\(1\)"))
    one.press("5 Enter").has_finished()
    assert graded(hub, "g.grade, oedema, saw_model")[1:] == [(2, True, True), (0, False, True), (None, False, False)]


@pytest.mark.parametrize("hand", ["click", "tap"])
def test_save_works_at_the_first_press_after_a_note(hub, desk, hand):
    """Fault 1."""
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
    """Fault 2."""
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
    """Fault 2."""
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
    one.page.route(f"**/{second}", lambda route: (route.fetch(), route.abort()), times=1)
    one.press("4 Enter 4 Enter").says("Not saved").page.go_back()
    one.says("Saved").shows(third)
    assert hub.query("SELECT grade, note FROM grades ORDER BY n") == [(2, "Hi"), (0, "Hi"), (4, ""), (4, "")]


def test_two_doctors_are_handed_different_visits_and_one_that_is_left_is_free(hub, desk):
    """Fault 3."""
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
    """Fault 3."""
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
    """Fault 4."""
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


def test_a_grade_goes_only_to_photographs_that_were_on_the_screen(hub, desk):
    """Fault 5."""
    (visit,) = queue(hub, 1)
    at_hub(hub.database, verdict(1, "disputed", "disputed", view="disc", visit=visit, patient=an_id("patient 0")))
    one, stalled = desk(), []
    page, photo = one.page, one.page.locator(".eye.active .photo img")
    page.route(f"**/{an_id(1)}/preview", lambda route: stalled.append(route))
    one.open(visit).press("Alt+o ArrowRight")
    expect(page.locator(".eye:visible h2")).to_have_text("Left eye")
    expect(photo).to_have_attribute("src", re.compile(an_id("0 left")))
    one.press("4 Enter").says("Look at this photograph too")
    expect(page.locator(".eye.active .loading")).to_be_visible()
    expect(photo).to_have_count(0)  # the last picture does not stand in for it
    one.press("0 Enter")
    expect(one.grade("left", 4)).to_be_checked()
    until(lambda: page.wait_for_timeout(10) or stalled)[0].continue_()
    expect(photo).to_have_attribute("src", re.compile(an_id(1)))
    one.press("Enter Enter").says("Choose a grade for the right eye")
    assert graded(hub) == []
    one.press("1 Enter").has_finished()
    assert graded(hub, "eye, g.grade") == [("right", 1), ("left", 4), ("left", 4)]


def test_keys_do_what_a_doctor_expects(hub, desk):
    """Fault 6."""
    first, second = queue(hub, 2)
    one = desk().open(first).press("1 Enter 1")
    page, note = one.page, one.page.locator("textarea")
    page.focus("#red-free")
    one.press("Enter")
    expect(page.locator("#red-free")).to_have_attribute("aria-pressed", "true")
    for text in ("Drusen", "scar, 3 blots", "12 blots"):
        note.fill("")
        one.press("Escape").page.keyboard.type(text)
        expect(note).to_have_value(text)
    assert graded(hub) == []
    one.press("Enter Enter").shows(second).press("Enter").says("Saved")
    assert graded(hub, "g.grade, note") == [(1, "12 blots")] * 2

    one.press("0 Enter 0").page.keyboard.type("Glaucomatous disc, refer\n")
    expect(page.locator("#unreferred")).to_be_visible()
    one.press("Enter").says("tick a reason")
    note.fill("No need to refer")
    one.press("Enter").page.click("text=Save without a referral")
    one.has_finished()


def test_a_photograph_that_fails_to_load_says_so_and_clears_nobody(hub, desk):
    """Fault 6."""
    (visit,) = queue(hub, 1)
    one = desk()
    one.page.route("**/preview", lambda route: route.abort())
    one.page.goto(f"{hub.url}/cases/clinic-a/{visit}")
    expect(one.page.locator(".eye .failed:visible")).to_have_count(2)
    one.press("0 Enter").says("Choose a grade for the right eye")
    one.page.unroute("**/preview")
    hub.database.run(delete(t.sessions))
    one.page.click(".eye.active >> text=Try again")
    one.page.fill("#login [name=password]", PASSWORD)
    one.press("Enter")
    expect(one.page.locator(".eye.active .photo img")).to_be_visible()
    one.press("0 Enter 5 Enter").has_finished()
    assert graded(hub) == [0, None]


def test_the_photograph_gets_most_of_any_screen_and_every_control_is_in_reach(hub, desk):
    """Fault 7."""
    page = desk(**PHONE).open(add_visit(hub.database, "a", days=3, priority="urgent")).page
    for width, height in ((320, 568), (360, 640), (740, 360), (820, 1180), (1024, 768), (1366, 768), (1920, 1080)):
        page.set_viewport_size({"width": width, "height": height})
        frames = [frame.bounding_box() for frame in page.locator(".eye .frame:visible").all()]
        assert sum(box["width"] * box["height"] for box in frames) > width * height / 2
        for control in page.locator(".eye.active .grades label, .actions button:visible, .bar button:visible").all():
            box = control.bounding_box()
            assert 0 <= box["x"] <= width - box["width"]
            assert 0 <= box["y"] <= height - box["height"]
            assert control.evaluate("own => own.scrollWidth <= own.clientWidth")
        page.tap("#save", trial=True)

    page.set_viewport_size(PHONE["viewport"])
    photo, touch = page.locator(".eye.active .photo img"), page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 20), ("touchMove", 60), ("touchMove", 140), ("touchEnd", 0)):
        fingers = [{"x": 180 + side * gap, "y": 250} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    until(lambda: photo.bounding_box()["width"] > 2 * 360)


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
