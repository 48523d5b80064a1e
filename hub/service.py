"""`fundusbox-hub run`: the broker if it is embedded, the MQTT client, and the web server."""

import gc
import logging
import queue
import threading
import time
from contextlib import ExitStack, suppress

from paho.mqtt.enums import MQTTProtocolVersion

from appliance.common.mqtt import Connection, Events, Received, connect
from appliance.common.serving import serve
from appliance.common.settings import Broker
from appliance.common.systemd import notify_systemd
from appliance.protocol.messages import FROM_APPLIANCE, Status, topic
from hub import acl, backup_alarm, enrolment, ingest, orders
from hub.broker import embedded_broker
from hub.database import Database, put
from hub.doctor import uploads
from hub.ingest.turns import Turns
from hub.programme import notifications
from hub.tables import meta
from hub.web.app import create_app

log = logging.getLogger(__name__)


def new_epoch(database: Database) -> None:
    with database.write() as connection:
        put(connection, meta, [{"key": "epoch", "value": orders.new_id()}])


def _gather(events: Events, turns: Turns) -> None:
    with suppress(queue.Empty):
        event = events.get(timeout=0 if turns else 0.5)
        time.sleep(0 if turns else 0.02)  # lets a burst gather into one commit
        while True:
            if isinstance(event, Received):
                turns.add(event)
            event = events.get_nowait()


def _exchange(database: Database, connection: Connection, events: Events, stop: threading.Event) -> None:
    # Hub processes share the sequenced topics. A shared subscription gets no retained message, so not the status.
    share = "$share/hub/" if connection.version == MQTTProtocolVersion.MQTTv5 else ""
    connection.subscribe([("" if kind == Status.kind else share) + topic("+", kind) for kind in FROM_APPLIANCE])
    turns = Turns()
    while not stop.is_set() and not connection.lost.is_set():
        notify_systemd("WATCHDOG=1")
        _gather(events, turns)
        if batch := turns.next_batch():
            for device, receipt in ingest.store_batch(database, batch):
                connection.publish(topic(device, receipt.kind), receipt.model_dump_json(), qos=0)
        for device, kind, payload in orders.take_due(database):
            connection.publish(topic(device, kind), payload)


def _keep_exchanging(database: Database, broker: Broker, stop: threading.Event) -> None:
    complaint = None
    while not stop.is_set():
        notify_systemd("WATCHDOG=1")
        try:
            events = Events()
            connection = connect(broker, broker.username or "", events)
            complaint = None
            try:
                _exchange(database, connection, events, stop)
            finally:
                connection.close()
        except OSError as error:
            if complaint != (complaint := str(error)):
                log.warning("The broker or the disk is out of reach: %s", error)
        except Exception:  # nothing without a receipt is lost: it will be sent again
            log.exception("A batch was not stored")
        stop.wait(1)


def run(database: Database, process: int, stop: threading.Event) -> None:
    config = database.config
    channels = notifications.channels(config)
    ingest.catch_up(database)
    acl.write_mosquitto_files(database)
    uploads.want_missing_images(database)
    new_epoch(database)
    backup_alarm.start_counting(database)
    with ExitStack() as running:
        broker = config.mqtt or Broker(url=running.enter_context(embedded_broker(database)))
        if not broker.username:
            broker = broker.model_copy(
                update={"username": enrolment.HUB_USERS[process - 1], "password": enrolment.hub_secret(database)}
            )
        exchange = threading.Thread(target=_keep_exchanging, args=(database, broker, stop), name="ingest", daemon=True)
        exchange.start()
        running.callback(exchange.join, 5)
        running.callback(stop.set)
        if channels:
            threading.Thread(target=notifications.keep_notifying, args=(database, channels, stop), daemon=True).start()
        web = config.web.model_copy(update={"port": config.web.port + process - 1})

        def ready() -> None:
            gc.freeze()  # each large batch sets off a full collection, which need not walk what the start has made
            log.info("Ready at %s", web.address("http"))
            notify_systemd("READY=1")

        serve(create_app(database), web, stop, ready)
