"""Erases verdicts and visits, and leaves tombstones so that no resend brings them back."""

import re
from typing import Any

from sqlalchemy import Connection, case, delete, or_, select, union, update

from appliance.common.errors import UserError
from appliance.common.files import write_durably
from appliance.protocol.messages import Erase, Erased
from hub import log, orders
from hub import tables as t
from hub.database import Database, among, in_parts, lock_clinics, upsert
from hub.doctor import cases
from hub.programme.ids import SHORT_ID, starts_with
from hub.programme.settling import settle_visits

LIST = "erasures.txt"  # see erasure_list.py
_IDS_IN_AN_ORDER = 1000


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


def lost_to_clinic(connection: Connection, gone: Erased) -> list[str]:
    """The same patients' visits that a restore took from the clinic, which therefore cannot name them."""
    visits, verdicts = t.visits.c, t.verdicts.c
    patients = select(t.results.c.patient).where(
        t.results.c.device == gone.device, among(t.results.c.id, gone.ids), t.results.c.outcome != "withdrawn"
    )
    earlier = select(visits.id).where(visits.device == gone.device, visits.stream != gone.stream)
    if not (lost := connection.scalars(earlier.where(visits.patient.in_(patients))).all()):
        return []
    return [*lost, *connection.scalars(select(verdicts.id).where(verdicts.visit.in_(set(lost) - set(gone.ids))))]


def order(connection: Connection, device: str, patient: str | None, ids: list[str]) -> None:
    """Have the clinic erase them too."""
    subject = patient or f"erase {ids[0]}"  # not the bare id, whose orders go when it is forgotten
    unanswered = t.orders.c.device == device, t.orders.c.subject == subject
    connection.execute(delete(t.orders).where(*unanswered, t.orders.c.state == orders.DONE))
    if not connection.scalar(select(t.orders.c.n).where(*unanswered)):
        orders.add(connection, device, Erase(id=orders.new_id(), patient=patient, ids=ids[:_IDS_IN_AN_ORDER]), subject)


def _find(connection: Connection, typed: str, site: str | None) -> tuple[str, str | None, str | None]:
    """The clinic, and the patient or else a photograph with none. Ids may be whole, or as the pages shorten them."""
    start = typed.strip().lower()
    if not re.fullmatch(SHORT_ID, start):
        raise UserError("give a pseudonym, or the id of a visit or a photograph: its first 8 characters or more")
    queries = []
    for column in (t.verdicts.c.patient, t.verdicts.c.id, t.results.c.patient, t.results.c.id):
        own = column.table.c
        queries.append(
            select(own.device, own.patient, case((own.patient.is_(None), own.id))).where(starts_with(column, start))
        )
    found = [row for row in connection.execute(union(*queries)) if site in (None, row.device)]
    if not found:
        raise UserError(f"no patient, visit or photograph has the id {start}" + (f" at {site}" if site else ""))
    if len({row[1:] for row in found}) > 1:
        raise UserError(f"{start} fits {len(found)} patients; Results shows each one's whole pseudonym")
    if len(found) > 1:  # version 0.1.0 gave the same pseudonyms on every copy of one disk
        sites = " and ".join(sorted(row.device for row in found))
        raise UserError(f"{sites} each have a patient {start}. Give --site, or the id of one of their visits")
    device, patient, photograph = found[0]
    return device, patient, photograph


def _with_kin(connection: Connection, device: str, photograph: str) -> list[str]:
    """Its twins and its unfinished first reading, where those have no patient either."""
    own = t.verdicts.c
    links = connection.execute(select(own.id, own.twin_of, own.replaces).where(own.id == photograph)).one()
    near = (column.in_(list(filter(None, links))) for column in (own.id, own.twin_of, own.replaces))
    return list(connection.scalars(select(own.id).where(own.device == device, own.patient.is_(None), or_(*near))))


def erase_patient(database: Database, typed: str, site: str | None = None) -> int:
    """Or a photograph with no patient. The appliance is ordered to do the same. Returns the number of verdicts."""
    places = (t.verdicts.c.id, t.visits.c.id, t.amendments.c.verdict, t.set_aside.c.subject)
    with database.write() as connection:
        device, patient, photograph = _find(connection, typed, site)
        lock_clinics(connection, [device])
        if photograph:
            ids = _with_kin(connection, device, photograph)
        else:
            own = union(*(select(place).filter_by(device=device, patient=patient) for place in places))
            ids = sorted(filter(None, connection.scalars(own)))
        count = len(connection.scalars(select(t.verdicts.c.id).where(among(t.verdicts.c.id, ids))).all())
        listed = database.folder / LIST
        before = listed.read_bytes() if listed.exists() else b""
        write_durably(listed, before + "".join(f"{device} {one}\n" for one in ids).encode())
        forget(database, connection, device, ids)
        order(connection, device, patient, ids)
        log.note(connection, log.COMMAND_LINE, "erased a patient", f"of {device}")
    database.scrub()
    return count
