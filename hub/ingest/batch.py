"""Stores a batch of appliances' messages in one transaction, and gives the receipts."""

import logging

from sqlalchemy import Connection, delete, select

from appliance.common.mqtt import Received
from appliance.protocol.messages import Ack, Erase, Erased, Filing, Image, Receipt, Verdict, Visit
from hub import erasure, erasure_list
from hub import log as access_log
from hub import tables as t
from hub.database import Database, lock_clinics
from hub.ingest import acks, photographs, statuses, streams, visits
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
    erasure_list.apply_text(database, erasure_list.text(database))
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
    erasing = [
        gone
        for gone in of[Erased]
        if erasure.forget(database, connection, gone.device, gone.ids + erasure.lost_to_clinic(connection, gone))
    ]
    for gone in erasing:
        access_log.note(connection, gone.device, "erased a patient", "at the clinic")
    graded = [ack for ack in of[Ack] if ack.review]
    subjects = {(one.device, one.id) for one in of[Verdict] + of[Visit]}
    subjects |= {(one.device, one.verdict) for one in of[Filing] + of[Image]}
    subjects |= {(ack.device, ack.review.verdict) for ack in graded}
    subjects |= {(row["device"], row["subject"]) for row in reading.unreadable}
    erased = erasure.tombstones(connection, subjects)
    set_aside(connection, reading, erased)
    current = visits.claimed(connection, [one for one in of[Visit] if (one.device, one.id) not in erased])
    touched = photographs.store(
        connection,
        [one for one in of[Verdict] if (one.device, one.id) not in erased],
        [one for one in of[Filing] + of[Image] if (one.device, one.verdict) not in erased]
        + acks.lost_grades(connection, [ack for ack in graded if (ack.device, ack.review.verdict) not in erased]),
    )
    touched |= visits.store(connection, current)
    obeyed = [acks.store(connection, ack) for ack in of[Ack]]
    for one in of[Visit] + of[Verdict]:
        if (one.device, one.id) in erased:  # its clinic still has it, as after a restore
            erasure.order(connection, one.device, one.patient if isinstance(one, Visit) else None, [one.id])
    settling.settle_visits(connection, touched)
    return bool(erasing) or Erase.kind in obeyed
