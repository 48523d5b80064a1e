"""Finds visits for a doctor: those that were graded, and any whose photographs might be asked for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints
from sqlalchemy import ColumnElement, Connection, Select, func, or_, select, true

from hub import tables as t
from hub.database import Database
from hub.doctor.tables import cases, grades
from hub.programme.ids import starts_with
from hub.programme.periods import midnight

SCOPES = {"mine": "Graded by me", "graded": "Graded by anyone", "referred": "Referred visits", "all": "All visits"}
_Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=64, pattern=r"^[^\x00]*$")]
_Day = Annotated[
    Annotated[date, Field(ge=date(1900, 1, 1), le=date(2999, 12, 31))] | None,
    BeforeValidator(lambda text: text or None),
]


class Search(BaseModel):
    among: Literal["mine", "graded", "referred", "all"] = "mine"
    id: _Word = ""  # of a visit, a photograph or a patient, whole or its start; or a patient's number
    device: _Word = ""
    since: _Day = None
    until: _Day = None  # included
    start: int = Field(0, ge=0, le=1_000_000)  # rows already shown


@dataclass(frozen=True)
class Found:
    device: str
    visit: str
    captured: float
    photographs: list[Any]  # rows of `cases`, one for each eye first
    grades: list[Any]  # the latest for each eye
    ungraded: bool
    result: str | None  # kept back while a doctor has yet to grade it blind
    urgent: bool


def describe(connection: Connection, visits: Iterable[tuple[str, str, float]]) -> list[Found]:
    """From each visit's device, id and time."""
    times = {(device, visit): moment for device, visit, moment in visits}
    ids = [visit for _, visit in times]
    sent: dict[tuple[str, str], list[Any]] = defaultdict(list)
    graded: dict[tuple[str, str], dict[Any, Any]] = defaultdict(dict)
    own = cases.c.visit.in_(ids), ~cases.c.withdrawn
    for case in connection.execute(select(cases).where(*own).order_by(cases.c.eye.desc(), cases.c.captured)):
        sent[case.device, case.visit].append(case)
    latest = select(grades, cases.c.device, cases.c.visit, cases.c.eye).join(cases, cases.c.grade == grades.c.n)
    for row in connection.execute(latest.where(*own).order_by(cases.c.eye.desc(), grades.c.n)):
        graded[row.device, row.visit][row.eye, row.grade] = row
    outcomes = select(t.results.c.device, t.results.c.id, t.results.c.outcome, t.results.c.urgent)
    results = {row[:2]: row[2:] for row in connection.execute(outcomes.where(t.results.c.id.in_(ids)))}
    found = []
    for key, moment in times.items():
        here = [case for case in sent[key] if case.has_image]
        firsts = {case.eye: case.id for case in reversed(here)}.values()
        ungraded = any(not case.grade for case in sent[key])
        here.sort(key=lambda case: case.id not in firsts)
        result, urgent = (None, False) if ungraded else results.get(key, (None, False))
        found.append(Found(*key, moment, here, list(graded[key].values()), ungraded, result, urgent))
    return found


def of_patient(connection: Connection, device: str, patient: str | None, but: str, limit: int) -> list[Found]:
    own = t.results.c
    query = _visits().where(own.device == device, own.patient == patient, own.id != but).limit(limit)
    return describe(connection, connection.execute(query).all()) if patient else []


def _visits() -> Select[str, str, float]:
    own = t.results.c
    return (
        select(own.device, own.id, own.started).where(own.outcome != "withdrawn").order_by(own.started.desc(), own.id)
    )


def _named(typed: str) -> Select[str, str, float]:
    verdict, start = t.verdicts.c, typed.lower()
    ways = [verdict.patient_number == typed]
    if re.fullmatch(r"[0-9a-f]{4,32}", start):
        ways += [starts_with(column, start) for column in (verdict.id, verdict.visit, verdict.patient)]
    query = select(verdict.device, func.coalesce(verdict.visit, verdict.id), verdict.captured)
    return query.where(or_(*ways), ~verdict.withdrawn).order_by(verdict.captured.desc())


def _within(column: Any, search: Search, zone: tzinfo | None) -> ColumnElement[bool]:
    since = column >= midnight(search.since, zone) if search.since else true()
    return since & (column < midnight(search.until + timedelta(1), zone) if search.until else true())


def _query(doctor: str, search: Search, zone: tzinfo | None) -> Select[str, str, float]:
    """Device, visit and time. An id is looked for everywhere."""
    if search.id:
        return _named(search.id)
    if search.among in ("mine", "graded"):
        return (
            select(cases.c.device, cases.c.visit, cases.c.captured)
            .join(grades, grades.c.verdict == cases.c.id)
            .where(~cases.c.withdrawn, _within(grades.c.at, search, zone) | _within(cases.c.captured, search, zone))
            .where(grades.c.doctor == doctor if search.among == "mine" else true())
            .order_by(grades.c.n.desc())
        )
    query = _visits().where(_within(t.results.c.started, search, zone))
    blind = select(cases.c.id).where(cases.c.visit == t.results.c.id, cases.c.grade.is_(None), ~cases.c.withdrawn)
    return query.where(t.results.c.outcome == "refer", ~blind.exists()) if search.among == "referred" else query


def find(database: Database, doctor: str, search: Search, limit: int) -> tuple[list[Found], int | None]:
    """The newest first, and the `start` of the next page if there is one."""
    query = _query(doctor, search, database.config.time_zone)
    if search.device:
        query = query.where(query.selected_columns.device == search.device)
    with database.engine.connect() as connection:
        # A visit may have several rows, so the page ends where the visit after its last begins.
        rows = connection.execute(query.offset(search.start).limit(most := 10 * limit)).all()
        page: dict[Any, Any] = {}
        for used, row in enumerate(rows):
            if row[:2] not in page and len(page) == limit:
                return describe(connection, page.values()), search.start + used
            page[row[:2]] = row
        return describe(connection, page.values()), search.start + most if len(rows) == most else None


def last_saved(database: Database, doctor: str) -> Any:
    query = select(cases.c.device, cases.c.visit).join(grades, grades.c.verdict == cases.c.id)
    return database.one(query.where(grades.c.doctor == doctor, ~cases.c.withdrawn).order_by(grades.c.n.desc()).limit(1))
