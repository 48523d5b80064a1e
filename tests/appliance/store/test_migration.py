"""A state folder of the first release opens whole."""

import re
import sqlite3
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from appliance.common.times import DAY
from appliance.protocol.messages import Status
from appliance.store import backup, captures, erasure, patients, spool
from appliance.web.app import create_app
from tests.support.desk import Desk
from tests.support.records import IMAGE

DUMP = (Path(__file__).parent / "format_1_dump.sql").read_text()


def contents(folder, columns=None):
    with closing(sqlite3.connect(folder / "fundusbox.db")) as database:
        columns = columns or {
            table: ", ".join(row[1] for row in database.execute(f"PRAGMA table_info({table})"))
            for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        }
        columns["visits"] = columns["visits"].replace("next_look, ", "")
        return columns, {
            table: database.execute(f"SELECT {names} FROM {table} ORDER BY 1").fetchall()
            for table, names in columns.items()
        }


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The folder, on the day on which it was written."""
    (folder := tmp_path / "state" / "spool").mkdir(parents=True)
    with closing(sqlite3.connect(folder.parent / "fundusbox.db")) as database:
        database.executescript(f"PRAGMA secure_delete=ON; {DUMP}")  # as that release opened it
        for (name,) in database.execute("SELECT path FROM kept"):
            (folder.parent / name).write_bytes(IMAGE)
        real = time.time
        ahead = database.execute("SELECT value FROM meta WHERE key = 'wall'").fetchone()[0] + DAY - real()
    monkeypatch.setattr(time, "time", lambda: real() + ahead)
    return folder.parent


def test_every_row_stays_and_each_patient_is_on_the_right_list(tmp_path, released):
    columns, before = contents(released)
    desk = Desk(tmp_path)
    spool.sweep_orphans(desk.store)
    assert contents(released, columns)[1] == before
    assert len(list(desk.store.spool.iterdir())) == 3

    desk.settle()
    reasons = ["both_eyes_clear", "disease", "doctor", "awaiting_doctor", "one_eye"]
    assert [desk.visit(number).reason for number in range(1, 6)] == reasons
    assert sorted(desk.to_do()) == [("2", "book"), ("3", "tell"), ("4", "show_doctor"), ("5", "tell")]
    assert (desk.record(1).task, desk.waiting()) == ("recall", [])
    assert [one.number for one in patients.find(desk.store, "nunez", 9)] == ["1"]
    assert [one["seq"] for one in desk.messages()] == list(range(1, len(before["outbox"]) + 6))
    assert captures.is_known(desk.store, before["erased"][0][0])

    desk.wait(15 * DAY)
    assert (desk.visit(4).reason, desk.waiting()) == ("review_overdue", ["IMG2.jpg"])
    assert erasure.erase(desk.store, desk.patient(1).id) == 2
    assert not any("Núñez".encode() in path.read_bytes() for path in released.glob("fundusbox.db*"))


@pytest.mark.parametrize("worked_out", [False, True])
def test_every_page_opens_on_it(tmp_path, released, worked_out):
    desk = Desk(tmp_path)
    if worked_out:
        desk.settle()
    app = create_app(desk.clinic, lambda: Status(device="a", online=True), lambda: "Hub reachable")
    browser = TestClient(app, "http://localhost")
    seen, waiting = {}, {"/", f"/find?day={desk.record(1).day}"}
    while waiting:
        path = waiting.pop()
        seen[path] = browser.get(path)
        waiting |= set(re.findall(r'(?:href|src)="(/[^"]*)"', seen[path].text)) - seen.keys()
    assert {path for path, answer in seen.items() if answer.status_code != 200} == set()
    assert sum(path.endswith("/letter") for path in seen) == 5 + 11
    assert "Venous beading" in seen[f"/visits/{desk.record(3).id}/letter"].text


def test_a_backup_of_it_restores(tmp_path, released):
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        for path in released.rglob("*.*"):
            archive.write(path, path.relative_to(released))
    (tmp_path / "new").mkdir()
    with (tmp_path / "old.zip").open("rb") as source:
        backup.restore(source, tmp_path / "new/state")
    assert Desk(tmp_path / "new").visit(3).reason == "doctor"
