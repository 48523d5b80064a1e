"""The operator's pages, on a database that has grown for years."""

import re
import sqlite3
import time
from contextlib import closing
from datetime import date, timedelta

import httpx
import numpy as np

from appliance.common.times import DAY
from appliance.store.database import Store
from tests.support.desk import Desk
from tests.support.ends import Appliance
from tests.support.processes import ROOT, free_port, listening, until

_A_DAY = 100  # patients


def _released(folder):
    folder.mkdir()
    with closing(sqlite3.connect(folder / "fundusbox.db")) as database:
        database.executescript((ROOT / "tests/appliance/store/format_1_dump.sql").read_text())
        database.execute("UPDATE meta SET value = ? WHERE key = 'wall'", (time.time(),))
        database.commit()


def _grow(folder, photographs):
    """Copy the sample's patients, and its photographs with no patient, into the past."""
    with closing(sqlite3.connect(folder / "fundusbox.db")) as database:
        database.row_factory = sqlite3.Row
        tables = {"captures", "visits", "patients"} & {
            row[0] for row in database.execute("SELECT name FROM sqlite_master")
        }
        now = database.execute("SELECT value FROM meta WHERE key = 'steady'").fetchone()[0]
        copies = photographs // database.execute("SELECT count(*) FROM captures").fetchone()[0] + 1

        def copy(row, number):
            days = number * 5 // _A_DAY
            own = {
                "at": now - days * DAY,
                "taken": time.time() - days * DAY,
                "day": str(date.today() - timedelta(days)),
            }
            own |= {"n": None, "stem": number, "words": f"{number} patient {number % 977}", "next_look": None}
            for name in row.keys():  # noqa: SIM118
                value = own.get(name, row[name])
                yield re.sub(r"\b\w{8}(?=[0-9a-f]{24})", f"{number:08x}", value) if isinstance(value, str) else value

        for table in tables:
            rows = database.execute(f"SELECT * FROM {table}").fetchall()
            database.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})",
                (tuple(copy(row, number)) for number in reversed(range(copies)) for row in rows),
            )
        database.commit()


def operator_pages(rig, photographs="200000"):
    """Four patients in five are on the to-do list, and nobody has emptied it."""
    box = Appliance(rig, f"mqtt://127.0.0.1:{free_port()}", page={"enabled": True})
    _released(box.state)
    (desk := Desk(box.folder)).wait(15 * DAY)
    desk.store.save_clock()
    _grow(box.state, int(photographs))
    box.start()
    until(lambda: listening(box.port))
    patient, visit = desk.patient(3).id, desk.record(3).id
    paths = ["/", "/todo", "/todo?skip=20000", "/booked", "/due", "/find", "/find?text=nobody", "/find?text=patient 12"]
    paths += [f"/patients/{patient}", f"/visits/{visit}/letter", f"/photographs/{desk.visit(3).verdicts[0]}"]
    print(box.query("SELECT count(*) FROM captures")[0][0], "photographs")
    with httpx.Client(base_url=f"http://127.0.0.1:{box.port}") as browser:
        for path in paths:
            times = [1000 * browser.get(path).raise_for_status().elapsed.total_seconds() for _ in range(11)]
            print(
                f"{path[:24]:25} first {times[0]:4.0f} ms, then median {np.median(times[1:]):4.0f}, at most {max(times[1:]):4.0f}"
            )
        edition = {"X-Edition": browser.get("/").headers["x-edition"]}
        print(
            f"Unchanged: {1000 * np.median([browser.get('/', headers=edition).elapsed.total_seconds() for _ in range(9)]):.0f} ms"
        )
        for path, form in (("/chair", {"number": "new"}), (f"/visits/{visit}/tell", {"seen": "urgent"})):
            answer = browser.post(path, data=form)
            print(f"POST {path[:8]} {answer.status_code}: {1000 * answer.elapsed.total_seconds():.0f} ms")


def migration(rig, photographs="200000"):
    _released(rig.folder / "state")
    _grow(rig.folder / "state", int(photographs))
    started = time.perf_counter()
    Store(rig.folder / "state").close()
    print(f"Opened in {time.perf_counter() - started:.1f} s")
    results, started = Desk(rig.folder).clinic.results, time.perf_counter()
    for _ in range(10):
        results.pass_time()
    print(f"Then {500 / (time.perf_counter() - started):.0f} visits a second are worked out again")
