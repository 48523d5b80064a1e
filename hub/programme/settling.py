"""Keeps `results`, `audits` and each photograph's `result` true to the visits and the grades.

The caller has locked the clinics: see `lock_clinics`.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, select, update

from appliance.common.times import DAY
from appliance.protocol.messages import Visit
from appliance.protocol.vocabulary import Outcome, Reason, WhySent
from hub import tables as t
from hub.database import Database, among, in_parts, lock_clinics, put
from hub.doctor.tables import cases, grades
from hub.programme.final import Photograph, final_result
from hub.programme.periods import believed

VisitKey = tuple[str, str]  # device and id
# Sent by a draw whose chance is known. A fellow eye or a requested image is no fair sample.
_SAMPLED = (WhySent.AUDIT, WhySent.SHADOW, WhySent.REFERRAL)
_CLINICAL = ("outcome", "left_grade", "right_grade", "oedema", "findings", "doctor", "note", "patient")


def _photographs(connection: Connection, which: ColumnElement[bool]) -> list[Photograph]:
    wanted = [column for column in t.verdicts.c if column.name != "body"]
    rows = connection.execute(
        select(*wanted, cases.c.due, cases.c.grade.label("latest"), t.appliances.c.refers_mild)
        .join(t.appliances, t.appliances.c.name == t.verdicts.c.device)
        .outerjoin(cases, cases.c.id == t.verdicts.c.id)
        .where(which)
        .order_by(t.verdicts.c.n)
    ).all()
    given = defaultdict(list)
    for ids in in_parts({row.id for row in rows if row.latest} | {row.twin_of for row in rows if row.twin_of}):
        for grade in connection.execute(select(grades).where(grades.c.verdict.in_(ids)).order_by(grades.c.n)):
            given[grade.verdict].append(grade)
    # Its own reason shows the threshold that held when it was screened.
    shown = {Reason.ANY_DR: True, Reason.MILD_DR: False}
    return [
        Photograph(row, given[row.id] or given[row.twin_of], shown.get(row.reason, row.refers_mild)) for row in rows
    ]


def settle_grades(connection: Connection, device: str, verdicts: Iterable[str]) -> None:
    """After a doctor has graded these photographs."""
    settle_visits(connection, settle_photographs(connection, device, verdicts))


def settle_photographs(connection: Connection, device: str, verdicts: Iterable[str]) -> set[VisitKey]:
    """Returns their visits."""
    columns, ids = t.verdicts.c, list(verdicts)
    found = _photographs(connection, (columns.device == device) & (columns.id.in_(ids) | columns.twin_of.in_(ids)))
    changed = defaultdict(list)
    for one in found:
        if (one.result, one.urgent) != (one.row.result, one.row.urgent):
            changed[str(one.result), one.urgent].append(one.row.id)
    for (result, urgent), own in changed.items():
        connection.execute(update(t.verdicts).where(columns.id.in_(own)).values(result=result, urgent=urgent))
    connection.execute(delete(t.audits).where(t.audits.c.verdict.in_([one.row.id for one in found])))
    put(connection, t.audits, [_audit(one) for one in found if _is_audit(one)])
    return {(device, one.row.visit) for one in found if one.row.visit}


def _is_audit(one: Photograph) -> bool:
    row = one.row
    automatic = row.outcome in (Outcome.ROUTINE, Outcome.REFER) and row.why in _SAMPLED
    read = one.doctor and one.doctor.verdict == row.id and (one.doctor.grade is not None or one.diabetic_referral)
    return bool(automatic and read and not row.withdrawn)


def _audit(one: Photograph) -> dict[str, Any]:
    row, referred = one.row, one.row.outcome == Outcome.REFER
    return {
        "verdict": row.id,
        "device": row.device,
        "day": int(row.captured // DAY),
        "weight": 1 / row.chance,
        "referred": referred,
        "agreed": one.diabetic_referral == referred,
    }


def settle_visits(connection: Connection, keys: set[VisitKey]) -> None:
    for part in in_parts(keys, 2000):
        _settle(connection, set(part))


def _settle(connection: Connection, keys: set[VisitKey]) -> None:
    devices, ids = {device for device, _ in keys}, {own for _, own in keys}
    visits = connection.execute(
        select(t.visits).where(among(t.visits.c.device, devices), among(t.visits.c.id, ids))
    ).all()
    if not visits:
        return
    photographs = defaultdict(list)
    for one in _photographs(connection, among(t.verdicts.c.visit, ids)):
        photographs[one.row.device, one.row.visit].append(one)
    stored = connection.execute(select(t.results).where(among(t.results.c.id, ids))).mappings()
    before = {(row["device"], row["id"]): dict(row) for row in stored}
    changed = []
    for row in visits:
        key, visit = (row.device, row.id), Visit.model_validate_json(row.body)
        result = final_result(visit, believed(visit.started_at, row.received), photographs[key])
        old = before.get(key, {})
        revised = any(result[name] != old.get(name) for name in _CLINICAL)
        result["status"] = _status(result, photographs[key], old.get("status"), revised)
        if not result.items() <= old.items():
            issued = None if revised or result["status"] != old["status"] else old["issued"]
            changed.append(result | {"device": row.device, "id": row.id, "issued": issued})
    if changed:
        now = _tick(connection)
        put(connection, t.results, [row | {"changed": now, "issued": row["issued"] or now} for row in changed])


def _status(result: dict[str, Any], photographs: list[Photograph], before: str | None, revised: bool) -> str:
    """In FHIR's words. Only a doctor makes a result final."""
    if result["outcome"] == "withdrawn":
        return "entered-in-error"
    if before == "amended" or (before == "final" and revised) or any(len(one.grades) > 1 for one in photographs):
        return "amended"
    # The doctor has cleared an automatic referral, and the clinic has yet to confirm it.
    overruled = result["reason"] == "disease" and not any(one.result == Outcome.REFER for one in photographs)
    settled = result["outcome"] in ("routine", "refer") and not overruled
    return "final" if result["doctor"] and settled else "preliminary"


def _tick(connection: Connection) -> float:
    """A time later than that of every earlier change, in whole milliseconds.

    Its row stays locked until the commit, so whoever asks for changes since the last one seen misses none,
    even when the clock steps back or two hub processes commit out of turn.
    """
    own = t.meta.c.key == "changed"
    last = int(connection.execute(select(t.meta.c.value).where(own).with_for_update()).scalar_one())
    now = max(int(time.time() * 1000), last + 1)
    connection.execute(update(t.meta).where(own).values(value=str(now)))
    return now / 1000


def settle_everything(database: Database) -> None:
    """If a migration has asked for it. It can be interrupted and run again."""
    mark = t.meta.c.key == "unsettled"
    if not database.one(select(t.meta).where(mark)):
        return
    for (device,) in database.all(select(t.appliances.c.name)):
        with database.write() as connection:
            lock_clinics(connection, [device])
            graded = select(cases.c.id).where(cases.c.device == device, cases.c.grade.is_not(None))
            for ids in in_parts(connection.scalars(graded)):
                settle_photographs(connection, device, ids)
            visits = connection.scalars(select(t.visits.c.id).where(t.visits.c.device == device))
            settle_visits(connection, {(device, own) for own in visits})
    database.run(delete(t.meta).where(mark))
    database.scrub()
