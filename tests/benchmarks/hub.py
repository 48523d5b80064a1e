import random
import time

import httpx
import numpy as np
import paho.mqtt.client as paho
from sqlalchemy import text

from appliance.protocol.messages import Status, topic
from hub import accounts, enrolment
from tests.support import records
from tests.support.processes import Hub, Process, listening, postgres_server, program, until

APPLIANCES = 500
MARKS = [("microaneurysms", 0.1234, 0.5678, 0.0021)] * 12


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
        name: [records.verdict(f"{name} {seq}", device=name, seq=seq, marks=MARKS).model_dump_json() for seq in seqs]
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


def pages(rig):
    hub, _ = _programme(rig, rig.stack.enter_context(postgres_server())())
    body, now = records.verdict(reason="disputed", why="disputed", marks=MARKS).model_dump_json(), time.time()
    with hub.database.write() as connection:
        for statement in (
            """INSERT INTO verdicts (id, device, patient, outcome, captured, body)
               SELECT md5(n::text), 'clinic-' || n % 500, md5((n / 4)::text), (ARRAY['routine', 'routine', 'routine', 'routine', 'refer', 'review', 'retake'])[1 + n % 7],
                      :now - (1000000 - n) * 31.5, :body FROM generate_series(1, 1000000) n""",
            """INSERT INTO daily SELECT device, floor(captured / 86400), count(*) - 2, 1, 1, 0, 0 FROM verdicts GROUP BY 1, 2""",
            """INSERT INTO cases (id, device, visit, eye, outcome, why, rank, captured, due, has_image, grade)
               SELECT id, device, patient, 'left', outcome, 'disputed', n % 3, captured, captured + 1e6, true, CASE WHEN n < 930000 THEN n END FROM verdicts WHERE outcome = 'review'""",
            "INSERT INTO grades SELECT grade, id, 'user', '', 0, false, false, captured FROM cases WHERE grade IS NOT NULL",
            "INSERT INTO audits SELECT id, device, floor(captured / 86400), 1 FROM verdicts WHERE n % 23 = 0",
            "INSERT INTO access_log (at, \"user\", action, subject) SELECT captured, 'user', 'opened', id FROM cases",
            "UPDATE appliances SET last_seen = :now, status = :status",
            "ANALYZE",
        ):
            connection.execute(
                text(statement), {"now": now, "body": body, "status": Status(device="x", online=True).model_dump_json()}
            )
    accounts.set_user(hub.database, "user", records.PASSWORD, doctor=True, manager=True)
    browser, rng = httpx.Client(base_url=hub.url), random.Random(0)
    browser.post("/login", data={"name": "user", "password": records.PASSWORD})
    for path in (
        *(
            "/worklist",
            "/cases/{case}",
            "/programme",
            "/programme/clinic-{site}",
            "/log",
            "/results",
            "/results?id={case}",
        ),
        *(
            "/results?device=clinic-{site}&outcome=refer",
            "/results?device=clinic-{site}&outcome=rejected",
            "/results?until={day}&outcome=retake",
        ),
    ):
        seconds = []
        for _ in range(40):
            values = {
                "case": records.an_id(7 * rng.randrange(140_000) + 5),
                "site": rng.randrange(500),
                "day": time.strftime("%F", time.gmtime(now - rng.uniform(0, 3e7))),
            }
            seconds.append(browser.get(path.format(**values)).raise_for_status().elapsed.total_seconds())
        print(f"{path}: 95% within {1000 * np.percentile(seconds, 95):.0f} ms")
