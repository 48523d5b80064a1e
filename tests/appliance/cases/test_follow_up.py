"""The to-do list, referrals and recalls."""

from datetime import date, timedelta

import pytest

from appliance.cases.follow_up import Outdated, edition
from appliance.cases.referrals import next_screening
from appliance.cases.visits import Shot, Summary
from appliance.common.times import DAY
from appliance.config import FollowUp
from appliance.store import visits
from tests.support.desk import Desk
from tests.support.records import verdict


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, hub={"audit_share": 0})


def days_until(desk, day):
    return (day - desk.store.clock.today()).days


def test_everyone_is_on_the_list_until_told_however_long_it_takes(desk):
    desk.both(1)
    desk.both(2, "referable_dr")
    desk.both(3, "referable_dr", urgent=True)
    desk.wait(400 * DAY)
    assert desk.to_do() == [("3", "tell"), ("2", "tell"), ("1", "tell")]
    for number in (1, 2):
        desk.tell(number)
    assert desk.to_do() == [("3", "tell"), ("2", "book")]
    assert [one["told"] for one in desk.messages("visit")[-2:]] == [True, True]


@pytest.mark.parametrize(
    ("reason", "grade", "outcome"),
    [("no_dr", 2, "refer"), ("referable_dr", 0, "routine"), ("disputed", 0, "routine"), ("referable_dr", 4, "refer")],
)
def test_a_result_that_changes_either_way_returns_to_the_list(desk, reason, grade, outcome):
    right = desk.both(7, reason)
    desk.tell(7)
    seen = edition(desk.record(7))
    desk.grade(right, grade)
    assert (desk.visit(7).outcome, desk.visit(7).told, desk.to_do()) == (outcome, False, [("7", "changed")])
    with pytest.raises(Outdated):
        desk.clinic.follow_up.tell(desk.record(7).id, seen)


def test_a_referral_runs_from_told_to_attended_and_shows_when_overdue(desk, monkeypatch):
    desk.both(7, "referable_dr")
    assert (desk.visit(7).referral.state, days_until(desk, desk.visit(7).referral.due)) == ("not_told", 90)
    desk.tell(7)
    desk.step(7, "booked", desk.store.clock.today() + timedelta(10))
    assert (desk.to_do(), desk.record(7).task) == ([], "attend")
    desk.wait(11.1 * DAY, monkeypatch)
    assert desk.to_do() == [("7", "missed")]
    desk.wait(81 * DAY, monkeypatch)
    assert desk.to_do() == [("7", "overdue")]
    desk.step(7, "attended")
    assert (desk.to_do(), desk.visit(7).next_screening) == ([], None)
    states = [one["referral"]["state"] for one in desk.messages("visit") if one["referral"]]
    assert states == ["not_told", "told", "booked", "attended"]
    with pytest.raises(Outdated):
        desk.step(7, "declined")


@pytest.mark.parametrize("end", ["declined", "lost"])
def test_an_ended_referral_is_recalled_and_opens_again_if_it_turns_urgent(desk, end):
    right = desk.both(7, "referable_dr")
    with pytest.raises(Outdated):
        desk.clinic.follow_up.give_up(desk.record(7).id, "refer")
    desk.step(7, end)
    assert (desk.to_do(), desk.record(7).task) == ([], "recall")
    desk.grade(right, 4)
    referral = desk.visit(7).referral
    assert (referral.state, days_until(desk, referral.due), len(desk.to_do())) == ("not_told", 28, 1)


def test_a_routine_patient_is_due_until_they_come_again(desk, monkeypatch):
    desk.both(7)
    desk.tell(7)
    assert days_until(desk, desk.visit(7).next_screening) in (365, 366)
    desk.wait(370 * DAY, monkeypatch)
    assert visits.count_with_task(desk.store, "recall", desk.store.clock.today()) == 1
    desk.both(7)
    assert visits.count_with_task(desk.store, "recall", desk.store.clock.today()) == 0


def test_mild_disease_is_recalled_sooner_and_a_month_may_be_short():
    shots = [Shot(verdict(reason="mild_dr", grade=1), "left"), Shot(verdict(), "right")]
    assert next_screening(Summary(shots, True), None, date(2027, 8, 31), FollowUp()) == date(2028, 2, 29)


@pytest.mark.parametrize(
    ("said", "outcome", "reason", "task", "days"),
    [
        ({"findings": ["glaucoma_suspect"]}, "refer", "other_finding", "changed", 90),
        ({"findings": ["cataract"], "urgent": True}, "refer", "other_finding", "changed", 28),
        ({"findings": ["detachment"]}, "refer", "other_finding", "changed", 1),
        ({"retake": True}, "incomplete", "doctor_retake", "changed", None),
        ({"note": "Check the pressure"}, "routine", "both_eyes_clear", "news", None),
        ({"recall_months": 3}, "routine", "both_eyes_clear", "news", None),
    ],
)
def test_all_that_a_doctor_says_reaches_the_list(desk, said, outcome, reason, task, days):
    right = desk.both(7)
    desk.tell(7)
    desk.grade(right, 0, **said)
    visit = desk.visit(7)
    assert (visit.outcome, visit.reason, visit.findings) == (outcome, reason, said.get("findings", []))
    assert (desk.to_do(), visit.referral and days_until(desk, visit.referral.due)) == ([("7", task)], days)
    if "recall_months" in said:
        assert 89 <= days_until(desk, visit.next_screening) <= 92


@pytest.mark.parametrize("comes", [True, False])
def test_new_photographs_that_a_doctor_asked_for_are_awaited_until_the_deadline(desk, monkeypatch, comes):
    desk.grade(desk.both(7, "disputed"), None, retake=True)
    desk.tell(7)
    first = desk.record(7).id
    desk.wait(8 * DAY, monkeypatch)
    assert desk.to_do() == [("7", "retake")]
    if comes:
        new = desk.both(7)
        assert desk.visit(7).reason == "awaiting_doctor"
        assert (new.id, "requested") in [(one["verdict"], one["sent"]["why"]) for one in desk.messages("image")]
        desk.grade(new, 0)
        desk.tell(7)
    desk.wait(7 * DAY, monkeypatch)
    assert (visits.get(desk.store, first).result.reason, desk.to_do()) == (
        ("doctor_retake", []) if comes else ("ungradable", [("7", "changed")])
    )


def test_only_a_photograph_taken_after_the_doctor_asked_stands_in(desk):
    right = desk.both(7, "disputed")
    desk.shoot("7_right_2.jpg")
    desk.grade(right, None, retake=True)
    assert desk.visit(7).reason == "doctor_retake"
    desk.shoot("7_right_3.jpg", "blurred")
    assert desk.visit(7).reason == "doctor_retake"
    new = desk.shoot("7_right_4.jpg")
    assert desk.visit(7).reason == "awaiting_doctor"
    desk.grade(new, 0)
    assert desk.visit(7).outcome == "routine"


def test_a_new_photograph_that_the_doctor_never_grades_becomes_a_referral(desk):
    desk.grade(desk.both(7, "disputed"), None, retake=True)
    desk.shoot("7_right_2.jpg")
    desk.wait(15 * DAY)
    assert desk.visit(7).reason == "review_overdue"


def test_a_note_on_a_photograph_with_no_patient_reaches_the_list(desk):
    alone = desk.shoot("IMG.jpg")
    desk.clinic.follow_up.tell_loose(alone.id, "routine")
    desk.grade(alone, 0, note="Large cup")
    assert desk.waiting() == ["IMG.jpg"]


@pytest.mark.parametrize(("reason", "left"), [("blurred", []), ("referable_dr", [("7", "tell")])])
def test_a_new_visit_ends_a_referral_for_poor_photographs_but_never_one_for_disease(desk, monkeypatch, reason, left):
    desk.both(7, reason)
    desk.wait(8 * DAY, monkeypatch)
    assert desk.to_do() == [("7", "tell")]
    desk.both(7)
    desk.tell(7)
    assert desk.to_do() == left


def test_a_note_follows_its_photograph_to_a_patient_who_was_already_told(desk):
    desk.both(7)
    desk.tell(7)
    desk.grade(stray := desk.shoot("IMG.jpg", looks="left"), 0, note="Large cup")
    desk.clinic.files.move(stray.id, desk.patient(7), None, "assigned")
    assert desk.to_do() == [("7", "news")]


def test_a_referral_that_is_urgent_no_longer_gets_the_ordinary_time(desk):
    left, right = desk.shoot("7_left.jpg", "disputed", urgent=True), desk.shoot("7_right.jpg")
    desk.grade(right, 0, findings=["glaucoma_suspect"])  # one save arrives as a review for each eye
    desk.grade(left, 0)
    assert (desk.visit(7).referral.due - desk.store.clock.today()).days == desk.config.follow_up.referral_days


def test_a_patient_who_lacks_an_eye_is_on_the_list_at_once(desk):
    desk.shoot("1_left.jpg")
    assert desk.to_do() == [("1", "finish")]
    desk.shoot("1_right.jpg")
    assert desk.to_do() == [("1", "tell")]
