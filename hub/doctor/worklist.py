"""The visits that wait for a doctor, and who has which open."""

import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, func, select

from appliance.common.times import DAY
from hub.database import Database, upsert
from hub.doctor.cases import URGENT
from hub.doctor.tables import cases, holds, in_play, of_visit

HELD_FOR = 180  # seconds after the doctor's last move; it matters only if their browser dies without a word
_LOOK_AHEAD = 400  # photographs
_NEARLY_DUE = 3 * DAY

_ungraded = cases.c.grade.is_(None) & ~cases.c.withdrawn


@dataclass(frozen=True)
class Hold:
    token: str
    colleague: str | None  # who has the visit, if it is not this doctor


def _in_order(connection: Connection) -> list[Any]:
    """For each visit at the head of the queue, its most pressing case."""
    columns = cases.c
    head = connection.execute(
        select(columns.device, columns.visit, columns.rank, columns.captured, columns.due, columns.why)
        .where(_ungraded, columns.has_image)
        .order_by(columns.rank, columns.captured)
        .limit(_LOOK_AHEAD)
    ).all()
    visits: dict[tuple[str, str], Any] = {}
    for case in head:
        visits.setdefault((case.device, case.visit), case)
    coming = select(columns.visit).where(_ungraded, ~columns.has_image, columns.visit.in_([key[1] for key in visits]))
    incomplete, soon = set(connection.scalars(coming)), time.time() + _NEARLY_DUE

    def can_wait_for_its_other_eye(case: Any) -> bool:
        return case.visit in incomplete and case.rank != URGENT and not (case.due and case.due < soon)

    return sorted(visits.values(), key=lambda case: (case.rank, can_wait_for_its_other_eye(case)))


def _holders(connection: Connection) -> dict[tuple[str, str], str]:
    current = connection.execute(select(holds).where(holds.c.until > time.time()))
    return {(row.device, row.visit): row.doctor for row in current}


def overview(database: Database, limit: int = 100) -> dict[str, Any]:
    waiting = select(cases.c.device, cases.c.visit).where(_ungraded, cases.c.has_image).distinct().subquery()
    with database.engine.connect() as connection:
        return {
            "visits": _in_order(connection)[:limit],
            "holders": _holders(connection),
            "waiting": connection.scalar(select(func.count()).select_from(waiting)),
            "on_their_way": connection.scalar(select(func.count()).where(_ungraded, ~cases.c.has_image)),
        }


def _free(connection: Connection, doctor: str, but: Collection[str]) -> list[tuple[str, str]]:
    holders = _holders(connection)
    keys = [(case.device, case.visit) for case in _in_order(connection) if case.visit not in but]
    return [key for key in keys if holders.get(key, doctor) == doctor]


def _take(connection: Connection, doctor: str, device: str, visit: str, token: str) -> bool:
    """One statement decides, so two doctors never both get it, whichever hub process each one asks."""
    now = time.time()
    values = {"doctor": doctor, "token": token, "until": now + HELD_FOR}
    free = (holds.c.until <= now) | (holds.c.doctor == doctor)
    taken = connection.execute(
        upsert(connection, holds)
        .values(device=device, visit=visit, **values)
        .on_conflict_do_update(index_elements=["device", "visit"], set_=values, where=free)
        .returning(holds.c.visit)
    )
    return taken.first() is not None


def _let_go(database: Database, doctor: str, but: str = "") -> None:
    """A doctor has one visit at a time. This is a transaction of its own, so that two doctors cannot deadlock."""
    if database.one(select(holds).where(own := (holds.c.doctor == doctor) & (holds.c.visit != but))):
        database.run(delete(holds).where(own))


def hand_out(database: Database, doctor: str, skipped: Collection[str] = ()) -> tuple[str, str] | None:
    """The device and id of the most pressing visit that no colleague has open. It is now this doctor's."""
    _let_go(database, doctor)
    with database.engine.connect() as connection:
        candidates = _free(connection, doctor, skipped)
    for key in candidates:
        with database.write() as connection:
            if not _take(connection, doctor, *key, token=""):
                continue
            # A colleague may have saved it and moved on since the queue was read.
            if connection.scalar(select(cases.c.id).where(of_visit(*key), in_play, _ungraded).limit(1)):
                return key
        _let_go(database, doctor)
    return None


def hold(database: Database, doctor: str, device: str, visit: str, token: str | None = None) -> Hold:
    """When a page opens, and again with its `token` while the doctor works."""
    token = token or secrets.token_hex(8)
    _let_go(database, doctor, but=visit)
    with database.write() as connection:
        taken = _take(connection, doctor, device, visit, token)
        return Hold(token, None if taken else _holders(connection).get((device, visit)))


def leave(database: Database, doctor: str, token: str) -> None:
    database.run(delete(holds).where(holds.c.doctor == doctor, holds.c.token == token))


def likely_next(database: Database, doctor: str, after: str) -> list[str]:
    """The photographs that are worth preloading. Nothing is reserved."""
    with database.engine.connect() as connection:
        if not (free := _free(connection, doctor, [after])):
            return []
        query = select(cases.c.id).where(of_visit(*free[0]), in_play).order_by(cases.c.rank, cases.c.captured)
        return list(connection.scalars(query.limit(4)))
