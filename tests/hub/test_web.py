"""Logins, roles, tokens and the log."""

import io
import re
import shlex

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from hub import accounts, backup, enrolment, erasure, ingest
from hub.cli import app as command_line
from hub.web import app
from tests.support.records import PASSWORD, an_id, at_hub, column, received, verdict

JSON = {"Accept": "application/json"}


def log_lines(manager, **filters):
    rows = manager.get("/log", params=filters).raise_for_status().text.split("<tr><td><time>")[1:]
    return [tuple(cell.strip() for cell in re.findall(r'<td data-label="\w+"[^>]*>([^<]*)', row)) for row in rows]


def test_nothing_but_login_and_health_answers_a_stranger(database, client):
    at_hub(database, verdict(1, "disputed", "disputed"))
    stranger, open_paths = client(), set()
    for route in (route for router in app.ROUTERS for route in router.routes):
        answer = stranger.request(next(iter(route.methods)), re.sub(r"{.*?}", an_id(1), route.path))
        if not (answer.status_code == 401 or answer.headers.get("location", "").startswith("/login")):
            open_paths.add(route.path)
    assert open_paths == {"/login", "/health"}
    assert stranger.get("/openapi.json").status_code == 404


def test_roles_csrf_and_logout(database, client, manager):
    doctor = client("doctor")
    for path in ("/programme", "/report", "/report.csv", "/results", "/results.csv", "/results.fhir.json", "/log"):
        assert (doctor.get(path).status_code, manager.get(path).status_code) == (403, 200)
    assert manager.get("/worklist").status_code == 403
    assert doctor.post("/logout", data={"csrf": "é"}).status_code == 403
    assert (
        doctor.post("/logout", data={"csrf": doctor.csrf}, headers={"Origin": "https://a.example"}).status_code == 403
    )
    token = doctor.cookies["fundusbox_session"]
    doctor.post("/logout", headers={"X-CSRF-Token": doctor.get("/session").json()["csrf"]})
    assert accounts.user_of(database, token) is None


def test_a_link_survives_login_but_never_leads_elsewhere(manager, client):
    stranger, form = client(), {"name": "Manager ", "password": PASSWORD}
    assert stranger.get("/results", headers=JSON).status_code == 401
    page = stranger.get(stranger.get("/results?outcome=refer").headers["location"]).text
    assert 'name="next" value="/results?outcome=refer"' in page
    targets = ["/results?outcome=refer", "//a.example", "/\\a.example", "https://a.example", "/\t/a.example"]
    led = [stranger.post("/login", data=form | {"next": target}).headers["location"] for target in targets]
    assert led == [targets[0], "/", "/", "/", "/"]
    assert stranger.post("/login", data=form, headers=JSON).json()["name"] == "manager"


def test_secrets_are_kept_only_as_hashes(database, client):
    secrets = [client("doctor").cookies["fundusbox_session"], accounts.set_token(database, "records", "records")]
    kept = column(
        database,
        "SELECT password_hash FROM users UNION SELECT token_hash FROM sessions UNION SELECT token_hash FROM tokens UNION SELECT secret_hash FROM appliances",
    )
    assert not any(secret in stored for secret in (PASSWORD, *secrets, *database.secrets.values()) for stored in kept)


def test_guessing_shuts_out_the_guesser_and_not_the_owner(client):
    owner, stranger = client("doctor"), client()

    def log_in(browser, password):
        return browser.post("/login", data={"name": "doctor", "password": password}).status_code

    assert [log_in(stranger, password) for password in ["wrong"] * 5 + [PASSWORD]] == [401] * 5 + [429]
    elsewhere = TestClient(owner.app, follow_redirects=False, client=("192.0.2.1", 1))
    # The owner's usual browser has the stranger's address, as behind one router.
    assert [log_in(one, PASSWORD) for one in (owner, elsewhere, stranger)] == [303, 303, 429]


def test_a_password_reset_keeps_the_roles(tmp_path):
    (tmp_path / "hub.toml").write_text('data_dir = "data"')

    def hub(command):
        done = CliRunner().invoke(command_line, [*shlex.split(command), "--config", str(tmp_path / "hub.toml")])
        assert done.exit_code == 0, done.output
        return done.stdout

    for command in ("add mia --manager", "add Mia", "add dan", "add eve --doctor", "add eve --manager"):
        hub(f"user {command}")
    assert hub("user list") == "dan\tdoctor\neve\tmanager\nmia\tmanager\n"
    assert hub("token add records") != hub("token add prometheus --metrics")
    hub("token remove records")
    assert hub("token list") == "prometheus\tmetrics\n"


def test_a_token_opens_only_its_own_door(database, client):
    records, metrics = (accounts.set_token(database, scope, scope) for scope in ("records", "metrics"))

    def answers(token):
        headers = {"Authorization": f"Bearer {token}"}
        return [
            client().get(path, headers=headers).status_code
            for path in ("/fhir/DiagnosticReport", "/metrics", "/results")
        ]

    assert (answers(records), answers(metrics)) == ([200, 401, 303], [401, 200, 303])
    accounts.remove(database, "token", "records")
    assert answers(records) == [401, 401, 303]


def test_the_log_has_a_line_for_each_event_and_a_filter(database, new_database, client, manager, clinic, tmp_path):
    at_hub(database, *clinic.screen("one").take())
    erasure.erase_patient(database, clinic.id("one"))
    ingest.store_batch(database, [received(verdict(9, seq=None))] * 3)
    client("doctor").get("/results")
    client().post("/login", data={"name": "doctor", "password": "wrong"})
    client().post("/login", data={"name": "typed in the wrong box", "password": "wrong"})
    client().get("/metrics")
    accounts.set_user(database, "doctor", PASSWORD)
    accounts.remove(database, "user", "doctor")
    enrolment.revoke(database, "clinic-b")
    with (tmp_path / "hub.zip").open("wb") as out:
        backup.back_up(database, out)
    assert [line[1] for line in log_lines(manager)][::-1] == [
        *("enrolled", "enrolled", "added an account", "logged in", "erased a patient", "had a message refused"),
        *("added an account", "logged in", "was refused a page", "failed to log in", "failed to log in"),
        *("was refused", "reset an account", "removed an account", "revoked", "made a backup"),
    ]
    assert [line[0] for line in log_lines(manager, action="failed to log in")] == ["unknown name", "doctor"]
    assert [line[1] for line in log_lines(manager, subject="Clinic-B")] == ["revoked", "enrolled"]
    assert len(log_lines(manager, user="Doctor")) == 3
    assert log_lines(manager, until="2020-01-01") == log_lines(manager, subject="%") == []
    backup.restore(restored := new_database(), io.BytesIO((tmp_path / "hub.zip").read_bytes()))
    assert column(restored, "SELECT action FROM access_log ORDER BY n")[-1] == "restored a backup"


@pytest.mark.parametrize("field", ["id", "device"])
def test_the_log_keeps_nothing_that_was_typed(database, manager, clinic, field):
    at_hub(database, *clinic.screen("one", number="MRN-77").take())
    for path in ("/results", "/results.csv", "/results.fhir.json"):
        for typed in ("MRN-77", clinic.id("one")):
            manager.get(path, params={field: typed, "outcome": "routine"}).raise_for_status()
    kept = set(column(database, "SELECT subject FROM access_log WHERE action LIKE '%ed %' AND subject LIKE '%=%'"))
    assert {frozenset(line.split("&")) for line in kept} == {frozenset([f"{field}=(not kept)", "outcome=routine"])}
