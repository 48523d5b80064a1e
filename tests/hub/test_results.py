"""Visits' final results, as the manager finds and exports them."""

import csv
import io
import random
import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sqlalchemy import select

from appliance.common.errors import UserError
from hub import erasure, tables
from hub.doctor.grading import save_grade
from hub.programme import report, search, spreadsheets
from hub.programme.periods import Period, local
from tests.support.clinics import Clinic, deliver
from tests.support.records import at_hub, column


def exported(manager, **filters):
    content = manager.get("/results.csv", params=filters).raise_for_status().content
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def listed(manager, **filters):
    return re.findall(r'href="/results/[\w-]+/(\w+)"', manager.get("/results", params=filters).raise_for_status().text)


def figures(database):
    today = datetime.now(UTC).date()
    return report.report(database, Period(today - timedelta(40), today + timedelta(1), UTC)).total


def test_refer_finds_everyone_who_is_referred_whoever_said_so(database, manager, clinic):
    clinic.screen("healthy").screen("waits", "disputed").screen("model", "referable_dr", urgent=True)
    clinic.screen("audited", why="audit").screen("disputed", "disputed").screen("glaucoma", "disputed")
    clinic.screen("one eye").revise("one eye", outcome="refer", reason="one_eye", right="missing")
    clinic.screen("deadline", "disputed").revise("deadline", outcome="refer", reason="review_overdue", left="refer")
    at_hub(database, *clinic.take())
    # The clinic is offline, and hears of none of these.
    save_grade(database, clinic.id("audited", "left"), "doctor", grade=2)
    save_grade(database, clinic.id("disputed", "left"), "doctor", grade=4)
    save_grade(database, clinic.id("glaucoma", "left"), "doctor", grade=0, findings=["glaucoma_suspect"])

    expected = {
        "model": ("disease", "1", "2"),
        "audited": ("doctor", "0", "2"),
        "disputed": ("doctor", "1", "4"),
        "glaucoma": ("other_finding", "0", "0"),
        "one eye": ("one_eye", "0", "0"),
        "deadline": ("review_overdue", "0", ""),
    }
    expected = {clinic.id(name, "visit"): row for name, row in expected.items()}
    rows = exported(manager, outcome="refer")
    assert {row["id"]: (row["reason"], row["urgent"], row["left_grade"]) for row in rows} == expected
    reports = [entry["resource"] for entry in manager.get("/results.fhir.json?outcome=refer").json()["entry"]]
    assert set(listed(manager, outcome="refer")) == {one["id"] for one in reports} == expected.keys()
    assert sum("urgent" in one["conclusion"] for one in reports) == 2
    table = manager.get("/results?outcome=refer").text.split("<table")[1]
    assert (table.count("Urgent"), table.count("Routine"), table.count("suspected glaucoma")) == (2, 0, 1)
    assert {row["result"] for row in exported(manager, show="photographs", id=clinic.id("audited", "left"))} == {
        "refer"
    }


def test_a_doctors_answer_ends_the_wait_but_only_the_clinic_clears_a_patient(database, clinic):
    at_hub(database, *clinic.screen("one", "disputed", when=datetime.now(UTC) - timedelta(hours=5)).take())
    assert (figures(database).waiting, round(figures(database).longest_wait / 3600)) == (1, 5)
    for level, referred in ((3, 1), (0, 0)):  # a slip, and its correction
        save_grade(database, clinic.id("one", "left"), "doctor", grade=level)
        now = figures(database)
        assert (now.waiting, now.referred, now.urgent, now.routine) == (0, referred, referred, 0)
    at_hub(database, *clinic.revise("one", outcome="routine", reason="both_eyes_clear", left="routine").take())
    assert (figures(database).routine, round(figures(database).turnaround / 3600)) == (1, 5)


@pytest.mark.parametrize("how", ["status", "verdict"])
def test_a_mild_grade_refers_where_the_clinic_refers_any_disease(database, clinic, how):
    clinic.status(refer_at="any") if how == "status" else clinic.photograph("other", reason="any_dr", visit=False)
    at_hub(database, *clinic.screen("one", why="audit").take())
    save_grade(database, clinic.id("one", "left"), "doctor", grade=1)
    assert (figures(database).referred, column(database, "SELECT agreed FROM audits")) == (1, [False])


def test_twins_count_once_and_photographs_with_no_visit_apart(database, manager, clinic):
    clinic.screen("one").photograph("one", id=clinic.id("twin"), twin_of=clinic.id("one", "left"))
    clinic.photograph("nobody", reason="referable_dr", visit=False)
    clinic.photograph("nobody's twin", visit=False, twin_of=clinic.id("nobody", "left"))
    clinic.photograph("jpeg", visit=False)  # its DICOM twin names the patient
    clinic.photograph("one", id=clinic.id("dicom"), twin_of=clinic.id("jpeg", "left"))
    clinic.photograph("half", reason="blurred", visit=False)
    clinic.photograph("whole", visit=False, replaces=clinic.id("half", "left"))
    clinic.photograph("old", visit=False, archive=True)
    clinic.photograph("report", reason="not_fundus", visit=False)
    at_hub(database, *clinic.take())
    found = figures(database)
    assert (found.screened, found.no_patient, found.no_patient_referred, found.archive) == (1, 2, 1, 1)
    assert [len(exported(manager, show=show)) for show in ("visits", "no_patient", "archive", "photographs")] == [
        1,
        2,
        1,
        11,
    ]
    assert [row["id"] for row in exported(manager, outcome="rejected")] == [clinic.id("report", "left")]


def test_any_order_of_arrival_gives_the_same_results(database):
    def story(clinic):
        clinic.screen("one", "referable_dr", number="1").screen("two").screen("three", "disputed")
        misfiled = clinic.id("one", "left")
        clinic.file(misfiled, "three").file(misfiled, "two", "right", revision=2).send_image(misfiled)
        clinic.file(clinic.id("one", "right"), None, withdrawn=True)
        clinic.revise("one", outcome="withdrawn", reason="withdrawn", left="missing", right="missing", photographs=0)
        return clinic.revise("two", outcome="refer", reason="disease", right="refer", photographs=3).take()

    for seed in range(6):
        clinic, rng = Clinic(), random.Random(seed)
        messages = story(clinic) * 2
        rng.shuffle(messages)
        while messages:
            size = rng.randint(1, 5)
            receipts, messages = deliver(database, messages[:size]), messages[size:]
        rows = database.all(select(tables.results).order_by("outcome"))
        assert [(row.outcome, row.right_grade, row.patient_number) for row in rows] == [
            ("refer", 2, None),
            ("review", 0, None),
            ("withdrawn", None, None),
        ]
        assert (receipts, figures(database).screened, figures(database).no_patient) == ({"clinic-a": 15}, 2, 0)
        assert column(database, "SELECT visit FROM cases WHERE why = 'fellow'") == [clinic.id("two", "visit")]
        for table in (tables.verdicts, tables.visits, tables.amendments, tables.streams):
            database.run(table.delete())


def test_the_short_ids_and_the_clinics_numbers_find_the_patient(database, manager, clinic):
    clinic.screen("one", "disputed", number="mrn-1").screen("two", number="=2").photograph("nobody", visit=False)
    at_hub(database, *clinic.take())
    ids = [clinic.id("one"), clinic.id("one", "visit"), clinic.id("one", "left")]
    for typed in (*ids, *(f" {one[:8].upper()} " for one in ids), "MRN-1", "ACC-mrn-1"):
        assert listed(manager, id=typed) == [clinic.id("one", "visit")]
    assert 'id="photographs"' in manager.get("/results", params={"id": clinic.id("nobody", "left")[:8]}).text
    assert listed(manager, id="' OR 1=1 --") == listed(manager, device="%") == []
    for show in ("visits", "photographs"):
        assert {(row["patient_number"], row["accession"]) for row in exported(manager, id="=2", show=show)} == {
            ("'=2", "ACC-=2")
        }
    assert "mrn-1" in manager.get(f"/results/clinic-a/{ids[1]}").text
    assert (
        erasure.erase_patient(database, ids[0][:8])
        == erasure.erase_patient(database, clinic.id("two", "left")[:8])
        == 2
    )
    assert listed(manager) == []


def test_erase_refuses_an_id_that_fits_two_patients(database, clinic):
    for tail in "01":
        clinic.photograph(tail, patient="abcdef01" + 24 * tail)
    at_hub(database, *clinic.take())
    for typed, problem in (("abcdef01", "fits 2 patients"), ("abc", "first 8"), ("00000000", "no patient")):
        with pytest.raises(UserError, match=problem):
            erasure.erase_patient(database, typed)
    assert erasure.erase_patient(database, "abcdef011") == 1


def test_pages_and_exports_hold_every_match_once(database, manager, clinic, monkeypatch):
    monkeypatch.setattr(search, "_EXPORTED_AT_ONCE", 7)
    moment = datetime.now(UTC)
    for number in range(60):
        clinic.screen(number, "disputed" if number == 0 else "no_dr", when=moment - timedelta(seconds=number // 4))
    at_hub(database, *clinic.take())
    save_grade(database, clinic.id(0, "left"), "doctor", grade=None, note="=cmd(1,\n2)")
    older = re.search(r'before=([\w.]+)"', manager.get("/results?device=clinic-a&since=&outcome=").text)[1]
    assert (
        len({*listed(manager), *listed(manager, before=older)}) == len({row["id"] for row in exported(manager)}) == 60
    )
    photographs = exported(manager, show="photographs")
    assert all(None not in (*row, *row.values()) for row in (*photographs, *exported(manager)))  # no ragged row
    assert {(row["referable_score"], row["archive"], row["twin_of"]) for row in photographs} == {("0.1", "0", "")}
    assert len(photographs) == len({row["id"] for row in photographs}) == 120
    assert [(row["doctor_grade"], row["doctor_note"]) for row in photographs if row["doctor"]] == [
        ("ungradable", "'=cmd(1,\n2)")
    ]
    assert [row["doctor_note"] for row in exported(manager) if row["doctor"]] == ["'=cmd(1,\n2)"]


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("/results?since=yesterday", "since: "),
        ("/results.csv?outcome=fine", "choose one of"),
        ("/report?since=2026-03-02&until=2026-03-01", "later than the last"),
        ("/report?until=9999-12-31", "until: "),
    ],
)
def test_a_bad_filter_is_named(manager, path, problem):
    answer = manager.get(path)
    assert (answer.status_code, problem in answer.text) == (422, True)


def test_the_report_page_tells_people_from_visits(database, manager, clinic):
    deliver(database, clinic.screen("first").screen("again", patient="first").take())
    today = datetime.now(UTC).date()
    page = manager.get("/report", params={"since": today - timedelta(2), "until": today + timedelta(1)}).text
    assert re.search(r">1</b>\s*<span>people screened<.*>2</a>\s*<span>screening visits<", page, re.S)


def test_a_camera_with_a_wrong_clock_counts_on_the_day_of_arrival(database, clinic):
    clinic.screen("past", when=datetime(1970, 1, 2, tzinfo=UTC)).screen("future", when=datetime(2099, 1, 1, tzinfo=UTC))
    at_hub(database, *clinic.take())
    assert figures(database).screened == 2


@given(st.floats(0, 4e9), st.sampled_from([None, "UTC", "Asia/Kathmandu", "Australia/Lord_Howe", "Africa/Monrovia"]))
@example(1e6, "Africa/Monrovia")
def test_exported_times_are_the_zones_own(moment, name):
    zone = name and ZoneInfo(name)
    assert spreadsheets._iso(moment, zone) == local(int(moment), zone).isoformat()


def test_a_periods_steps_cover_it_exactly_across_a_change_of_clocks():
    zone = ZoneInfo("Europe/Madrid")
    for first, last, count in (
        ("2026-03-01", "2026-03-31", 31),
        ("2026-01-15", "2026-11-02", 11),
        ("2020-06-01", "2027-01-01", 8),
    ):
        period = Period(date.fromisoformat(first), date.fromisoformat(last), zone)
        parts = period.parts()
        assert [period.start, *(part.end for part in parts)] == [*(part.start for part in parts), period.end]
        assert len(parts) == count
    march = Period.month("2026-03", zone)
    assert (march.end - march.start, str(march)) == (31 * 86400 - 3600, "March 2026")
