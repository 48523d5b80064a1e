"""The grading page in a real browser: its viewer, its keys, and its fit on any screen."""

import re

from playwright.sync_api import expect
from sqlalchemy import delete

from hub import tables as t
from hub.doctor import grading
from tests.support.doctor import add_visit
from tests.support.grading_room import PHONE, graded, queue
from tests.support.processes import until
from tests.support.records import PASSWORD, an_id, at_hub, verdict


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


def test_a_grade_goes_only_to_photographs_that_were_on_the_screen(hub, desk):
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
    expect(photo).to_have_attribute("data-size", "full")  # it takes the preview's place
    for kind, gap in (("touchStart", 20), ("touchMove", 60), ("touchMove", 140), ("touchEnd", 0)):
        fingers = [{"x": 180 + side * gap, "y": 250} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    until(lambda: photo.bounding_box()["width"] > 2 * 360)
