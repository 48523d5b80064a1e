"""Erases verdicts and visits, and leaves tombstones so that no resend brings them back."""

import re
from typing import Any

from sqlalchemy import Connection, delete, select, union, update

from appliance.common.errors import UserError
from appliance.protocol.messages import Erase
from hub import log, orders
from hub import tables as t
from hub.database import Database, among, in_parts, lock_clinics, upsert
from hub.doctor import cases
from hub.programme.ids import SHORT_ID, starts_with
from hub.programme.settling import settle_visits


def tombstones(connection: Connection, subjects: set[tuple[Any, Any]]) -> set[tuple[str, str]]:
    """Of these pairs of device and id, at least those that were erased."""
    devices = among(t.erased.c.device, {device for device, _ in subjects})
    return {
        (row.device, row.id)
        for ids in in_parts({own for _, own in subjects if own})
        for row in connection.execute(select(t.erased).where(devices, among(t.erased.c.id, ids)))
    }


def forget(database: Database, connection: Connection, device: str, ids: list[str]) -> int:
    """Returns how many records the hub held of them."""
    count = 0
    for part in in_parts(set(ids)):
        connection.execute(
            upsert(connection, t.erased).on_conflict_do_nothing(), [{"device": device, "id": one} for one in part]
        )
        for column in (t.amendments.c.verdict, t.set_aside.c.subject):
            early = delete(column.table).where(column.table.c.device == device, among(column, part))
            count += connection.execute(early).rowcount
        verdicts, visits = (
            connection.execute(select(table.c.id, visit).where(table.c.device == device, among(table.c.id, part))).all()
            for table, visit in ((t.verdicts, t.verdicts.c.visit), (t.visits, t.visits.c.id))
        )
        if not (held := [row[0] for row in (*verdicts, *visits)]):
            continue
        cases.forget(database, connection, device, held)
        for column in (t.verdicts.c.id, t.visits.c.id, t.orders.c.subject):
            connection.execute(delete(column.table).where(column.table.c.device == device, column.in_(held)))
        connection.execute(update(t.access_log).where(t.access_log.c.subject.in_(held)).values(subject=log.ERASED))
        settle_visits(connection, {(device, visit) for _, visit in verdicts if visit})
        count += len(held)
    return count


def order(connection: Connection, device: str, patient: str) -> None:
    """Have the clinic erase them too."""
    if not connection.scalar(select(t.orders.c.n).where(t.orders.c.device == device, t.orders.c.subject == patient)):
        orders.add(connection, device, Erase(id=orders.new_id(), patient=patient), patient)


def _patient_of(connection: Connection, typed: str) -> str:
    """From a pseudonym, or the id of a visit or a photograph, whole or as the pages shorten it."""
    start = typed.strip().lower()
    if not re.fullmatch(SHORT_ID, start):
        raise UserError("give a pseudonym, or the id of a visit or a photograph: its first 8 characters or more")
    columns = (t.verdicts.c.patient, t.verdicts.c.id, t.results.c.patient, t.results.c.id)
    found = connection.scalars(
        union(*(select(column.table.c.patient).where(starts_with(column, start)) for column in columns))
    ).all()
    if len(found) > 1:
        raise UserError(f"{start} fits {len(found)} patients; Results shows each one's whole pseudonym")
    if not found:
        raise UserError(f"no patient, visit or photograph has the id {start}")
    if found[0] is None:
        raise UserError(f"the photograph {start} has no patient")
    return str(found[0])


def erase_patient(database: Database, typed: str) -> int:
    """The appliance is ordered to do the same. Returns how many verdicts there were."""
    places = (t.verdicts.c.id, t.visits.c.id, t.amendments.c.verdict, t.set_aside.c.subject)
    with database.write() as connection:
        patient = _patient_of(connection, typed)
        own = union(*(select(place.table.c.device, place).where(place.table.c.patient == patient) for place in places))
        devices = lock_clinics(connection, connection.scalars(own).all())
        rows = connection.execute(own).all()
        count = len(connection.scalars(select(t.verdicts.c.id).where(t.verdicts.c.patient == patient)).all())
        for device in devices:
            forget(database, connection, device, [subject for at, subject in rows if at == device and subject])
            order(connection, device, patient)
            log.note(connection, log.COMMAND_LINE, "erased a patient", f"of {device}")
    database.scrub()
    return count
