import json
import os
import sqlite3
import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from appliance.cases.clinic import Clinic
from appliance.common.errors import UserError
from appliance.common.times import DAY
from appliance.store import captures, erasure, outbox, patients, spool
from appliance.store.clock import SteadyClock
from appliance.store.database import Store
from tests.support.desk import Desk
from tests.support.records import IMAGE, an_id, config, review, upload_order, verdict

PATIENT = an_id("patient")


def open_cases(tmp_path, **settings):
    own = config(tmp_path, **settings)
    return Clinic(Store(own.state_dir), own)


def record(cases, number, reason="no_dr", **fields):
    made, now = (
        verdict(number, reason, why="disputed" if reason == "disputed" else None, **fields),
        cases.store.clock.now(),
    )
    visit = cases.files.visit_for(made.id, PATIENT, made.captured_at, now, vouched=False)
    capture = captures.Capture(made, f"{number}.jpg", now, made.eye, False, PATIENT, visit)
    cases.files.record(capture, IMAGE if made.sent else None)
    return capture


def wait(cases, seconds):
    cases.store.clock = SteadyClock(cases.store.clock.now() + seconds, time.time())
    cases.results.pass_time()


def messages(cases, kind=None):
    return [
        json.loads(one.payload) for one in outbox.unsent(cases.store, "clinic-a", [], 999) if kind in (None, one.kind)
    ]


def test_commits_are_fully_synced_and_an_image_is_on_disk_before_its_row(tmp_path, monkeypatch):
    cases, synced = open_cases(tmp_path), []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(cases.store.value("SELECT count(*) FROM kept")))
    record(cases, 1, "disputed")
    assert (cases.store.value("PRAGMA synchronous"), cases.store.value("PRAGMA journal_mode")) == (2, "wal")
    assert synced == [0, 0]  # the file, then its folder


def test_a_failed_commit_leaves_no_verdict_no_message_and_after_a_restart_no_image(tmp_path, monkeypatch):
    cases = open_cases(tmp_path)
    monkeypatch.setattr(outbox, "enqueue", lambda *_: cases.store.run("INSERT INTO nowhere VALUES (1)"))
    with pytest.raises(sqlite3.OperationalError):
        record(cases, 1, "disputed")
    spool.sweep_orphans(cases.store)
    assert (captures.get(cases.store, an_id(1)), messages(cases), list(cases.store.spool.iterdir())) == (None, [], [])


def test_a_newer_format_is_refused(tmp_path):
    Store(tmp_path).run("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="newer"):
        Store(tmp_path)


def test_a_wiped_disk_shares_no_stream_or_id_with_its_past(tmp_path):
    before, after = Store(tmp_path / "a"), Store(tmp_path / "b")
    assert before.get("stream") != after.get("stream")
    assert before.pseudonym("capture", "x") != after.pseudonym("capture", "x")


def test_a_gap_over_four_hours_starts_a_new_visit(tmp_path):
    cases, noon = open_cases(tmp_path), datetime(2026, 6, 1, 12, tzinfo=UTC)
    visits = [
        record(cases, number, captured_at=noon + timedelta(hours=hours)).visit
        for number, hours in enumerate([0, 3.9, 7.8, 12])
    ]
    assert visits[0] == visits[1] == visits[2] != visits[3]


@pytest.mark.parametrize(("priority", "days"), [("normal", 14), ("urgent", 2)])
def test_an_unanswered_review_becomes_a_referral_and_a_late_grade_still_counts(tmp_path, priority, days):
    cases = open_cases(tmp_path, hub=True)
    record(cases, 1, "disputed", priority=priority)
    record(cases, 2, eye="right")
    wait(cases, (days - 0.1) * DAY)
    assert messages(cases, "visit")[-1]["outcome"] == "review"
    wait(cases, 0.2 * DAY)
    assert messages(cases, "visit")[-1]["reason"] == "review_overdue"
    cases.results.add_review(review(1, grade=0))
    assert messages(cases, "visit")[-1]["outcome"] == "routine"
    assert [message["seq"] for message in messages(cases)] == list(range(1, 7))


def test_a_quiet_visit_with_one_eye_ends_in_a_next_step(tmp_path):
    cases = open_cases(tmp_path)
    record(cases, 1)
    wait(cases, 4.1 * 3600)
    assert [(visit["revision"], visit["reason"]) for visit in messages(cases, "visit")] == [
        (1, "photograph"),
        (2, "one_eye"),
    ]


def test_an_older_grade_that_arrives_late_does_not_undo_a_correction(tmp_path):
    cases, first, correction = open_cases(tmp_path), review(1, grade=0), review(1, grade=3)
    for one in (correction, first):
        cases.results.add_review(one)
    assert captures.review(cases.store, an_id(1)).grade == 3


def test_retention_never_deletes_an_unsent_or_ungraded_case(tmp_path):
    cases = open_cases(tmp_path, hub=True, storage={"budget_mb": 0.001})
    for number in (1, 2, 3):
        record(cases, number, "disputed")
    outbox.mark_sent(cases.store, range(99))
    for number in (2, 3):
        spool.set_uploaded(cases.store, an_id(number), True)
    cases.results.add_review(review(3))
    wait(cases, 1000 * DAY)
    assert not spool.apply_retention(cases.store, cases.config, short_of=1e12)
    assert {path.stem for path in cases.store.spool.iterdir()} == {an_id(1), an_id(2)}


def test_with_no_hub_the_spool_follows_ordinary_retention(tmp_path):
    cases = open_cases(tmp_path, storage={"budget_mb": 0.001})
    record(cases, 1, "disputed")
    outbox.mark_sent(cases.store, range(99))
    for days, left in ((89, 1), (2, 0)):
        wait(cases, days * DAY)
        spool.apply_retention(cases.store, cases.config)
        assert len(list(cases.store.spool.iterdir())) == left


def test_urgent_images_go_first(tmp_path):
    cases = open_cases(tmp_path, hub=True)
    for number, priority in enumerate(["normal", "urgent", "normal"]):
        record(cases, number, "disputed", priority=priority)
    outbox.mark_sent(cases.store, range(99))
    assert upload_order(cases.store) == [an_id(1), an_id(0), an_id(2)]


def test_small_copies_follow_retention_even_while_nothing_can_be_sent(tmp_path):
    desk = Desk(tmp_path, hub=True)
    desk.shoot("7_left.jpg", "disputed")
    for days, left in ((89, 1), (2, 0)):
        desk.wait(days * DAY)
        spool.apply_retention(desk.store, desk.config)
        assert (len(list(desk.store.pictures.iterdir())), len(list(desk.store.spool.iterdir()))) == (left, 1)


def test_erasing_leaves_tombstones_and_no_trace_on_disk(tmp_path):
    desk = Desk(tmp_path, hub={"audit_share": 0}, identifiers=True, share_age_and_acuity=True)
    tags = {
        "PatientID": "Planted7",
        "PatientName": "Planted^Name",
        "IssuerOfPatientID": "Planted",
        "AccessionNumber": "Planted",
    }
    own = [desk.shoot("Planted.dcm", "disputed", looks="left", **tags), desk.shoot("Planted7_right.jpg")]
    own.append(desk.shoot("Planted2.dcm", **tags | {"PatientName": "Planted^Other"}))  # waits, with a question
    own.append(desk.shoot("Planted7_left_2.jpg"))
    desk.clinic.files.take_out(own[-1].id, "other", "Planted remark")
    misfiled = desk.shoot("Planted7_left_3.jpg")
    desk.clinic.files.move(misfiled.id, desk.patient(8), None, "wrong_patient", "not Planted")
    patient = desk.patient("Planted7")
    patient.telephone = "Planted phone"
    desk.clinic.follow_up.save_details(patient, desk.record("Planted7").id, ("Planted acuity", None))
    desk.grade(own[0], 2, note="Planted note")
    desk.clinic.follow_up.step(desk.record("Planted7").id, "refer+news", "booked", date(2030, 1, 1), "Planted place")
    count = len(desk.messages())

    assert erasure.erase(desk.store, patient.id) == len(own)
    assert [message["seq"] for message in desk.messages()] == list(range(1, count + 2))
    assert [message["id"] for message in desk.messages("verdict")] == desk.visit(8).verdicts == [misfiled.id]
    assert all(captures.is_known(desk.store, one.id) for one in own)
    files = {path.name: path.read_bytes().lower() for path in desk.store.folder.rglob("*") if path.is_file()}
    assert not any(trace in content for content in files.values() for trace in (b"planted", patient.id.encode()))
    assert [name for name in files if name.endswith(".jpg")] == [f"{misfiled.id}.jpg"]


def test_erasing_also_removes_what_a_mistyped_number_held(tmp_path):
    desk = Desk(tmp_path, hub=True, share_age_and_acuity=True)
    desk.both(71)
    desk.clinic.follow_up.save_details(wrong := desk.patient(71), None, ("Planted", None))
    desk.clinic.files.renumber(wrong, desk.patient(17))
    assert erasure.erase(desk.store, desk.patient(17).id) == 2
    stored = b"".join(path.read_bytes() for path in desk.store.folder.glob("fundusbox.db*"))
    assert (b"Planted" in stored, wrong.id.encode() in stored) == (False, False)


def test_a_patient_with_no_photograph_can_be_erased(tmp_path):
    store = Store(tmp_path)
    patients.save(store, patient := patients.by_number(store, "7"))
    assert [erasure.erase(store, patient.id) for _ in range(2)] == [0, None]


def test_a_search_ignores_case_accents_order_and_wildcards(tmp_path):
    store = Store(tmp_path)
    for number, name in (("170", "José Núñez"), ("7", "آمنة علي"), ("A-17", "सीता राव")):
        patients.save(store, replace(patients.by_number(store, number), name=name))
    found = {
        text: [one.number for one in patients.find(store, text, 9)]
        for text in ("nunez JOSE", "امنة", "सीता", "a-17", "%")
    }
    assert list(found.values()) == [["170"], ["7"], ["A-17"], ["A-17"], []]
    assert patients.find(store, "7", 9)[0].number == "7"
