"""The doctors' worklist, and their grades."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, Select, func, insert, or_, select, update

from appliance.protocol.messages import Review
from hub import orders
from hub import tables as t
from hub.accounts import note_access
from hub.database import Database, lock_clinics
from hub.programme.settling import settle_grades

SAW_MODEL = "saw the model's verdict"
_HELD_FOR = 600  # seconds for which an opened case is not handed to another doctor


class GradedMeanwhile(Exception):
    """Someone saved a grade that this doctor has not seen."""


def _to_grade() -> Select[Any]:
    return (
        select(t.cases)
        .where(t.cases.c.has_image, t.cases.c.grade.is_(None))
        .order_by(t.cases.c.rank, t.cases.c.captured, t.cases.c.id)
    )


def worklist(database: Database, limit: int = 100) -> dict[str, Any]:
    counts = dict(
        map(
            tuple,
            database.all(
                select(t.cases.c.has_image, func.count()).where(t.cases.c.grade.is_(None)).group_by(t.cases.c.has_image)
            ),
        )
    )
    return {
        "cases": database.all(_to_grade().limit(limit)),
        "waiting": counts.get(True, 0),
        "on_their_way": counts.get(False, 0),
    }


def recent_grades(database: Database, doctor: str) -> Sequence[Row[Any]]:
    return database.all(select(t.grades).where(t.grades.c.doctor == doctor).order_by(t.grades.c.n.desc()).limit(10))


def next_case(database: Database, doctor: str, but: str = "") -> str | None:
    """The first case that no other doctor has open. Those that this doctor has just skipped come last."""
    free = or_(t.cases.c.opened_at.is_(None), t.cases.c.opened_at < time.time() - _HELD_FOR)
    for condition in (free, t.cases.c.opened_by == doctor):
        if row := database.one(_to_grade().where(condition, t.cases.c.id != but).limit(1)):
            return str(row.id)
    return None


def find(database: Database, verdict: str) -> Any:
    return database.one(
        select(t.cases, t.verdicts.c.body)
        .join(t.verdicts, t.verdicts.c.id == t.cases.c.id)
        .where(t.cases.c.id == verdict, t.cases.c.has_image)
    )


def open_case(database: Database, case: Any, doctor: str) -> dict[str, Any]:
    with database.write() as connection:
        connection.execute(
            update(t.cases).where(t.cases.c.id == case.id).values(opened_by=doctor, opened_at=time.time())
        )
        note_access(connection, doctor, "opened", case.id)
    same_visit = (
        t.cases.c.visit == case.visit,
        t.cases.c.device == case.device,
        t.cases.c.id != case.id,
        t.cases.c.has_image,
    )
    return {
        "history": database.all(
            select(t.grades)
            .where(t.grades.c.verdict == case.id, t.grades.c.n <= (case.grade or 0))
            .order_by(t.grades.c.n.desc())
        ),
        "others": database.all(select(t.cases).where(*same_visit).order_by(t.cases.c.eye == case.eye).limit(8))
        if case.visit
        else [],
        "also_open": case.opened_by
        if case.opened_by != doctor and (case.opened_at or 0) > time.time() - _HELD_FOR
        else None,
        "next": next_case(database, doctor, but=case.id),
    }


def save_grade(
    database: Database, verdict: str, doctor: str, grade: int | None, oedema: bool, note: str, after: int | None
) -> None:
    """`after` is the latest grade that the doctor had on screen. Earlier grades are kept."""
    with database.write() as connection:
        lock_clinics(connection, connection.scalars(select(t.cases.c.device).where(t.cases.c.id == verdict)).all())
        case = connection.execute(select(t.cases).where(t.cases.c.id == verdict).with_for_update()).one()
        if case.grade != after:
            raise GradedMeanwhile
        asked = select(t.access_log).where(
            t.access_log.c.subject == verdict, t.access_log.c.user == doctor, t.access_log.c.action == SAW_MODEL
        )
        # A correction must win at the appliance even if this machine's clock has stepped back.
        at = max(time.time(), (connection.scalar(select(t.grades.c.at).where(t.grades.c.n == after)) or 0) + 0.001)
        fields: dict[str, Any] = {"verdict": verdict, "doctor": doctor, "grade": grade, "oedema": oedema, "note": note}
        review = Review(id=orders.new_id(), graded_at=datetime.fromtimestamp(at, UTC), **fields)
        saw_model = after is not None or connection.execute(asked).first() is not None
        latest = connection.scalar(
            insert(t.grades).values(at=at, saw_model=saw_model, **fields).returning(t.grades.c.n)
        )
        connection.execute(update(t.cases).where(t.cases.c.id == verdict).values(grade=latest))
        orders.add(connection, case.device, review, verdict)
        note_access(connection, doctor, "graded", verdict)
        settle_grades(connection, case.device, [verdict])
