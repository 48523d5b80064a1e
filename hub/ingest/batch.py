"""Stores a batch of appliances' messages in one transaction, and gives the receipts."""

import logging
import time
from typing import Any

from sqlalchemy import Connection, delete, select, update

from appliance.common.mqtt import Received
from appliance.protocol.messages import Ack, BundleOffer, Erase, Erased, Filing, Image, Receipt, Verdict, Visit
from hub import erasure, orders
from hub import log as access_log
from hub import tables as t
from hub.database import Database, among, lock_clinics, put
from hub.ingest import photographs, statuses, streams
from hub.ingest.reading import Reading, note_refusals, set_aside
from hub.programme import settling

log = logging.getLogger(__name__)


def store_batch(database: Database, batch: list[Received]) -> list[tuple[str, Receipt]]:
    addressed = [(received, levels[1], levels[2]) for received in batch for levels in [received.topic.split("/")]]
    reading = Reading()
    with database.write() as connection:
        clinics = lock_clinics(connection, (device for _, device, _ in addressed))
        for received, device, kind in addressed:
            if device not in clinics or clinics[device].revoked or clinics[device].observer:
                log.warning("Refused a message from %r, which is not enrolled", device)
            elif received.payload:  # an empty one only clears a retained message
                reading.add(received, device, kind)
        note_refusals(connection, reading)
        statuses.store(connection, reading, clinics)
        erasing = _store(database, connection, reading)
        receipts = streams.advance(connection, reading.arrived)
        statuses.note_contact(connection, reading)
    if erasing:
        database.scrub()
    return receipts


def catch_up(database: Database) -> None:
    """After an upgrade or a restore: work out the results that are missing, and read what was set aside."""
    settling.settle_everything(database)
    aside = t.set_aside.c
    for (device,) in database.all(select(aside.device).distinct()):
        reading = Reading(again=True)
        with database.write() as connection:
            lock_clinics(connection, [device])
            taken = delete(t.set_aside).where(aside.device == device).returning(aside.seq, aside.kind, aside.payload)
            for _, kind, payload in sorted(connection.execute(taken)):
                reading.add(Received("", payload), device, kind)
                if sum(map(len, reading.by_kind.values())) >= 2000:
                    _store(database, connection, reading)
                    reading.by_kind.clear()
            _store(database, connection, reading)
            if not reading.refused:
                connection.execute(delete(t.refusals).where(t.refusals.c.device == device))
        database.scrub()


def _store(database: Database, connection: Connection, reading: Reading) -> bool:
    """Returns whether anything was erased."""
    of = reading.by_kind
    erasing = [gone for gone in of[Erased] if erasure.forget(database, connection, gone.device, gone.ids)]
    for gone in erasing:
        access_log.note(connection, gone.device, "erased a patient", "at the clinic")
    subjects = {(one.device, one.id) for one in of[Verdict] + of[Visit]}
    subjects |= {(one.device, one.verdict) for one in of[Filing] + of[Image]}
    subjects |= {(row["device"], row["subject"]) for row in reading.unreadable}
    erased = erasure.tombstones(connection, subjects)
    set_aside(connection, reading, erased)
    touched = photographs.store(
        connection,
        [one for one in of[Verdict] if (one.device, one.id) not in erased],
        [one for one in of[Filing] + of[Image] if (one.device, one.verdict) not in erased],
    )
    touched |= _store_visits(connection, [one for one in of[Visit] if (one.device, one.id) not in erased])
    for device, patient in {(one.device, one.patient) for one in of[Visit] if (one.device, one.id) in erased}:
        erasure.order(connection, device, patient)  # its clinic still has it, as after a restore
    obeyed = [_acknowledge(connection, ack) for ack in of[Ack]]
    settling.settle_visits(connection, touched)
    return bool(erasing) or Erase.kind in obeyed


def _store_visits(connection: Connection, visits: list[Visit]) -> set[settling.VisitKey]:
    """The highest revision holds. A restored appliance counts again, in a new stream."""
    if not visits:
        return set()
    columns, now = t.visits.c, time.time()
    query = select(columns.device, columns.id, columns.stream, columns.revision).where(
        among(columns.device, {visit.device for visit in visits}), among(columns.id, {visit.id for visit in visits})
    )
    latest: dict[Any, Any] = {(row.device, row.id): row for row in connection.execute(query)}
    for visit in visits:
        before = latest.get((visit.device, visit.id))
        if not before or visit.stream != before.stream or visit.revision > before.revision:
            latest[visit.device, visit.id] = visit
    newer = {key: visit for key, visit in latest.items() if isinstance(visit, Visit)}
    rows = [
        visit.model_dump(include={"device", "id", "stream", "patient", "revision"})
        | {"body": visit.model_dump_json(), "received": now}
        for visit in newer.values()
    ]
    put(connection, t.visits, rows, keep=["received"])
    return set(newer)


def _acknowledge(connection: Connection, ack: Ack) -> str | None:
    """Returns the order's kind."""
    own = (t.orders.c.id == ack.order, t.orders.c.device == ack.device)
    done = update(t.orders).where(*own, t.orders.c.state != orders.DONE).values(state=orders.DONE, refused=ack.refused)
    kind: str | None = connection.scalar(done.returning(t.orders.c.kind))
    if kind == Erase.kind and not ack.refused:  # the order is the last place that holds the pseudonym
        connection.execute(delete(t.orders).where(*own))
    if kind == BundleOffer.kind:
        action = "refused a bundle" if ack.refused else "installed a bundle"
        access_log.note(connection, str(ack.device), action, ack.refused or "")
    return kind
