"""Every answer is validated by fhir.resources. It takes any string as a code, so the codes are asserted here."""

from datetime import UTC, datetime, timedelta

import pytest
from fhir.resources.R4B import get_fhir_model_class

from hub import accounts
from hub.doctor.grading import save_grade
from tests.support.clinics import Clinic
from tests.support.records import at_hub

OEDEMA = "312912001"


def valid(answer):
    assert answer.headers["content-type"] == "application/fhir+json"
    resource = answer.json()
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    assert "105914-6" not in answer.text
    return resource


@pytest.fixture
def fetch(database, client):
    own = client()
    own.headers["Authorization"] = f"Bearer {accounts.set_token(database, 'records', 'records')}"
    return lambda path="/fhir/DiagnosticReport", **parameters: valid(own.get(path, params=parameters or None))


def ids(bundle):
    return [entry["resource"]["id"] for entry in bundle.get("entry", [])]


def codes(concepts):
    return [concept["coding"][0]["code"] for concept in concepts]


def eyes(report):
    found = report["contained"][:2]
    answers = codes(one.get("valueCodeableConcept") or one["dataAbsentReason"] for one in found)
    return dict(zip(codes(one["code"] for one in found), answers, strict=True))


def test_a_visit_is_one_report_with_both_eyes_and_only_a_doctor_diagnoses_oedema(database, manager, clinic):
    clinic.screen("risk", "macular_oedema", urgent=True).screen("waits", "disputed").screen("poor", "blurred")
    clinic.screen("graded", "disputed", number="7")
    clinic.photograph("graded", reason="disputed", id=clinic.id("twin"), twin_of=clinic.id("graded", "left"))
    clinic.photograph("old", reason="disputed", visit=False, archive=True)
    clinic.photograph("waits", id=clinic.id("a milder shot"))
    at_hub(database, *clinic.take())
    save_grade(database, clinic.id("graded", "left"), "doctor", grade=3, oedema=True, findings=["cataract"])
    export = manager.get("/results.fhir.json")
    reports = {entry["resource"]["id"]: entry["resource"] for entry in valid(export)["entry"]}
    risk, waits, poor, graded = (reports.pop(clinic.id(name, "visit")) for name in ("risk", "waits", "poor", "graded"))
    assert (reports, export.text.count("Awaiting a doctor"), codes([risk["code"]])) == ({}, 1, ["134395001"])
    assert (risk["status"], codes(risk["conclusionCode"])) == ("preliminary", ["refer", "urgent"])
    assert (graded["status"], codes(graded["conclusionCode"])) == ("final", ["refer", "urgent", OEDEMA, "cataract"])
    assert eyes(graded) == {"71490-7": "LA18646-2", "71491-5": "LA18643-9"}
    assert [one["status"] for one in graded["contained"][:2]] == ["final", "preliminary"]
    assert [eyes(one)["71490-7"] for one in (risk, waits, poor)] == ["LA18645-4", "temp-unknown", "unknown"]
    assert (graded["contained"][2]["identifier"][0]["value"], graded["identifier"][1]["value"]) == ("7", "ACC-7")
    assert "entry" not in valid(manager.get("/results.fhir.json?device=none"))


def test_a_regrade_is_amended_and_issued_anew_and_a_withdrawal_is_an_error(database, fetch, clinic):
    at_hub(database, *clinic.screen("one", "disputed").take())
    seen = []
    for change in (
        lambda: save_grade(database, clinic.id("one", "left"), "doctor", grade=2),
        lambda: at_hub(database, *clinic.revise("one", outcome="refer", reason="doctor", left="refer").take()),
        lambda: save_grade(database, clinic.id("one", "left"), "doctor", grade=4),
        lambda: at_hub(database, *clinic.revise("one", outcome="withdrawn", reason="withdrawn").take()),
    ):
        change()
        seen.append(fetch(f"/fhir/DiagnosticReport/{clinic.id('one', 'visit')}"))
    assert [one["status"] for one in seen] == ["final", "final", "amended", "entered-in-error"]
    assert seen[0]["issued"] == seen[1]["issued"] < seen[2]["issued"] < seen[3]["issued"]


def test_a_referral_that_a_doctor_has_cleared_is_not_final_until_the_clinic_confirms(database, fetch, clinic):
    at_hub(database, *clinic.screen("one", "referable_dr", why="audit").take())
    report = f"/fhir/DiagnosticReport/{clinic.id('one', 'visit')}"
    save_grade(database, clinic.id("one", "left"), "doctor", grade=0)
    assert fetch(report)["status"] == "preliminary"
    at_hub(database, *clinic.revise("one", outcome="routine", reason="both_eyes_clear", left="routine").take())
    assert fetch(report)["status"] == "final"


def test_paging_by_last_change_misses_nothing_even_if_the_clock_steps_back(database, fetch, clinic, monkeypatch):
    for number in range(7):
        clinic.screen(number, "disputed")
    at_hub(database, *clinic.take())
    pages = [fetch(_count=3, _lastUpdated="ge2026-01-01")]
    while following := [link["url"] for link in pages[-1]["link"] if link["relation"] == "next"]:
        pages.append(fetch(following[0]))
    assert [len(ids(page)) for page in pages] == [3, 3, 1]
    assert {one for page in pages for one in ids(page)} == {clinic.id(number, "visit") for number in range(7)}
    since = "gt" + pages[-1]["entry"][-1]["resource"]["meta"]["lastUpdated"]
    at_hub(database, *clinic.revise(1).take())  # nothing in it has changed
    assert ids(fetch(_lastUpdated=since)) == []
    earlier = (datetime.now(UTC) - timedelta(hours=1)).timestamp()
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: earlier)
        save_grade(database, clinic.id(4, "left"), "doctor", grade=2)
    assert (
        ids(fetch(_lastUpdated=since))
        == ids(fetch(_lastUpdated=since.replace("Z", " 00:00")))
        == [clinic.id(4, "visit")]
    )


def test_a_record_system_finds_its_patient_and_no_other(database, fetch, clinic):
    other = Clinic("clinic-b").screen("one", number="1")
    at_hub(database, *clinic.screen("one", number="1").screen("two", number="2").take(), *other.take())
    for name, value, found in (
        ("patient.identifier", "urn:fundusbox:clinic-a:patient-number|1", [clinic.id("one", "visit")]),
        ("subject:identifier", clinic.id("two"), [clinic.id("two", "visit")]),
        ("identifier", "ACC-2", [clinic.id("two", "visit")]),
        ("subject:identifier", "urn:another|1", []),
        ("date", "lt2026-01", []),
    ):
        assert ids(fetch(**{name: value})) == found
    for wrong in ({"patient": "1"}, {"_lastUpdated": "soon"}, {"_after": "x"}, {"identifier": "\0"}):
        assert next(iter(wrong)) in fetch(**wrong)["issue"][0]["diagnostics"]
    assert fetch("/fhir/DiagnosticReport/none")["issue"][0]["code"] == "not-found"
    assert fetch("/fhir/metadata")["fhirVersion"] == "4.0.1"
