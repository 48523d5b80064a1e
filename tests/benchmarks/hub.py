import random
import time
from contextlib import suppress
from datetime import date, timedelta

import httpx
import numpy as np
import paho.mqtt.client as paho
import psutil

from appliance.protocol.messages import Status, topic
from hub import accounts, enrolment
from hub.programme.periods import Period
from tests.benchmarks import million
from tests.support import records
from tests.support.ends import Hub
from tests.support.postgres import postgres_server
from tests.support.processes import Process, listening, program, until

APPLIANCES = million.CLINICS


def _programme(rig, database):
    hub = Hub(
        rig, True, "max_queued_messages 100000\nmax_inflight_messages 1000\nlog_type information", database=database
    )
    secrets = {f"clinic-{number}": enrolment.enrol(hub.database, f"clinic-{number}") for number in range(APPLIANCES)}
    hub.reload_broker()
    return hub.start(), secrets


def ingest(rig, processes="1", each="60"):
    """Every appliance connects at once and sends its backlog; a tenth of the messages go twice."""
    hub, secrets = _programme(rig, rig.stack.enter_context(postgres_server(durable=True))())
    for number in range(2, int(processes) + 1):
        Process(rig, f"hub{number}").spawn(program("fundusbox-hub"), "run", "--config", hub.config, "--process", number)
        until(lambda number=number: listening(hub.port + number - 1))
    seqs = [*range(1, int(each) + 1), *range(1, int(each) + 1, 10)]
    backlogs = {
        name: [
            records.verdict(f"{name} {seq}", device=name, seq=seq, marks=million.MARKS).model_dump_json()
            for seq in seqs
        ]
        for name in secrets
    }
    time.sleep(2)

    def reconnect(name):
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, name)
        client.username_pw_set(name, secrets[name])
        client.max_inflight_messages = 0
        client.connect("127.0.0.1", hub.mqtt_port)
        client.publish(
            topic(name, "status"),
            Status(device=name, online=True, stream=records.STREAM).model_dump_json(),
            1,
            retain=True,
        )
        return client

    started = time.monotonic()
    clients = {name: reconnect(name) for name in secrets}
    for index in range(len(seqs)):  # interleaved, so that every batch at the hub spans all the appliances
        for name, client in clients.items():
            client.publish(topic(name, "verdict"), backlogs[name][index], 1)
    total = APPLIANCES * int(each)
    while hub.query("SELECT sum(stored) FROM streams") != [(total,)]:
        assert time.monotonic() < started + 300
        time.sleep(0.25)
    rate = total / (time.monotonic() - started)
    print(
        f"{processes} hub process(es): {rate:.0f} verdicts a second; {hub.count('verdicts')} rows for {total} verdicts"
    )


PAGES = (
    *("/programme", "/programme/clinic-{site}", "/metrics", "/worklist"),
    *("/report", "/report?{month}", "/report.csv?{month}", "/report?device=clinic-{site}&since={day}"),
    *("/results", "/results?id={patient:.8}", "/results?id=MRN-{number}", "/results/clinic-{site}/{visit}"),
    *("/results?device=clinic-{site}&outcome=refer", "/results?until={day}&outcome=overdue"),
    *("/results?outcome=urgent", "/results?outcome=not_told", "/results?outcome=incomplete", "/results?outcome=review"),
    *("/results?show=photographs&outcome=refer&device=clinic-{site}", "/results?outcome=retake"),
    *("/results?show=no_patient", "/results?outcome=urgent_overdue"),
    *(
        "/log",
        "/log?action=revoked",
        "/log?user=user&until={day}",
        "/log?subject={visit:.8}",
        "/log?subject=clinic-{site}",
    ),
    *("/fhir/DiagnosticReport?_lastUpdated=gt{day}", "/report?since={year}"),
)


def time_pages(url, database, used, paths=PAGES, times=20):
    accounts.set_user(database, "user", records.PASSWORD, doctor=True, manager=True)
    tokens = {scope: accounts.set_token(database, scope, scope) for scope in ("records", "metrics")}
    browser, rng, now = httpx.Client(base_url=url, timeout=600), random.Random(0), date.today()
    browser.post("/login", data={"name": "user", "password": records.PASSWORD})
    for path in paths:
        seconds, before = [], used()
        browser.headers["Authorization"] = f"Bearer {tokens['metrics' if path == '/metrics' else 'records']}"
        for _ in range(times):
            number, day = 5 * rng.randrange(1, million.VISITS // 5), now - timedelta(rng.randrange(300))
            month = Period.month_of(day, None)
            values = {name: records.an_id(f"{name}{number}") for name in ("patient", "visit")} | {
                "number": number,
                "site": number % APPLIANCES,
                "day": day,
                "month": f"since={month.first}&until={month.last}",
                "year": now - timedelta(365),
            }
            seconds.append(browser.get(path.format(**values)).raise_for_status().elapsed.total_seconds())
        wall, each = 1000 * np.percentile(seconds, 95), 1000 * (used() - before) / times
        print(f"{path}: 95% within {wall:.0f} ms; {each:.0f} ms of CPU each")
    return browser


def time_exports(browser, used):
    for show in ("visits", "photographs"):
        before = used()
        with browser.stream("GET", f"/results.csv?show={show}") as answer:
            rows = sum(piece.count(b"\n") for piece in answer.iter_raw()) - 1
        print(f"CSV of {rows} {show}: {used() - before:.1f} s of CPU")


def cpu_meter(hub, database):
    """Seconds used by the hub's process and all of PostgreSQL's, with its parallel workers that have ended."""
    server = psutil.Process(records.column(database, "SELECT pg_backend_pid()")[0]).parent()

    def used():
        total = sum(psutil.Process(hub).cpu_times()[:2])
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    return used


def pages(rig):
    hub, _ = _programme(rig, rig.stack.enter_context(postgres_server())())
    million.seed(hub.database)
    used = cpu_meter(hub.process.pid, hub.database)
    time_exports(time_pages(hub.url, hub.database, used), used)
