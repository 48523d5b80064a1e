"""Pages and forms, without a browser."""

import pytest
from fastapi.testclient import TestClient

from appliance.cases.follow_up import edition
from appliance.common.times import DAY
from appliance.protocol.messages import Status
from appliance.protocol.vocabulary import ReferralState
from appliance.store import visits
from appliance.web.app import create_app
from tests.support.desk import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, hub={"audit_share": 0})


@pytest.fixture
def browser(desk):
    app = create_app(desk.clinic, lambda: Status(device="a", online=True), lambda: "Hub reachable")
    return TestClient(app, "http://localhost")


def test_a_single_photographs_letter_says_urgent_and_never_clears_a_patient(desk, browser):
    urgent, clear = desk.shoot("a.jpg", "referable_dr", urgent=True), desk.shoot("b.jpg")
    assert "Urgent: please see an eye doctor" in browser.get(f"/photographs/{urgent.id}/letter").text
    letter = browser.get(f"/photographs/{clear.id}/letter").text
    assert "one photograph of one eye" in letter
    assert "Photograph both" not in letter
    assert "not finished" in letter


def test_a_result_that_changed_behind_the_page_is_not_recorded_as_told(desk, browser):
    desk.grade(desk.both(7), 2)
    answer = browser.post(f"/visits/{desk.record(7).id}/print", data={"seen": "routine"})
    assert (answer.status_code, desk.to_do()) == (409, [("7", "tell")])


@pytest.mark.parametrize(
    ("path", "form", "status"),
    [
        ("/chair", {"number": " \x02 "}, 400),
        ("/chair", {"number": "9" * 65}, 400),
        ("/patients/{patient}", {"age": "200"}, 400),
        ("/patients/nobody", {"age": "20"}, 404),
        ("/patients/{patient}/number", {"number": "8"}, 409),
        ("/photographs", {"number": "7"}, 400),
        ("/photographs/{capture}/withdraw", {"reason": ""}, 400),
        ("/photographs/{capture}/move", {"reason": "other", "eye": "left", "number": ""}, 400),
        ("/visits/{visit}/booked", {"seen": "refer", "day": ""}, 400),
        ("/visits/{visit}/not_told", {"seen": "refer"}, 409),
    ],
)
def test_a_mistaken_form_is_explained_in_words_and_records_nothing(desk, browser, path, form, status):
    capture = desk.shoot("a.dcm", "referable_dr", PatientID="7", PatientName="One")
    desk.shoot("b.dcm", PatientID="8", PatientName="Two")
    before = desk.store.changes()
    answer = browser.post(path.format(patient=capture.patient, capture=capture.id, visit=capture.visit), data=form)
    assert (answer.status_code, "<h1>" in answer.text, desk.store.changes()) == (status, True, before)


def test_a_page_that_has_not_changed_is_not_rendered_again(desk, browser, monkeypatch):
    now = desk.store.clock.wall()
    monkeypatch.setattr(desk.store.clock, "wall", lambda: now)
    seen = {"X-Edition": browser.get("/").headers["x-edition"]}
    assert browser.get("/", headers=seen).status_code == 204
    desk.shoot("7_left.jpg")
    assert browser.get("/", headers=seen).status_code == 200


def test_a_routine_screening_does_not_cancel_an_open_referral(desk, browser, monkeypatch):
    desk.grade(desk.both(7, "disputed"), 0, findings=["glaucoma_suspect"])
    referred = desk.record(7)
    desk.wait(30 * DAY, monkeypatch)
    desk.both(7)
    letter = f"/visits/{desk.record(7).id}/letter"
    assert "still stands" in browser.get("/").text
    for text in ("Please see an eye doctor", "still stands", "Suspected glaucoma", "To be seen by"):
        assert text in browser.get(letter).text
    browser.post(f"/visits/{referred.id}/attended", data={"seen": edition(referred)})
    assert "No referral is needed now" in browser.get(letter).text


def test_a_milder_referral_does_not_postpone_an_urgent_one(desk, browser, monkeypatch):
    desk.both(7, "referable_dr", urgent=True)
    desk.wait(10 * DAY, monkeypatch)
    desk.both(7, "referable_dr")
    assert "Urgent: please see" in browser.get(f"/visits/{desk.record(7).id}/letter").text


def test_a_number_mistyped_as_another_patients_moves_only_that_visit(desk, browser, monkeypatch):
    desk.both(7)
    desk.tell(7)
    desk.wait(30 * DAY, monkeypatch)
    desk.both(7, "referable_dr")
    desk.step(7, ReferralState.BOOKED, desk.store.clock.today())
    page, visit = f"/patients/{desk.patient(7).id}", desk.record(7).id
    assert f'name="visit" value="{visit}">Move only' in browser.get(page).text
    browser.post(f"{page}/number", data={"number": "1", "visit": visit})
    own = {one.result.outcome: one.task for one in visits.of_patient(desk.store, desk.patient(7).id)}
    assert own == {"routine": "recall", "withdrawn": None}
    assert (desk.visit(1).referral.state, desk.record(1).task) == ("booked", "attend")
    assert len(visits.of_patient(desk.store, desk.patient(1).id)) == 1


def test_one_good_photograph_with_no_patient_reassures_nobody(desk, browser):
    desk.shoot("a.jpg", "referable_dr")
    desk.shoot("b.jpg")
    assert "No diabetic retinopathy" not in browser.get("/").text
