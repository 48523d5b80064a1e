import csv
import io
import re
from datetime import UTC, datetime, timedelta

import pytest

from export.sheets import read_folder
from hub import accounts, grading, ingest, sheets
from hub.web import api, app, doctor, manager
from tests.support.records import IMAGE, PASSWORD, an_id, at_hub, column, received, verdict

CASE = f"/cases/{an_id(1)}"


def grade(client, value, after=0, case=CASE, **fields):
    return client.post(case, data={"csrf": client.csrf, "grade": value, "after": after, **fields})


def test_nothing_but_login_and_health_answers_a_stranger(database, client):
    at_hub(database, verdict(1, "disputed", "disputed"))
    stranger, open_paths = client(), set()
    for route in (route for module in (app, api, doctor, manager) for route in module.router.routes):
        path = route.path.format(verdict=an_id(1), device="clinic-a", digest="0" * 64)
        answer = stranger.request(next(iter(route.methods)), path)
        if not (answer.status_code == 401 or answer.headers.get("location", "").startswith("/login")):
            open_paths.add(route.path)
    assert open_paths == {"/login", "/health"}
    assert stranger.get("/openapi.json").status_code == 404


def test_roles_csrf_and_logout(database, client):
    at_hub(database, verdict(1, "disputed", "disputed"))
    one = client("doctor")
    assert (one.get("/results").status_code, client("manager").get(CASE).status_code) == (403, 403)
    assert one.post(CASE, data={"grade": "0", "csrf": "é"}).status_code == 403
    assert (
        one.post(
            CASE, data={"grade": "0", "csrf": one.csrf}, headers={"Origin": "https://elsewhere.example"}
        ).status_code
        == 403
    )
    token = one.cookies["fundusbox_session"]
    one.post("/logout", data={"csrf": one.csrf})
    assert (accounts.user_of(database, token), column(database, "SELECT 1 FROM grades")) == (None, [])


def test_secrets_are_kept_only_as_hashes_and_guessing_is_cut_off(database, client):
    token = client("doctor").cookies["fundusbox_session"]
    kept = column(
        database,
        "SELECT password_hash FROM users UNION SELECT token_hash FROM sessions UNION SELECT secret_hash FROM appliances",
    )
    assert not any(secret in stored for secret in (PASSWORD, token, *database.secrets.values()) for stored in kept)
    tries = [
        client().post("/login", data={"name": "doctor", "password": password}).status_code
        for password in ["wrong"] * 5 + [PASSWORD]
    ]
    assert tries == [401] * 5 + [429]


def test_an_upload_resumes_and_is_checked_by_hash(database, client):
    ingest.store_batch(database, [received(verdict(1, "disputed", "disputed"))])
    own, url = client("clinic-a"), f"/api/images/{an_id(1)}"

    def send(offset, content, sender=own):
        return sender.patch(url, params={"offset": offset}, content=content)

    assert send(0, IMAGE, client("clinic-b")).status_code == 404
    assert [send(0, wrong).status_code for wrong in (IMAGE[::-1], IMAGE + b"x", bytes(2**21))] == [422, 422, 413]
    assert [send(*piece).json()["offset"] for piece in ((0, IMAGE[:99]), (0, IMAGE[:50]), (500, IMAGE[500:]))] == [
        99
    ] * 3
    assert (own.get(url).json(), own.get("/api/images").json()) == ({"offset": 99}, [an_id(1)])
    send(99, IMAGE[99:])
    assert (database.image_path(an_id(1)).read_bytes(), own.get("/api/images").json()) == (IMAGE, [])


def test_the_worklist_goes_by_priority_then_age_and_marks_the_overdue(database, client, monkeypatch):
    monkeypatch.setattr("hub.programme.periods.EARLIEST_PLAUSIBLE", 0)
    old = datetime.now(UTC) - timedelta(days=15)
    at_hub(
        database,
        verdict(1, why="audit", captured_at=old),
        verdict(2, "disputed", "disputed"),
        verdict(3, "disputed", "disputed", captured_at=old),
        verdict(4, "disputed", "disputed", priority="urgent"),
    )
    table = client("doctor").get("/worklist").text.split("<table")[1]
    assert re.findall(r"/cases/(\w+)", table) == [an_id(number) for number in (4, 3, 2, 1)]
    assert table.count("Overdue") == 1


@pytest.mark.parametrize("asks", [False, True])
def test_the_model_is_hidden_until_asked_for_and_that_is_recorded(database, client, asks):
    at_hub(database, verdict(1, "referable_dr", "audit", marks=[("haemorrhages", 0.5, 0.5, 0.01)]))
    one = client("doctor")
    assert not re.search("Refer|audit|<circle", one.get(CASE).text)
    if asks:
        assert "<circle" in one.post(f"{CASE}/reveal", data={"csrf": one.csrf}).text
    grade(one, "2")
    assert column(database, "SELECT saw_model FROM grades") == [asks]
    assert {"opened", "graded"} <= set(column(database, "SELECT action FROM access_log"))


def test_two_doctors_cannot_overwrite_each_other_unawares_and_history_is_kept(database, client):
    at_hub(database, verdict(1, "disputed", "disputed"), verdict(2, "disputed", "disputed"))
    first, second = client("first"), client("second")
    first.get(CASE)
    assert grading.next_case(database, "second") == an_id(2)
    assert grade(first, "1").status_code == 303
    refused = grade(second, "3", note="<b>mine</b>")
    assert refused.status_code == 409
    assert "first has just graded" in refused.text
    assert "&lt;b&gt;mine" in refused.text
    assert grade(second, "3", after=re.search(r'name="after" value="(\d+)', refused.text)[1]).status_code == 303
    assert column(database, "SELECT grade FROM grades ORDER BY n") == [1, 3]


def test_results_are_searched_paged_and_exported_as_text(database, client):
    at_hub(
        database, verdict(1, "disputed", "disputed", patient=an_id("p")), *(verdict(number) for number in range(2, 61))
    )
    grade(client("doctor"), "ungradable", note="=cmd()")
    one = client("manager")
    older = re.search(r'before=([\d._]+)"', one.get("/results?device=clinic-a&since=&outcome=").text)[1]
    assert one.get(f"/results?before={older}").text.count("<tr><td>") == 10
    assert "Nothing matches" in one.get("/results", params={"device": "' OR 1=1 --"}).text
    assert "since" in one.get("/results?since=yesterday").text
    (row,) = csv.DictReader(io.StringIO(one.get(f"/results.csv?id={an_id('p')}").content.decode("utf-8-sig")))
    assert (row["outcome"], row["doctor_grade"], row["doctor_note"]) == ("review", "ungradable", "'=cmd()")


def test_fhir_uses_the_right_codes(database, client):
    made = [
        verdict(1, "disputed", "disputed", eye="right"),
        verdict(2),
        verdict(3, "blurred"),
        verdict(4, "damaged"),
        verdict(5, "disputed", grade=2),
    ]
    at_hub(database, *made)
    grade(client("doctor"), "3", oedema="true")
    export = client("manager").get("/results.fhir.json")
    reports = {entry["resource"]["id"]: entry["resource"] for entry in export.json()["entry"]}

    def codes(number):
        report, observation = reports[an_id(number)], reports[an_id(number)]["contained"][0]
        concepts = [
            report["code"],
            observation["code"],
            observation.get("valueCodeableConcept") or observation["dataAbsentReason"],
            *report.get("conclusionCode", []),
        ]
        return [report["status"], *(concept["coding"][0]["code"] for concept in concepts)]

    assert codes(1) == ["final", "134395001", "71491-5", "LA18646-2", "312912001"]
    assert codes(2) == ["preliminary", "134395001", "71490-7", "LA18643-9"]
    assert (codes(3)[-1], codes(5)[-1], len(reports)) == ("unknown", "temp-unknown", 4)
    assert "105914-6" not in export.text
    assert "entry" not in client("manager").get("/results.fhir.json?device=none").json()


def test_the_programme_page_reports_drift_only_with_evidence(database, client):
    usual = ["no_dr"] * 7 + ["referable_dr", "disputed", "no_dr"]
    at_hub(database, *(verdict(f"b{seq}", usual[seq % 10], device="clinic-b", seq=seq) for seq in range(1, 101)))
    at_hub(database, *(verdict(seq, "blurred") for seq in range(1, 10)))
    one = client("manager")
    assert "Drift" not in one.get("/programme").text
    at_hub(
        database,
        *(verdict(seq, "blurred") for seq in range(10, 30)),
        *(verdict(seq, why="audit") for seq in range(30, 50)),
    )
    for seq in range(30, 50):
        grading.save_grade(database, an_id(seq), "doctor", 2 * (seq % 2), False, "", None)
    assert re.findall(r"Drift\. (.*?) is (\d+%)", one.get("/programme/clinic-a").text) == [
        ("Retake rate", "59%"),
        ("Audit agreement", "50%"),
    ]
    assert "Drift" not in one.get("/programme/clinic-b").text


def test_graded_cases_export_as_a_folder_that_training_reads(database, tmp_path):
    at_hub(
        database,
        verdict(1, why="audit", patient=an_id("p")),
        verdict(2, "disputed", "disputed"),
        verdict(3, "disputed", "disputed"),
    )
    for number, level in ((1, 1), (2, None)):
        grading.save_grade(database, an_id(number), "doctor", level, True, "", None)
    sheets.write_folder(tmp_path / "out", sheets.graded_folder(database, []))
    (case,) = read_folder(tmp_path / "out")
    assert (case.grade, case.oedema, case.why, case.chance, case.path.read_bytes()) == (1, True, "audit", 0.05, IMAGE)
