"""A manager's day in a real browser, over a month whose answer is known by construction."""

import csv
import io
import json
import re
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from appliance.protocol.messages import topic
from hub import accounts
from hub.doctor import uploads
from hub.doctor.grading import save_grade
from tests.support.brokers import Subscriber
from tests.support.clinics import Clinic, deliver
from tests.support.ends import Hub
from tests.support.processes import run, until
from tests.support.records import IMAGE, PASSWORD

ZONE = ZoneInfo("Asia/Kolkata")  # five and a half hours from UTC, so its months are not UTC's
COLUMNS = ("screened", "referred", "urgent", "ungradable", "waiting", "told", "attended", "overdue", "no_patient")
# Screened at the hill: first, last, seen, late, waits, cleared, corrected, audited, wrong and right.
# Referred: last, seen, late, corrected, audited and right.
MARCH = {
    "hill": (10, 6, 2, 1, 1, 2, 1, 1, 1),
    "idle": (0, 0, 0, 0, 0, 0, 0, 0, 0),
    "old": (3, 2, 0, 0, 0, 0, 0, 0, 0),
    "total": (13, 8, 2, 1, 1, 2, 1, 1, 1),
}


def at(day, hour=10, minute=0, month=3):
    return datetime(2026, month, day, hour, minute, tzinfo=ZONE)


def referral(state, due=date(2026, 4, 30)):
    return {"told": state != "not_told", "referral": {"state": state, "due": due}}


def the_month(hill, old):
    """What the clinics saw, before any doctor has answered."""
    hill.screen("february", "referable_dr", when=at(28, 23, 59, month=2))
    hill.screen("first", when=at(1, 0, 0))  # still February in UTC
    hill.screen("last", "referable_dr", when=at(31, 23, 59), **referral("not_told", date(2999, 1, 1)))
    hill.screen("april", "referable_dr", when=at(1, 0, 0, month=4))  # still March in UTC
    hill.screen("seen", "referable_dr", when=at(3), number="H-3", urgent=True, **referral("attended"))
    hill.photograph("seen", id=hill.id("twin"), twin_of=hill.id("seen", "right"), captured_at=at(3))
    hill.screen("late", "blurred", when=at(4), **referral("booked"))
    hill.screen("waits", "disputed", when=at(5))
    hill.screen("cleared", "disputed", when=at(6))
    hill.screen("corrected", "disputed", when=at(9))
    hill.screen("audited", why="audit", when=at(10))
    # A diseased eye was filed under the wrong patient, and a whole visit under a mistyped number.
    hill.screen("wrong", "referable_dr", when=at(11)).screen("right", when=at(11)).screen("mistyped", when=at(12))
    hill.file(hill.id("wrong", "left"), "right").photograph("wrong", id=hill.id("retaken"), captured_at=at(11))
    hill.revise("wrong", outcome="routine", reason="both_eyes_clear", left="routine")
    hill.revise("right", outcome="refer", reason="disease", left="refer", **referral("not_told", date(2999, 1, 1)))
    for eye in ("left", "right"):
        hill.file(hill.id("mistyped", eye), None, eye, withdrawn=True)
    hill.revise("mistyped", outcome="withdrawn", reason="withdrawn", left="missing", right="missing", photographs=0)
    for name in ("nobody", "assigned"):
        hill.photograph(name, visit=False, captured_at=at(13))
    hill.file(hill.id("assigned", "left"), "first")
    hill.photograph("archive", reason="referable_dr", visit=False, archive=True, captured_at=at(2))
    old.screen("healthy", when=at(16)).screen("diseased", "referable_dr", when=at(17))
    old.screen("unanswered", "disputed", when=at(18))
    old.revise("unanswered", outcome="refer", reason="review_overdue", left="refer")


def as_released(message):
    """Version 0.1.0 sends none of the newer fields."""
    newer = {"findings", "told", "referral", "next_screening", "clinical", "software", "refer_at"}
    return message.model_dump_json(exclude=newer)


@pytest.fixture
def hub(rig):
    hub = Hub(rig, mosquitto=True, time_zone=ZONE.key)
    hub.lines = {name: Subscriber(rig, hub.mqtt_port, name, hub.enrol(name)) for name in ("hill", "old", "idle")}
    accounts.set_user(hub.database, "mia", PASSWORD, manager=True)
    hub.start()
    idle = Clinic("idle").status().take()[0].model_dump_json()
    until(lambda: hub.lines["idle"].publish(topic("idle", "status"), idle) or hub.count("streams"))
    return hub


def log_in(page, hub, path):
    page.goto(hub.url + path)
    page.get_by_label("Name").fill("mia")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url(hub.url + path)


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path().read_text("utf-8-sig")


def table(text):
    return {row["clinic"]: tuple(int(row[name]) for name in COLUMNS) for row in csv.DictReader(io.StringIO(text))}


def test_the_report_counts_a_month_of_people_by_their_final_results(hub, page):
    hill, old = Clinic("hill"), Clinic("old")
    the_month(hill, old)
    sent = 0
    for message in [*reversed(hill.take()), *old.take()]:
        payload = as_released(message) if message.device == "old" else message.model_dump_json()
        hub.lines[message.device].publish(topic(message.device, message.kind), payload)
        sent += 1
    until(lambda: hub.query("SELECT sum(stored) FROM streams") == [(sent,)])
    for (case,) in hub.query("SELECT id FROM cases WHERE device = 'hill'"):
        uploads.append(hub.database, uploads.case_of(hub.database, "hill", case), 0, IMAGE)
    for name, level in (("cleared", 3), ("cleared", 0), ("corrected", 0)):
        save_grade(hub.database, hill.id(name, "left"), "doctor", grade=level)
    for name in ("cleared", "corrected"):
        hill.revise(name, outcome="routine", reason="both_eyes_clear", left="routine", told=True)
    deliver(hub.database, hill.take())
    # Then its line goes down.
    for name, level in (("corrected", 4), ("audited", 2)):
        save_grade(hub.database, hill.id(name, "left"), "doctor", grade=level)

    assert table(hub.command("report", "--month", "2026-03").stdout) == MARCH
    assert [table(hub.command("report", "--month", month).stdout)["total"][0] for month in ("2026-02", "2026-04")] == [
        1,
        1,
    ]
    assert "YYYY-MM" in hub.command("report", "--month", "March", expect=1).stderr

    log_in(page, hub, "/report")
    page.get_by_label("From", exact=True).fill("2026-03-01")
    page.get_by_label("To", exact=True).fill("2026-03-31")
    assert table(download(page, "CSV")) == MARCH
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("All clinics: March 2026")
    cells = [cell.strip() for cell in page.locator("#figures .total td").all_inner_texts()]
    assert tuple(int(cells[index]) for index in (1, 2, 3, 4, 5, 7, 8, 9, 11)) == MARCH["total"]
    bars = page.locator(".chart").first.locator("rect title").all_text_contents()
    assert (bars[0], bars[-1], sum(int(bar.split(": ")[1]) for bar in bars)) == ("1 Mar: 1", "31 Mar: 1", 13)
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) == 1

    # A figure leads to its patients, and the exports take the form as it stands, with no Search first.
    page.locator(".tile", has_text="referred").get_by_role("link").first.click()
    expect(page.locator("#visits tbody tr")).to_have_count(8)
    page.locator("[name=device]").select_option("old")
    page.get_by_label("From", exact=True).fill("2026-03-18")
    assert [row["reason"] for row in csv.DictReader(io.StringIO(download(page, "CSV")))] == ["review_overdue"]
    assert len(json.loads(download(page, "FHIR"))["entry"]) == 1

    page.get_by_role("link", name="Results").click()
    shown = page.locator("#visits tr", has_text="H-3").locator("code").inner_text()
    page.get_by_label("Patient, visit or number").fill(shown)
    page.keyboard.press("Enter")
    expect(page.locator("#visits tbody tr")).to_have_count(1)
    page.set_viewport_size({"width": 360, "height": 740})
    visit = page.locator("#visits a").first.get_attribute("href")
    for path in (visit, "/programme", "/programme/hill", "/report", "/results", "/results?show=photographs", "/log"):
        assert page.goto(hub.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    hub.command("erase", shown)
    assert table(hub.command("report", "--month", "2026-03").stdout)["hill"][:3] == (9, 5, 1)


def test_the_overview_refreshes_itself_and_a_retained_status_is_no_contact(hub, page):
    (status,) = Clinic("hill").status(software="0.2.0").take()
    hub.lines["hill"].publish(topic("hill", "status"), status.model_dump_json(), retain=True)
    until(lambda: hub.count("streams") == 2)
    page.clock.install()
    log_in(page, hub, "/programme")
    row = page.locator("#clinics tr", has_text="hill")
    expect(row).to_contain_text(re.compile(r"Online.*0\.2\.0", re.DOTALL))

    hub.stop()
    page.clock.fast_forward(30_000)
    expect(page.get_by_role("alert")).to_contain_text("The hub is not answering")
    with hub.database.write() as connection:
        connection.exec_driver_sql("UPDATE appliances SET last_seen = last_seen - 9 * 86400 - 60 WHERE name = 'hill'")
    receipts = len(hub.lines["hill"].of("receipt"))
    hub.start()
    hub.lines["hill"].wait_for("receipt", receipts + 1)  # it has read the retained status
    page.get_by_role("link", name="Log", exact=True).focus()
    page.clock.fast_forward(30_000)
    expect(page.locator("#silent")).to_contain_text("hill Last heard from 9 days ago")
    expect(row).to_contain_text("Silent 9 days")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_with_the_embedded_broker_a_status_is_contact_although_it_is_to_be_retained(rig):
    hub = Hub(rig).start()
    line = Subscriber(rig, hub.mqtt_port, "clinic-a", hub.enrol("clinic-a"))
    status = Clinic().status().take()[0].model_dump_json()
    until(
        lambda: (
            line.publish(topic("clinic-a", "status"), status, retain=True)
            or hub.count("appliances WHERE last_seen > 0")
        )
    )


def test_with_no_setting_months_follow_the_machines_time_zone(rig):
    hub = Hub(rig)
    hub.enrol("clinic-a")
    deliver(hub.database, Clinic().screen("one", when=at(1, 0, 0)).take())
    command = ("fundusbox-hub", "report", "--month", "2026-03", "--config", hub.config)
    screened = [table(run(*command, env={"TZ": zone}).stdout)["total"][0] for zone in (ZONE.key, "UTC")]
    assert screened == [1, 0]
