"""What needs a person, on the page, in notifications and in metrics."""

import html
import io
import json
import re
import threading
import time
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import insert, update

from appliance.common.errors import UserError
from appliance.protocol.messages import BundleOffer, Withdrawal
from hub import accounts, backup, enrolment, ingest, orders, releases, tables
from hub.config import Expected, Notify
from hub.doctor.grading import save_grade
from hub.programme import attention, notifications, sites
from hub.programme.rates import Rates, Sample
from tests.support.clinics import Clinic
from tests.support.records import an_id, at_hub, column, received, verdict


def events(database):
    found = attention.events(database, sites.sites(database))
    return [(event.kind, event.clinic) for event in found if event.kind != "never"]


def contacts(database):
    return {site.name: site.contact for site in sites.sites(database)}


def fall_silent(database, name, days):
    own = tables.appliances.c.name == name
    database.run(update(tables.appliances).where(own).values(last_seen=time.time() - days * 86400))


def test_a_silent_clinic_leads_and_only_fresh_contact_ends_it(database, manager, clinic):
    (status,) = Clinic("clinic-b").status(software="0.2.0").take()
    at_hub(database, status, *clinic.status().take())
    assert "Nothing needs a person" in manager.get("/programme").text
    fall_silent(database, "clinic-b", 9)
    will = status.model_copy(update={"online": False, "stream": None, "software": None})
    ingest.store_batch(database, [received(status)._replace(retained=True)])
    assert contacts(database) == {"clinic-a": "online", "clinic-b": "silent"}
    at_hub(database, will)
    page = manager.get("/programme").text
    assert page.index("Last heard from 9 days ago") < page.index("Silent 9 days") < page.index("/programme/clinic-a")
    assert re.findall(r"<td>(0\.\d\.0)", page) == ["0.2.0", "0.1.0"]
    at_hub(database, status)
    enrolment.revoke(database, "clinic-a")
    assert (contacts(database), events(database)) == ({"clinic-a": "revoked", "clinic-b": "online"}, [])
    assert "Online" not in manager.get("/programme/clinic-a").text


@pytest.fixture
def troubled(database, clinic):
    """One event of every kind but drift."""
    long_ago = datetime.now(UTC) - timedelta(days=15)
    clinic.screen("waits", "disputed", when=long_ago, urgent=True, number="MRN-1").screen("unheard", "disputed")
    clinic.photograph("waits", "right", "disputed", id=an_id("urgent"), priority="urgent", captured_at=long_ago)
    clinic.revise("waits", outcome="refer", reason="review_overdue")
    clinic.screen("late", "referable_dr", urgent=True, referral={"state": "booked", "due": date(2026, 1, 9)})
    with database.write() as connection:
        orders.add(connection, "clinic-a", BundleOffer(id=an_id("offer"), bundle="new", sha256="0" * 64), "0" * 64)
    clinic.acknowledge(an_id("offer"), "Its signature is wrong.").status(
        alarms={"disk": "<b>MRN-1.jpg</b> did not fit"}
    )
    at_hub(database, *clinic.take(), verdict(99, seq=None), *Clinic("clinic-b").status().take())
    save_grade(database, clinic.id("unheard", "left"), "doctor", grade=2)
    database.run(update(tables.results).values(issued=time.time() - 3600))
    fall_silent(database, "clinic-b", 4)
    kinds = ("urgent", "urgent", "unheard", "silent", "alarm", "message", "bundle")
    return [(kind, "clinic-b" if kind == "silent" else "clinic-a") for kind in kinds]


def test_the_overview_and_the_metrics_show_what_needs_a_person(database, troubled, manager, client):
    assert events(database) == troubled
    for path in ("/programme", "/programme/clinic-a"):
        page = manager.get(path).text
        assert all(text in page for text in ("Its signature is wrong.", "&lt;b&gt;MRN-1.jpg", "seq are required"))
    token = accounts.set_token(database, "prometheus", "metrics")
    text = client().get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(one.name.removeprefix("fundusbox_"), *one.labels.values()): one.value for one in samples}
    wanted = [("online", "clinic-a"), ("online", "clinic-b"), ("urgent_overdue", "clinic-a"), ("attention", "silent")]
    assert ([values[key] for key in wanted], "MRN" in text) == ([1, 0, 2, 1], False)


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
            self.send_response(server.answer)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer = [], 200
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_each_event_is_notified_once_with_no_patient_in_it(database, troubled, clinic, webhook):
    def channels(url):
        return notifications.channels(database.config.model_copy(update={"notify": Notify(urls=[url])}))

    def notify():
        notifications.notify(database, channels(f"json://127.0.0.1:{webhook.server_port}/hook"))
        return len(webhook.seen)

    webhook.answer = 500
    assert notify() == 1
    webhook.answer = 200
    assert (notify(), notify(), len(webhook.seen[1].splitlines())) == (2, 2, len(troubled) + 1)
    assert not re.search(r"MRN|[0-9a-f]{8}", webhook.seen[1])
    at_hub(database, *clinic.status().take())
    assert notify() == 2
    at_hub(database, *clinic.status(alarms={"disk": ""}).take())
    assert (notify(), webhook.seen[2].splitlines()[:-1]) == (3, ["clinic-a: Alarm: disk."])
    with pytest.raises(UserError, match="address 1"):
        channels("not an address")


def test_drift_is_reported_only_with_evidence(database):
    usual = ["no_dr"] * 7 + ["referable_dr", "disputed", "no_dr"]
    at_hub(database, *(verdict(f"b{seq}", usual[seq % 10], device="clinic-b", seq=seq) for seq in range(1, 101)))
    at_hub(database, *(verdict(seq, "blurred") for seq in range(1, 10)))
    assert events(database) == []
    at_hub(database, *(verdict(seq, "blurred") for seq in range(10, 30)))
    assert events(database) == [("drift", "clinic-a")]


def test_missing_half_of_all_disease_does_not_pass(database, manager):
    # At 10% prevalence. The last two are graded here, and the rest are put in as they would have been stored.
    kinds = [(False, True)] * 180 + [(False, False)] * 9 + [(True, True)] * 9
    at_hub(
        database,
        *(verdict(seq, archive=True) for seq in range(1, 199)),
        verdict(199, why="audit"),
        verdict(200, "referable_dr", "audit"),
    )
    shared = {"device": "clinic-a", "day": int(time.time() // 86400), "weight": 20}
    with database.write() as connection:
        rows = [
            shared | {"verdict": an_id(n), "referred": kind[0], "agreed": kind[1]} for n, kind in enumerate(kinds, 1)
        ]
        connection.execute(insert(tables.audits), rows)
    for number in (199, 200):
        save_grade(database, an_id(number), "doctor", grade=2)
    rates = sites.sites(database, "clinic-a")[0].rates
    assert [str(rates.of(name)) for name in ("agreement", "missed", "found")] == ["95%", "5.3%", "50%"]
    assert "Disease missed among routine photographs is 5.3%" in manager.get("/programme").text
    assert "10 of 190" in manager.get("/programme/clinic-a").text


def test_the_audit_is_weighted_by_the_chance_of_being_sent(database):
    # Every referral is sent, and one routine photograph in twenty. A fellow eye is no fair sample.
    made = [
        verdict(1, why="audit"),
        verdict(2, why="fellow"),
        *(verdict(n, "referable_dr", "referral") for n in range(3, 8)),
    ]
    at_hub(database, *made)
    for one in made:
        save_grade(database, one.id, "doctor", grade=2)
    assert sites.sites(database, "clinic-a")[0].rates.of("found").share == 5 / 25


def test_no_share_of_disease_is_claimed_until_a_routine_photograph_is_audited(database, manager):
    for one, shown in ((verdict(1, "referable_dr", "referral"), False), (verdict(2, why="audit"), True)):
        at_hub(database, one)
        save_grade(database, one.id, "doctor", grade=2)
        page = manager.get("/programme").text
        assert ("of referrals were confirmed" in page, "of the disease was referred" in page) == (True, shown)


def test_an_installed_bundle_reads_withdrawn_once_the_clinic_has_given_it_up(database, clinic):
    offer, withdrawal = BundleOffer(id=an_id(1), bundle="new", sha256="0" * 64), Withdrawal(id=an_id(2), bundle="new")
    with database.write() as connection:
        orders.add(connection, "clinic-a", offer, offer.sha256)
        orders.add(connection, "clinic-a", withdrawal, "new")
    for order, word in ((offer, None), (withdrawal, "withdrawn")):
        at_hub(database, *clinic.acknowledge(order.id).take())
        assert sites.offers(database, "clinic-a") == [("new", "done", word)]


def test_a_model_that_misses_little_raises_nothing():
    audits = {(False, True): 900, (False, False): 10, (True, True): 90, (True, False): 30}
    rates = Rates(audits={kind: Sample(count, 20 * count, 400 * count) for kind, count in audits.items()})
    assert rates.drift(Expected()) == {}


def test_an_urgent_referral_with_no_patient_needs_a_person_until_it_is_filed(database, clinic, manager):
    earlier = {"visit": False, "captured_at": datetime.now(UTC) - timedelta(hours=2)}
    clinic.photograph("just now", reason="referable_dr", priority="urgent", visit=False)
    clinic.photograph("old", reason="referable_dr", priority="urgent", archive=True, **earlier)
    clinic.photograph("moderate", reason="referable_dr", why="referral", **earlier)
    at_hub(database, *clinic.take())
    assert events(database) == []
    clinic.photograph("severe", reason="referable_dr", why="referral", priority="urgent", **earlier)
    at_hub(database, *clinic.take())
    for name, grade, count in [("severe", None, 1), ("moderate", 4, 2), ("severe", 2, 1)]:
        save_grade(database, clinic.id(name, "left"), "doctor", grade=grade)
        assert sites.sites(database, "clinic-a")[0].urgent_unfiled == count
    link = re.search(r'href="([^"]+)">clinic-a</a>\s+1 photograph referred urgently', manager.get("/programme").text)
    assert clinic.id("moderate", "left")[:8] in manager.get(html.unescape(link[1])).text
    at_hub(database, *clinic.file(clinic.id("moderate", "left"), "somebody").take())
    assert events(database) == []


def test_a_refused_withdrawal_needs_a_person_while_that_bundle_is_in_use(database, clinic, manager):
    at_hub(database, *clinic.status(software="0.2.0", bundle="bad").take())
    releases.withdraw(database, "bad", ["clinic-a"])
    at_hub(database, *clinic.acknowledge(*column(database, "SELECT id FROM orders"), "There is none behind it").take())
    assert events(database) == [("bundle", "clinic-a")]
    assert all("There is none behind it" in manager.get(page).text for page in ("/programme", "/log"))
    at_hub(database, *clinic.status(software="0.2.0", bundle="better").take())
    assert events(database) == []


def test_a_hub_with_patients_and_no_backup_says_so(database, clinic):
    at_hub(database, *clinic.status().take())
    database.run(update(tables.streams).values(began=time.time() - 3 * 86400))
    assert events(database) == []
    at_hub(database, *clinic.screen("one").take())
    assert events(database) == [("backup", "")]
    backup.back_up(database, io.BytesIO())
    assert events(database) == []
    database.run(update(tables.access_log).values(at=time.time() - 8 * 86400))
    assert events(database) == [("backup", "")]
    database.config = database.config.model_copy(update={"backed_up_elsewhere": True})
    assert events(database) == []
