"""Pages and forms, without a browser."""

import pytest
from fastapi.testclient import TestClient

from appliance.protocol.messages import Status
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
