"""The operator's working days, in a real browser, against the real daemon."""

import http.server
import re
import sys
import threading
import time
from datetime import date, timedelta

import httpx
import pytest
from playwright.sync_api import expect

from appliance.common.times import DAY
from deploy.synthetic import jpeg
from hub.doctor import grading, requests
from tests.support.ends import Appliance, Hub
from tests.support.pictures import dicom, photograph
from tests.support.processes import ROOT, Process, free_port, listening, until

expect.set_options(timeout=60_000)


def start(box, **options):
    box.start(**options)
    until(lambda: listening(box.port))
    return f"http://127.0.0.1:{box.port}"


@pytest.fixture
def box(rig):
    return Appliance(rig, f"mqtt://127.0.0.1:{free_port()}", page={"enabled": True})  # no broker listens there


def shoot(box, name, content):
    count = len(box.verdicts())
    (box.camera / name).write_bytes(content)
    return box.wait_for(count + 1)[-1]


def press(page, label, within="main"):
    with page.expect_navigation():
        page.locator(within).get_by_role("button", name=label, exact=True).click()


def scan(page, number):
    with page.expect_navigation():
        page.keyboard.type(f"{number}\n")
    expect(page.locator("#seated")).to_contain_text(number)


def one_page(page):
    return all(b"/Count 1\n" in page.pdf(format=paper) for paper in ("A4", "Letter"))


def test_a_clinic_with_no_configuration_follows_a_patient_from_the_chair_to_the_eye_doctor(box, page):
    page.goto(url := start(box, faults=True))
    expect(page.locator("#alarm-broker")).to_contain_text("There is no connection")
    assert "Errno" not in page.content()
    scan(page, "A-7")
    page.fill("[name=name]", name := "Núñez <img src=x onerror=alert(1)>")
    page.fill("[name=acuity_left]", "6/60")
    page.click("[name=telephone]")
    page.keyboard.type("555 01")
    shoot(box, "IMG1.jpg", photograph(1, diseased=True))
    expect(page.locator("#outcome")).to_contain_text("Refer")
    with page.expect_navigation():
        page.keyboard.type("00\n")  # the update took neither the focus nor the typing
    shoot(box, "IMG2.jpg", photograph(2, right=True))
    expect(page.locator("#last")).to_contain_text("Right eye")
    expect(page.locator("#outcome")).to_contain_text("Refer")  # the patient's result, not the last eye's

    # The operator forgets to change the patient.
    shoot(box, "IMG3.jpg", photograph(3))
    expect(page.locator("#outcome")).to_have_text("Whose photograph is this?")
    page.fill("#owner", "٨")
    press(page, "File them")
    shoot(box, "IMG4.jpg", photograph(4, right=True))
    expect(page.locator("#outcome")).to_have_text("✓ Routine")
    page.fill("[name=name]", "Not saved by hand")
    press(page, "Patient told: print the letter")
    expect(page.locator("main")).to_contain_text(
        re.compile("Not saved by hand.*number: 8.*No referral is needed.*Next screening", re.S)
    )

    page.goto(url)
    box.stop()
    expect(page.locator("#offline")).to_be_in_viewport()
    (box.folder / "clock").write_text(str(DAY))
    start(box, faults=True)
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#outcome")).to_have_text("Ready")
    expect(page.locator("#today")).to_have_count(0)
    page.click("text=To do")
    expect(page.locator(".task")).to_contain_text(re.compile("A-7.*555 0100.*not been told", re.S))
    press(page, "Patient told")
    page.fill("[name=day]", str(date.today() + timedelta(200)))
    page.fill("[name=place]", "District hospital")
    press(page, "Book")
    expect(page.locator("#empty")).to_be_visible()
    page.click("text=Appointments")
    expect(page.locator(".task")).to_contain_text("later than advised")
    page.fill("[name=day]", str(date.today() + timedelta(3)))
    press(page, "Book")
    expect(page.locator(".task")).not_to_contain_text("later than advised")

    page.click("nav >> text=Find")
    page.fill("#day", str(date.today()))
    press(page, "Show")
    expect(page.locator("#found li")).to_have_count(2)
    page.fill("#text", "nunez")
    press(page, "Find")
    page.click("#found a")
    page.click("a:text-is('Letter')")
    for text in (name, "6/60", "District hospital", "To be seen by"):
        expect(page.locator("main")).to_contain_text(text)
    page.wait_for_load_state()
    assert page.locator("main img").evaluate_all("all => all.map(one => one.naturalWidth > 0)") == [True, True]
    assert one_page(page)

    (box.folder / "clock").write_text(str(350 * DAY))
    page.goto(f"{url}/todo")
    expect(page.locator(".task")).to_contain_text("Overdue")
    press(page, "Attended")
    expect(page.locator("#empty")).to_be_visible()
    page.click("text=Due for screening")
    expect(page.locator(".task")).to_contain_text(re.compile("8.*next screening", re.S))


def test_the_headline_is_the_last_patient_and_mistakes_can_be_mended(box, page):
    box.configure(camera={"naming": "patient-eye"})
    for number, name in enumerate(["1_left", "1_right", "2_left", "3_left"], 1):  # while the daemon is off
        (box.camera / f"{name}.jpg").write_bytes(photograph(number, diseased=number == 4, right=number == 2))
        time.sleep(0.02)
    page.goto(url := start(box))
    expect(page.locator("#today li")).to_have_count(3)
    box.wait_for(4)
    expect(page.locator("#visit")).to_contain_text(re.compile(r"^\s*3\s.*Refer", re.S))
    expect(page.locator("#last")).to_contain_text(re.compile(r"\d\d:\d\d"))

    (box.camera / "3_right.jpg").write_bytes((whole := photograph(5, right=True))[:30_000])
    expect(page.locator("#outcome")).to_contain_text("A photograph is arriving")
    shoot(box, "3_right.jpg", whole)
    press(page, "Patient told")

    page.click("text=To do")
    press(page, "Photograph now", ".task:has-text('is not finished')")
    expect(page.locator("#seated")).to_contain_text("2")
    press(page, "Has left")
    page.click("#today bdi:text-is('2')")  # not the last visit
    press(page, "No more photographs are possible")
    expect(page.locator(".visit")).to_contain_text("only one eye could be screened")

    page.goto(url)
    page.click("figure:has-text('Left eye') >> text=Open or correct")
    page.fill("#mend [name=number]", "1")
    page.select_option("[name=reason]", "wrong_patient")
    page.fill("[name=remark]", "cards swapped")
    press(page, "Move the photograph")
    expect(page.locator(".visit h2")).to_contain_text("Refer")
    expect(page.locator("#history")).to_contain_text("Wrong patient · cards swapped")
    page.click("figure:has-text('Refer') >> text=Open or correct")
    page.select_option("[name=reason]", "test")
    press(page, "Withdraw it")
    expect(page.locator(".visit h2")).to_contain_text("Routine")
    expect(page.locator("#others")).to_contain_text("Withdrawn")
    page.click("text=The number was mistyped")
    page.fill("#renumber input", "11")
    press(page, "Move the whole record")
    expect(page.locator("main")).to_contain_text(re.compile(r"^\s*11\s.*Routine", re.S))
    page.click("text=To do")
    expect(page.locator(".task", has_text="has changed")).to_contain_text(
        re.compile(r"^\s*3\s.*Last told:.*Refer", re.S)
    )


def test_a_doctors_other_finding_and_whole_note_reach_the_list_and_the_letter(rig, page, disputed, healthy):
    hub = Hub(rig).start()
    box = hub.appliance(camera={"naming": "patient-eye"}, page={"enabled": True})
    page.goto(url := start(box))
    flagged = shoot(box, "7_left.jpg", jpeg(disputed))
    fellow = shoot(box, "7_right.jpg", photograph(right=True))
    expect(page.locator("#last")).to_contain_text("Right eye")
    expect(page.locator("#outcome")).to_contain_text("Doctor to decide")
    press(page, "Patient told")
    until(lambda: hub.count("cases WHERE has_image") == 2)
    note = "Glaucomatous disc, <i>refer</i>.\n".ljust(40, "W") * 49 + "The end."
    for one in (flagged, fellow):
        grading.save_grade(
            hub.database, one["id"], "doctor", grade=0, findings=["glaucoma_suspect"], urgent=True, note=note
        )
    expect(page.locator("#outcome")).to_have_text("▲▲ Refer, urgent")
    page.click("text=To do")
    expect(page.locator(".task")).to_contain_text(re.compile("has changed.*Suspected glaucoma.*<i>refer</i>", re.S))
    page.click("a:text-is('Letter')")
    expect(page.locator("main")).to_contain_text(re.compile("Urgent.*Suspected glaucoma.*The end.", re.S))
    assert page.locator("blockquote").count() == 1
    assert not re.search(
        "Photograph the|contact details|Refer to", page.inner_text("main")
    )  # no orders to the operator
    assert one_page(page)

    page.goto(url)
    scan(page, "9")
    named = shoot(box, "a.dcm", dicom(healthy, PatientID="8"))
    expect(page.locator(".question")).to_contain_text("somebody else was in the chair")
    press(page, "It belongs to 9")
    until(lambda: hub.query(f"SELECT patient FROM verdicts WHERE id = '{named['id']}'") != [(named["patient"],)])
    visit = box.query(f"SELECT visit FROM captures WHERE id = '{named['id']}'")[0][0]
    until(lambda: hub.count(f"visits WHERE id = '{visit}'"))
    requests.ask(hub.database, "doctor", "clinic-a", visit)
    until(lambda: hub.count("cases WHERE has_image") == 3)


def test_another_site_in_the_same_browser_can_neither_read_nor_post(box, page, rig):
    url = start(box)
    own = shoot(box, "a.jpg", photograph())["id"]
    (folder := rig.folder / "other").mkdir()
    (folder / "index.html").write_text(
        f'<img src="{url}/photographs/{own}.jpg"><form method=post action="{url}/chair"><button name=number value=7>Go'
    )
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), lambda *given: http.server.SimpleHTTPRequestHandler(*given, directory=folder)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rig.stack.callback(server.shutdown)
    page.goto(f"http://127.0.0.1:{server.server_port}")
    assert page.locator("img").evaluate("one => one.naturalWidth") == 0
    assert page.evaluate("url => fetch(url).then(() => 'read', () => 'refused')", url) == "refused"
    page.click("button")
    expect(page.locator("body")).to_contain_text("another site")
    assert box.query("SELECT * FROM patients") == []
    assert httpx.get(url, headers={"Host": "rebound.example"}).status_code == 400


def test_with_a_password_every_page_needs_it(box):
    box.configure(page={"password": "0123456789"})
    url = start(box)
    answers = [httpx.get(f"{url}/todo", auth=auth).status_code for auth in (None, ("", "wrong"), ("", "0123456789"))]
    assert answers == [401, 401, 200]


def test_the_demo_takes_a_newcomer_from_two_photographs_to_a_letter_in_their_language(rig, page):
    demo = Process(rig, "demo")
    demo.spawn(sys.executable, ROOT / "deploy/demo.py")
    rig.stack.callback(demo.stop)
    url = until(lambda: re.search(r"Operator's page +(\S+)", demo.log))[1]
    until(lambda: listening(httpx.URL(url).port))
    page.goto(url)
    expect(page.locator("#unfiled figure")).to_have_count(2)
    for tick in page.locator("#unfiled [type=checkbox]").all():
        tick.check()
    with page.expect_navigation():
        page.keyboard.type("1\n")
    expect(page.locator("#outcome")).to_contain_text("Refer")
    press(page, "العربية", "footer")
    expect(page.locator("html")).to_have_attribute("dir", "rtl")
    expect(page.locator("footer")).to_contain_text("مترجم آليًا")
    page.click("#actions .primary")
    expect(page.locator("main #outcome")).to_contain_text("طبيب العيون")
    expect(page.locator("main img")).to_have_count(2)
    assert one_page(page)

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    paths = ["/", "/todo", "/find", *(page.get_attribute(link, "href") for link in ("#visit a", "figure a"))]
    for path in paths:
        page.goto(url + path)
        page.evaluate("document.documentElement.style.fontSize = '28px'")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    missing = page.goto(f"{url}/no/such/page")
    assert (missing.status, page.inner_text("h1").startswith("هذه الصفحة غير موجودة")) == (404, True)
