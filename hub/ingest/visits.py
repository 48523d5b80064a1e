"""Stores visits, each once, however often its appliance has been restored, copied or renamed."""

import json
import time
from typing import Any

from sqlalchemy import Connection, delete, select, update

from appliance.protocol.messages import Visit
from hub import tables as t
from hub.database import among, put
from hub.doctor.tables import cases
from hub.programme.settling import VisitKey


def claimed(connection: Connection, visits: list[Visit]) -> list[Visit]:
    """Without those that came along in a copy of another clinic's disk. A revoked name's pass to its successor."""
    if not visits:
        return []
    query = select(t.visits.c.id, t.visits.c.device, t.appliances.c.revoked).join(t.appliances)
    holders: dict[str, dict[str, bool]] = {}
    for row in connection.execute(query.where(among(t.visits.c.id, {visit.id for visit in visits}))):
        holders.setdefault(row.id, {})[row.device] = row.revoked
    own = []
    for visit in visits:
        held = holders.setdefault(visit.id, {})
        if visit.device not in held and all(held.values()):
            for former in held:
                _hand_over(connection, visit, former)
            held[str(visit.device)] = False
        own += [visit] * (visit.device in held)
    return own


def _hand_over(connection: Connection, visit: Visit, former: str) -> None:
    ids = select(t.verdicts.c.id).where(t.verdicts.c.visit == visit.id)
    for column in (cases.c.id, t.audits.c.verdict, t.orders.c.subject, t.verdicts.c.id):
        theirs = column.table.c.device == former, column.in_(ids)
        connection.execute(update(column.table).where(*theirs).values(device=visit.device))
    connection.execute(delete(t.visits).filter_by(device=former, id=visit.id))


def store(connection: Connection, visits: list[Visit]) -> set[VisitKey]:
    """The highest revision holds. A restored appliance counts again, in a new stream."""
    if not visits:
        return set()
    columns, now = t.visits.c, time.time()
    query = select(t.visits).where(among(columns.patient, {visit.patient for visit in visits}))
    held = connection.execute(query).all()
    latest: dict[Any, Any] = {(row.device, row.id): row for row in held}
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
    streams = {(visit.device, visit.patient): visit.stream for visit in newer.values()}
    listed = {(visit.device, verdict) for visit in newer.values() for verdict in visit.verdicts}
    for row in held:
        key, stream = (row.device, row.id), streams.get((row.device, row.patient), row.stream)
        if stream != row.stream and any((row.device, one) in listed for one in json.loads(row.body)["verdicts"]):
            drop_if_superseded(connection, key, stream)
    return set(newer)


def drop_if_superseded(connection: Connection, key: VisitKey, stream: str | None) -> None:
    """A visit that a restore took from its clinic, once `stream` has filed all its photographs elsewhere."""
    device, visit = key
    if not connection.scalar(select(t.verdicts.c.n).filter_by(visit=visit).limit(1)):
        connection.execute(delete(t.visits).filter_by(device=device, id=visit).where(t.visits.c.stream != stream))
