"""Empties the outbox to the broker, and takes in what the hub sends back."""

import logging
import queue
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from pydantic import ValidationError

from appliance.cases.results import Results
from appliance.common.errors import first_problem
from appliance.common.mqtt import Acknowledged, Connection, Events, Received, connect
from appliance.health import Health
from appliance.link import copies, rulings
from appliance.link.resending import Resender
from appliance.link.sync import describe
from appliance.protocol.messages import (
    FROM_HUB,
    MAX_MESSAGE_BYTES,
    BundleOffer,
    Erase,
    ImageRequest,
    Receipt,
    Review,
    Ruling,
    Status,
    Withdrawal,
    topic,
)
from appliance.store import captures, erasure, outbox, visits

log = logging.getLogger(__name__)
_WINDOW = 20
_HEARTBEAT = 30  # seconds; the hub answers each status with a receipt
_HUB_SILENT = 100
_ACK_TIMEOUT = 120
_SET_ASIDE = 60  # a message that the broker will not take waits this long, while the rest go out
_STRIKES = 3


class Publisher:
    def __init__(
        self, results: Results, health: Health, status: Callable[[], Status], hub_is_back: Callable[[], None]
    ) -> None:
        self._results, self._store, self._config = results, results.store, results.config
        self._health, self._status, self._hub_is_back = health, status, hub_is_back
        self._events = Events()
        self._resender = Resender()
        self._in_flight: dict[int, tuple[int, float]] = {}  # by packet id: seq, and when it was sent
        self._acknowledged: set[int] = set()
        self._set_aside: dict[int, float] = {}
        self._strikes: Counter[int] = Counter()
        self._announced: tuple[Status | None, float] = (None, 0)
        self._last_receipt: float | None = None
        self._started, self._pause = time.monotonic(), 0.5
        self.connected = False

    @property
    def hub_answers(self) -> bool:
        return self.connected and self._last_receipt is not None and time.monotonic() - self._last_receipt < _HUB_SILENT

    def wake(self) -> None:
        self._events.put(None)

    def run(self, stop: threading.Event) -> None:
        device = self._config.device
        offline = (topic(device, Status.kind), Status(device=device, online=False).model_dump_json(exclude_none=True))
        while not stop.is_set():
            self._health.beat("mqtt")
            self._events, self._in_flight, self._announced = Events(), {}, (None, 0)
            try:
                connection = connect(self._config.broker, device, self._events, offline)
            except OSError as error:
                self._health.alarm("broker", f"The broker cannot be reached ({describe(error)}). Results wait here.")
            else:
                self._health.alarm("broker", None)
                try:
                    self._serve(connection, stop)
                finally:
                    self.connected = False
                    connection.publish(*offline, retain=True)
                    connection.close()
            # Jitter keeps a programme's appliances from all returning in the same instant.
            stop.wait(self._pause * random.uniform(0.5, 1))
            self._pause = min(2 * self._pause, 10)

    def _serve(self, connection: Connection, stop: threading.Event) -> None:
        # With no hub enrolled, nobody on the broker may grade, erase or update.
        connection.subscribe(
            [topic(self._config.device, kind) for kind in (FROM_HUB if self._config.hub else [Receipt.kind])]
        )
        self.connected = True
        while not stop.is_set() and not connection.lost.is_set():
            self._health.beat("mqtt")
            self._announce(connection)
            self._send(connection)
            self._take_events(timeout=1)
            if any(time.monotonic() - sent > _ACK_TIMEOUT for _, sent in self._in_flight.values()):
                break
        self._take_events(timeout=0.2 if self._in_flight else 0)
        if self._in_flight and not stop.is_set():
            # A broker drops the connection over an oversized message. Find it by sending one at a time.
            oldest = min(seq for seq, _ in self._in_flight.values())
            self._strikes[oldest] += 1
            if self._strikes[oldest] >= _STRIKES:
                self._hold_back(oldest, "it closes the connection")

    def _announce(self, connection: Connection) -> None:
        last, when = self._announced
        age = time.monotonic() - when
        if last is None or age >= 1:
            quiet = time.monotonic() - (self._last_receipt or self._started) > _HUB_SILENT
            self._health.alarm(
                "hub", "The hub has stopped confirming results. They wait here." if self._config.hub and quiet else None
            )
            status = self._status()
            same = last and status.model_dump(exclude={"disk_free_mb"}) == last.model_dump(exclude={"disk_free_mb"})
            urgent = last is None or (status.alarms, status.bundle) != (last.alarms, last.bundle)
            if urgent or age >= (_HEARTBEAT if same and not status.messages_waiting else 5):
                connection.publish(topic(status.device, Status.kind), status.model_dump_json(), retain=True)
                self._announced = (status, time.monotonic())

    def _send(self, connection: Connection) -> None:
        now = time.monotonic()
        if lost := self._resender.take(outbox.last_seq(self._store), now):
            outbox.send_again(self._store, *lost)
        resting = [seq for seq, until in self._set_aside.items() if until > now]
        room = (1 if self._strikes.keys() - self._set_aside.keys() else _WINDOW) - len(self._in_flight)
        busy = [*resting, *self._acknowledged, *(seq for seq, _ in self._in_flight.values())]
        for message in outbox.unsent(self._store, self._config.device, busy, max(0, room)):
            self._in_flight[connection.publish(topic(self._config.device, message.kind), message.payload)] = (
                message.seq,
                now,
            )

    def _take_events(self, timeout: float) -> None:
        with suppress(queue.Empty):
            event = self._events.get(timeout=timeout)
            while True:
                if isinstance(event, Received):
                    self._receive(event)
                elif isinstance(event, Acknowledged) and event.mid in self._in_flight:
                    self._settle(self._in_flight.pop(event.mid)[0], event.refusal)
                event = self._events.get_nowait()
        if self._acknowledged:
            outbox.mark_sent(self._store, self._acknowledged)
            self._acknowledged.clear()

    def _settle(self, seq: int, refusal: str | None) -> None:
        self._pause = 0.5
        self._strikes.pop(seq, None)
        if refusal:
            self._hold_back(seq, refusal)
            return
        self._acknowledged.add(seq)
        if self._set_aside.pop(seq, None) and not self._set_aside:
            self._health.alarm("message_refused", None)

    def _hold_back(self, seq: int, why: str) -> None:
        self._set_aside[seq] = time.monotonic() + _SET_ASIDE
        self._health.alarm(
            "message_refused", f"The broker refuses a message ({why}). Check its ACL and its size limit."
        )

    def _receive(self, received: Received) -> None:
        kind = FROM_HUB.get(received.topic.rpartition("/")[2])
        if kind is None or len(received.payload) > MAX_MESSAGE_BYTES:
            return
        try:
            message = kind.model_validate_json(received.payload)
        except ValidationError as error:
            log.warning("Ignored a malformed %s message: %s", kind.kind, first_problem(error))
            return
        if isinstance(message, Receipt):
            self._take_receipt(message)
        elif self._config.hub and not outbox.already_obeyed(self._store, message):
            self._obey(message)

    def _take_receipt(self, receipt: Receipt) -> None:
        store, last_seq = self._store, outbox.last_seq(self._store)
        if receipt.stream != store.get("stream"):
            return
        if copies.notice(store, receipt):
            self._announced, self._resender = (None, 0), Resender()
            return
        for code, text in copies.alarms(store).items():
            self._health.alarm(code, text)
        news = (receipt.epoch, receipt.stored) != (store.get("epoch"), store.get("stored"))
        if news:
            store.set_all(epoch=receipt.epoch, stored=receipt.stored)
        if news or not self.hub_answers:
            self._hub_is_back()
        self._last_receipt, self._pause = time.monotonic(), 0.5
        self._resender.receipt(receipt.stored, last_seq, self._last_receipt)

    def _obey(self, order: Review | ImageRequest | BundleOffer | Withdrawal | Ruling | Erase) -> None:
        if isinstance(order, Ruling | Withdrawal):
            rulings.obey(self._store, self._config, order)  # it acknowledges, or refuses
            return
        if isinstance(order, BundleOffer):
            self._store.set("offer", order.model_dump_json())  # acknowledged once it is installed or refused
            self._hub_is_back()
            return
        if isinstance(order, ImageRequest):
            visits.add_errand(self._store, order.visit, order.id)  # acknowledged once the images are ready
            return
        if isinstance(order, Review):
            self._results.add_review(order)  # kept even so: the file may be about to be screened again
            known = captures.is_known(self._store, order.verdict)
        else:
            known = erasure.obey(self._store, order)
        outbox.acknowledge(self._store, order.id, None if known else "This appliance does not hold that record.")
