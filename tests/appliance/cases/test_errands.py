"""What else goes to the doctor: the fellow eye, requested photographs, age and acuity."""

import hashlib
import json

import pytest

from appliance.cases.errands import NONE_LEFT
from appliance.common.times import DAY
from appliance.store import outbox, spool, visits
from tests.support.desk import Desk
from tests.support.records import an_id, upload_order


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, hub={"audit_share": 0})


def images(desk):
    return [(one["verdict"], one["sent"]["why"]) for one in desk.messages("image")]


def request(desk, number):
    visits.add_errand(desk.store, desk.record(number).id, an_id("request"))
    desk.settle()
    return desk.messages("ack")[-1]["refused"]


def test_the_best_view_of_the_fellow_eye_goes_once_and_after_every_flagged_image(desk):
    desk.shoot("7_left_1.jpg", "blurred")
    desk.shoot("7_left_2.jpg", disc=True, quality=1)
    best = desk.shoot("7_left_3.jpg", quality=0.95)
    desk.shoot("7_left_4.jpg", quality=0.8)
    flagged = [desk.shoot(name, "disputed") for name in ("7_right.jpg", "8_left.jpg")]
    desk.shoot("7_left_5.jpg", quality=0.99)
    assert images(desk) == [(best.id, "fellow")]
    assert upload_order(desk.store) == []  # the hub has not been told of them yet
    outbox.mark_sent(desk.store, range(99))
    assert upload_order(desk.store) == [flagged[0].id, flagged[1].id, best.id]


def test_a_fellow_eye_that_comes_later_goes_and_a_poor_one_only_at_the_end(desk):
    for number in (7, 8):
        desk.shoot(f"{number}_right.jpg", "disputed")
    good, poor = desk.shoot("7_left.jpg"), desk.shoot("8_left.jpg", "blurred")
    assert images(desk) == [(good.id, "fellow")]
    desk.wait(DAY)
    assert images(desk) == [(good.id, "fellow"), (poor.id, "fellow")]


def test_with_no_hub_no_fellow_eye_is_made(tmp_path):
    desk = Desk(tmp_path)
    desk.both(7, "disputed")
    assert images(desk) == []


@pytest.mark.parametrize("gone", [[], ["camera"], ["camera", "state/pictures"]])
def test_a_request_sends_the_visits_photographs_or_says_that_none_is_left(desk, tmp_path, gone):
    desk.both(7, "referable_dr")
    for path in [path for folder in gone for path in (tmp_path / folder).iterdir()]:
        path.unlink()
    assert request(desk, 7) == (NONE_LEFT if len(gone) == 2 else None)
    assert images(desk) == ([] if len(gone) == 2 else [(one, "requested") for one in desk.visit(7).verdicts])
    for one in desk.messages("image"):
        content = spool.image_path(desk.store, one["verdict"]).read_bytes()
        assert hashlib.sha256(content).hexdigest() == one["sent"]["image_sha256"]


@pytest.mark.parametrize("shared", [False, True])
def test_age_and_acuity_leave_only_if_the_site_says_so_and_a_name_or_telephone_never(tmp_path, shared):
    desk = Desk(tmp_path, hub=True, share_age_and_acuity=shared, identifiers=True)
    desk.seat(7)
    patient = desk.patient(7)
    patient.name, patient.telephone, patient.birth_year = "Planted", "555-0100", desk.store.clock.today().year - 61
    desk.clinic.follow_up.save_details(patient, None, ("6/9", "6/60"))
    desk.shoot("a.dcm", looks="left", AccessionNumber="ORDER1")
    desk.clinic.files.move(desk.visit(7).verdicts[0], None, "right", "wrong_eye")
    clinical = {"age": 61, "acuity_left": "6/9", "acuity_right": "6/60"}
    assert desk.messages("visit")[-1]["clinical"] == (clinical if shared else None)
    assert [desk.messages(kind)[0]["identifiers"]["accession"] for kind in ("verdict", "filing")] == ["ORDER1"] * 2
    assert not any(secret in json.dumps(desk.messages()) for secret in ("Planted", "555-0100"))
