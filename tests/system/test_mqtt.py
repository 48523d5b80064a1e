"""Delivery through real brokers."""

import json

import pytest

from appliance.store import outbox
from appliance.store.database import Store
from deploy.synthetic import jpeg
from hub import enrolment
from tests.support.brokers import Mosquitto, Subscriber
from tests.support.ends import Appliance, Hub
from tests.support.pictures import photograph
from tests.support.processes import run, until
from tests.support.records import verdict


def fill_outbox(box, verdicts):
    store = Store(box.state)
    with store.transaction():
        for one in verdicts:
            outbox.enqueue(store, one, one.id)
    store.close()


def test_it_screens_with_no_broker_survives_kill_9_and_sends_each_verdict_once(rig):
    broker = Mosquitto(rig)
    box = Appliance(rig, broker.url).start()
    for number in range(3):
        (box.camera / f"{number}.jpg").write_bytes(photograph(number))
    box.wait_for(3)
    box.kill()
    subscriber = Subscriber(rig, broker.start().port)
    box.start()
    until(lambda: not box.query("SELECT 1 FROM outbox WHERE NOT sent"))
    box.kill()
    until(lambda: subscriber.of("status") and not subscriber.of("status")[-1]["online"])  # the last will
    (box.camera / "3.jpg").write_bytes(photograph(3))
    box.start()
    assert [one["seq"] for one in subscriber.wait_for("verdict", 4)] == [1, 2, 3, 4]
    late = Subscriber(rig, broker.port)
    assert (late.wait_for("status")[0]["device"], late.of("verdict")) == ("clinic-a", [])


def test_a_malformed_message_does_not_stop_the_next_verdict(rig, mosquitto):
    box, subscriber = Appliance(rig, mosquitto.url).start(), Subscriber(rig, mosquitto.port)
    subscriber.wait_for("status")
    for payload in (b"\xff", b"[]", b'{"stored": -1}', b"{" * 400_000):
        subscriber.publish("fundusbox/clinic-a/receipt", payload)
    (box.camera / "a.jpg").write_bytes(photograph())
    assert subscriber.wait_for("verdict")[0]["seq"] == 1
    until(lambda: "malformed receipt" in box.log)


def test_a_verdict_that_the_acl_denies_stays_pending_with_an_alarm(rig):
    (rig.folder / "acl").write_text("topic readwrite fundusbox/+/status\n")
    box = Appliance(rig, Mosquitto(rig, f"allow_anonymous true\nacl_file {rig.folder}/acl").start().url)
    fill_outbox(box, [verdict(1)])
    box.start()
    until(lambda: "Not authorized" in box.status()["alarms"].get("message_refused", ""))
    assert json.loads(box.command("status", "--json").stdout)["messages_waiting"] == 1


def test_one_oversized_message_does_not_block_the_rest(rig):
    broker = Mosquitto(rig, "allow_anonymous true\nmax_packet_size 2000").start()
    box, subscriber = Appliance(rig, broker.url), Subscriber(rig, broker.port)
    fill_outbox(box, [verdict(1), verdict(2, message="x" * 2000), verdict(3), verdict(4)])
    box.start()
    until(lambda: {one["seq"] for one in subscriber.of("verdict")} == {1, 3, 4})
    until(lambda: "message_refused" in box.status()["alarms"])


def test_a_backlog_of_1500_that_the_broker_acknowledged_and_lost_gives_1500_rows(rig):
    hub = Hub(rig, mosquitto=True)
    box = hub.appliance()
    fill_outbox(box, map(verdict, range(1500)))
    box.start()
    until(lambda: not box.query("SELECT 1 FROM outbox WHERE NOT sent"))
    hub.broker.kill()
    hub.broker.start()
    hub.start()
    until(lambda: hub.query("SELECT stored FROM streams") == [(1500,)])
    assert hub.count("verdicts") == 1500


@pytest.mark.parametrize("mosquitto", [False, True], ids=["embedded", "mosquitto"])
def test_an_appliance_writes_only_as_itself_and_reads_only_its_own(rig, mosquitto):
    hub = Hub(rig, mosquitto).start()
    box = hub.appliance("clinic-a")
    fill_outbox(box, [verdict(1)])
    box.start()
    until(lambda: hub.count("verdicts") == 1)
    watcher, secret = (
        Subscriber(rig, hub.mqtt_port, "watcher", hub.enrol("watcher", observer=True)),
        hub.enrol("clinic-b"),
    )

    assert Subscriber(rig, hub.mqtt_port).answer.is_failure
    assert Subscriber(rig, hub.mqtt_port, "clinic-a", secret, client_id="clinic-a").answer.is_failure
    other = Subscriber(rig, hub.mqtt_port, "clinic-b", secret, client_id="clinic-a")
    other.publish("fundusbox/clinic-a/verdict", verdict(2).model_dump_json())
    other.publish("fundusbox/clinic-b/review", "{}")
    other.publish("fundusbox/clinic-b/verdict", verdict(1, id="b" * 32, device="clinic-b").model_dump_json())
    other.wait_for("receipt")
    watcher.wait_for("verdict")
    assert {message.topic.split("/")[1] for message in other.seen} == {"clinic-b"}
    assert ([one["device"] for one in watcher.of("verdict")], watcher.of("review")) == (["clinic-b"], [])
    assert all(one["online"] for one in watcher.of("status"))

    enrolment.revoke(hub.database, "clinic-b")
    hub.reload_broker()
    assert Subscriber(rig, hub.mqtt_port, "clinic-b", secret).answer.is_failure


def test_the_embedded_broker_refuses_a_last_will_on_anothers_topic(rig):
    hub = Hub(rig).start()
    assert Subscriber(
        rig, hub.mqtt_port, "clinic-b", hub.enrol("clinic-b"), will=("fundusbox/clinic-a/erased", "{}")
    ).answer.is_failure


@pytest.mark.parametrize("authority", ["cert.pem", "ca.pem"])
def test_an_enrolled_kit_works_over_tls_and_an_untrusted_hub_is_refused(rig, disputed, authority):
    def certify(options):
        run("openssl", *f"req -x509 -newkey rsa:2048 -nodes {options}".split(), cwd=rig.folder)

    certify("-subj /CN=programme -keyout ca.key -out ca.pem")
    signer = "-CA ca.pem -CAkey ca.key" if authority == "ca.pem" else ""
    certify(f"-subj /CN=hub -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem {signer}")
    tls = {"cert_file": rig.folder / "cert.pem", "key_file": rig.folder / "key.pem"}
    hub = Hub(rig, web=tls, broker=tls, public={"ca_file": rig.folder / authority}).start()
    hub.command("enrol", "clinic-a", "--out", rig.folder / "kit")
    box = Appliance(rig, "")
    box.config = rig.folder / "kit/fundusbox.toml"
    text = (
        box.config.read_text().replace("/var/lib/fundusbox", str(box.state)).replace("/srv/fundus", str(box.camera))
        + "[page]\nenabled = false\n"
    )
    box.config.write_text(text.replace('ca_file = "ca.pem"', ""))
    assert box.command("check", expect=1).stdout.count("CERTIFICATE_VERIFY_FAILED") == 2
    box.config.write_text(text)
    (box.camera / "a.jpg").write_bytes(jpeg(disputed))
    box.start()
    until(lambda: hub.count("cases WHERE has_image") == 1)
