"""Whose photograph it is: by the file, the chair or the operator's correction."""

import os
import random
import shutil
import time

import pytest

from appliance.cases.intake import Unfinished
from appliance.common.times import DAY
from appliance.protocol.vocabulary import Eye
from appliance.store import captures, patients, visits
from tests.support.desk import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, hub={"audit_share": 0})


def test_photographs_that_name_nobody_join_the_patient_in_the_chair(desk):
    desk.seat("A7")
    shots = [("left", "blurred"), ("left", "no_dr"), ("right", "no_dr")]
    verdicts = [desk.shoot(f"IMG{n}.jpg", reason, looks=eye) for n, (eye, reason) in enumerate(shots)]
    assert {verdict.visit for verdict in verdicts} == {desk.visit("a7").id}
    assert (desk.visit("A7").outcome, desk.waiting()) == ("routine", [])


@pytest.mark.parametrize(
    ("before", "after"),
    [(["left", "right"], ["left", "right"]), (["left"], ["left", "right"]), (["left", "right"], ["unknown"])],
)
def test_a_forgotten_change_of_patient_merges_nobody(desk, before, after):
    desk.seat(7)
    for eye in before:
        desk.shoot(f"a{eye}x.jpg", looks=eye)
    then = desk.visit(7)
    strays = [desk.shoot(f"b{eye}x.jpg", "referable_dr", looks=eye) for eye in after]
    assert (desk.visit(7), len(desk.waiting())) == (then, len(after))
    assert {desk.capture(stray).question for stray in strays} == {"same_patient"}


def test_the_photograph_that_a_doctor_asked_for_joins_without_a_question(desk):
    desk.seat(7)
    desk.shoot("a.jpg", looks="left")
    desk.grade(desk.shoot("b.jpg", "disputed", looks="right"), None, retake=True)
    desk.shoot("c.jpg", looks="right")
    assert (desk.visit(7).outcome, desk.waiting()) == ("review", [])


def test_two_views_of_each_eye_are_one_patient(desk):
    desk.seat(7)
    for n, (eye, disc) in enumerate([("left", False), ("left", True), ("right", False), ("right", True)]):
        desk.shoot(f"IMG{n}.jpg", looks=eye, disc=disc)
    assert (desk.visit(7).photographs, desk.waiting()) == (4, [])


def test_the_chair_takes_nothing_from_before_it_after_a_long_pause_or_after_a_restart(desk):
    early = desk.write("early.jpg", looks="left")
    desk.seat(7)
    desk.screen(early)
    desk.clinic.chair.seat.active -= 601
    desk.shoot("late.jpg", looks="left")
    desk.seat(7)
    desk.restart()
    desk.shoot("restarted.jpg", looks="left")
    assert desk.waiting() == ["early.jpg", "late.jpg", "restarted.jpg"]


def test_when_two_patients_files_come_at_once_the_chair_keeps_none(desk):
    desk.seat(7)
    batch = [desk.write(f"IMG{n}.jpg", looks=eye) for n, eye in enumerate(["left", "right"] * 2)]
    for sighting in reversed(batch):
        desk.screen(sighting)
    assert (len(desk.waiting()), desk.visit(7).outcome, desk.to_do()) == (4, "withdrawn", [])


def test_the_file_beats_the_chair_and_the_operator_is_asked(desk):
    desk.seat(7)
    named = desk.capture(desk.shoot("8_left.jpg"))
    assert (named.patient, named.question) == (desk.patient(8).id, "not_in_chair")
    assert desk.shoot("next.jpg", looks="right").patient is None


def test_a_photograph_with_no_patient_keeps_its_deadline_and_waits_until_a_person_acts(desk):
    verdict = desk.shoot("IMG.jpg", "disputed", looks="left", urgent=True)
    desk.clinic.follow_up.tell_loose(verdict.id, "review")
    assert desk.waiting() == []
    desk.wait(2.1 * DAY)
    assert (desk.waiting(), desk.clinic.results.loose_headline(desk.capture(verdict))) == (["IMG.jpg"], "urgent")
    desk.wait(400 * DAY)
    desk.clinic.files.move(verdict.id, desk.patient(7), None, "assigned")
    assert (desk.waiting(), desk.visit(7).reason, desk.to_do()) == ([], "review_overdue", [("7", "tell")])


def test_renaming_to_another_patient_takes_the_photographs_there(desk):
    first = [desk.shoot(f"7_{eye}.jpg", looks=eye) for eye in ("left", "right")]
    desk.tell(7)
    assert [desk.rename(f"7_{eye}.jpg", f"8_{eye}.jpg") for eye in ("left", "right")] == [None, None]
    assert (desk.visit(7).outcome, desk.visit(8).outcome) == ("withdrawn", "routine")
    assert sorted(desk.to_do()) == [("7", "changed"), ("8", "tell")]
    filings = [(one["verdict"], one["visit"]) for one in desk.messages("filing")]
    assert filings == [(verdict.id, desk.visit(8).id) for verdict in first]
    for eye in ("left", "right"):
        desk.rename(f"8_{eye}.jpg", f"7_{eye}.jpg")
    assert (desk.visit(7).outcome, desk.visit(8).outcome, captures.count(desk.store)) == ("routine", "withdrawn", 2)


def test_a_copy_of_a_renamed_file_is_no_second_case(desk):
    desk.shoot("7_left.jpg", "disputed")
    desk.rename("7_left.jpg", "8_left.jpg")
    (desk.camera / "8_left - Copy.jpg").write_bytes((desk.camera / "8_left.jpg").read_bytes())
    assert (desk.screen(desk.sight("8_left - Copy.jpg")), captures.count(desk.store)) == (None, 1)


def test_a_rename_corrects_the_eye_even_when_two_files_swap(desk):
    desk.shoot("7_left.jpg", looks="right")
    desk.shoot("7_right.jpg", looks="left")
    assert desk.visit(7).outcome == "incomplete"
    for old, new in (("7_left", "x"), ("7_right", "7_left"), ("x", "7_right")):
        (desk.camera / f"{old}.jpg").rename(desk.camera / f"{new}.jpg")
    assert [desk.screen(desk.sight(f"7_{eye}.jpg")) for eye in ("left", "right")] == [None, None]
    assert desk.visit(7).outcome == "routine"


def test_moving_a_file_into_a_folder_undoes_no_correction(desk):
    verdict = desk.shoot("7_left.jpg")
    desk.clinic.files.move(verdict.id, desk.patient(8), Eye.RIGHT, "wrong_patient")
    (desk.camera / "done").mkdir()
    desk.rename("7_left.jpg", "done/7_left.jpg")
    assert (desk.visit(7).outcome, desk.visit(8).right) == ("withdrawn", "routine")


@pytest.mark.parametrize("reason", ["no_dr", "disputed"])
def test_one_picture_under_two_ids_clears_neither_until_one_is_withdrawn(desk, reason):
    copies = []
    for number in "78":
        desk.shoot(f"{number}_right.jpg")
        copies.append(desk.shoot(f"{number}.dcm", reason, looks="left", number=1, PatientID=number))
    for copy in copies if reason == "disputed" else []:
        desk.grade(copy, 0)
    assert [desk.visit(number).left for number in "78"] == ["retake", "retake"]
    assert desk.capture(copies[1]).question == "shared"
    desk.clinic.files.take_out(copies[0].id, "wrong_patient")
    assert [desk.visit(number).outcome for number in "78"] == ["incomplete", "routine"]
    assert desk.capture(copies[1]).question is None


def test_windows_copies_stay_in_their_visit_and_make_no_second_case(desk):
    desk.both(415)
    desk.shoot("415_right (2).jpg", "referable_dr")
    desk.shoot("1_left.jpg", "disputed")
    shutil.copy(desk.camera / "1_left.jpg", desk.camera / "1_left - Copy.jpg")
    assert desk.screen(desk.sight("1_left - Copy.jpg")) is None
    assert (desk.visit(415).outcome, desk.visit(1).photographs) == ("refer", 1)


@pytest.mark.parametrize(
    ("tags", "same"),
    [
        ({"PatientName": "Rao^Bina"}, False),
        ({"PatientBirthDate": "19710203"}, False),
        ({"IssuerOfPatientID": "SOUTH"}, False),
        ({"PatientName": "ANA^RAO^K", "PatientBirthDate": ""}, True),
    ],
)
def test_one_id_with_another_name_birth_date_or_issuer_is_put_to_the_operator(desk, tags, same):
    first = {"PatientID": "7", "PatientName": "Rao^Ana", "PatientBirthDate": "19600101", "IssuerOfPatientID": "NORTH"}
    desk.shoot("a.dcm", looks="left", **first)
    second = desk.shoot("b.dcm", looks="right", **first | tags)
    assert (desk.visit(7).outcome, desk.waiting()) == (("routine", []) if same else ("incomplete", ["b.dcm"]))
    desk.clinic.files.move(second.id, desk.patient(7), None, "assigned")
    assert desk.shoot("c.dcm", looks="right", **first | tags).patient == desk.patient(7).id


def test_twins_are_filed_and_moved_together(desk):
    plain = desk.shoot("shot.jpg", looks="left")
    desk.shoot("shot.dcm", looks="left", PatientID="7")
    assert (desk.waiting(), desk.visit(7).photographs, len(desk.visit(7).verdicts)) == ([], 1, 2)
    desk.clinic.files.move(plain.id, desk.patient(8), None, "wrong_patient", "swapped cards")
    assert (desk.visit(7).outcome, len(desk.visit(8).verdicts)) == ("withdrawn", 2)
    assert [(one.what, one.remark) for one in patients.history(desk.store, desk.patient(8).id)] == [
        ("filed", "swapped cards")
    ]


def test_a_corrected_number_keeps_the_details_and_the_referral(desk):
    desk.both(71, "referable_dr")
    wrong = desk.patient(71)
    wrong.name = "Ana Rao"
    desk.clinic.follow_up.save_details(wrong, desk.record(71).id, ("6/9", "6/60"))
    desk.step(71, "booked", desk.store.clock.today())
    desk.clinic.files.renumber(wrong, desk.patient(17))
    assert (desk.patient(17).name, desk.record(17).acuity_right, desk.visit(17).referral.state) == (
        "Ana Rao",
        "6/60",
        "booked",
    )
    assert (desk.patient(71).name, desk.visit(71).outcome, desk.to_do()) == (None, "withdrawn", [])


def test_the_latest_photograph_is_the_one_taken_last_not_the_one_screened_last(desk):
    batch = [desk.write(f"{number}_left.jpg") for number in (1, 2, 3)]
    last = desk.screen(batch[2])
    desk.screen(batch[1])
    time.sleep(0.01)
    desk.restart()
    desk.screen(desk.sight("1_left.jpg"))
    assert desk.clinic.latest.capture == last.id
    desk.write("4_left.jpg")
    os.utime(desk.camera / "4_left.jpg", (1e9, 1e9))  # a camera whose clock has gone back
    assert desk.screen(desk.sight("4_left.jpg")).id == desk.clinic.latest.capture


def test_a_cut_file_shows_as_arriving_until_it_is_whole(desk):
    desk.write("1_left.jpg")
    whole = (path := desk.camera / "1_left.jpg").read_bytes()
    path.write_bytes(whole[:2000])
    with pytest.raises(Unfinished):
        desk.screen(desk.sight(path.name))
    assert desk.clinic.latest.arriving
    path.write_bytes(whole)
    assert desk.screen(desk.sight(path.name))
    assert not desk.clinic.latest.arriving


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_done_no_result_is_stale_no_referral_is_off_the_lists_and_the_hub_is_told(desk, seed):
    rng, verdicts, eyes = random.Random(seed), [], [Eye.LEFT, Eye.RIGHT]
    for step in range(45):
        number, eye, one = rng.choice("123"), rng.choice(eyes), verdicts and rng.choice(verdicts)
        match rng.randrange(9) if one else 0:
            case 0 | 1 | 2:
                name = rng.choice([f"{number}_{eye}_{step}.jpg", f"IMG{step}.jpg"])
                reason = rng.choice(["no_dr", "no_dr", "no_dr", "blurred", "disputed", "referable_dr"])
                verdicts += filter(None, [desk.shoot(name, reason, looks=eye, number=rng.randrange(40))])
            case 3:
                desk.seat(number)
            case 4:
                desk.clinic.files.move(one.id, desk.patient(number), rng.choice([None, eye]), "other")
            case 5:
                desk.clinic.files.take_out(one.id, "other")
            case 6:
                desk.grade(one, rng.choice([0, 0, 3, None]), retake=rng.random() < 0.2)
            case 7 if visits.of_patient(desk.store, desk.patient(number).id):
                desk.tell(number)
            case 8:
                desk.wait(rng.choice([60, DAY, 8 * DAY]))
        published = {message["id"]: message["revision"] for message in desk.messages("visit")}
        for visit, revision in published.items():
            record = visits.get(desk.store, visit)
            task, result = record.task, desk.clinic.results.update(record)
            assert (result.revision, record.task) == (revision, task)
            assert record.rank is not None or not result.referral
