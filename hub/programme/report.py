"""The figures of a period, by clinic, in total and step by step. Each is of the visits that began in the period."""

import statistics
import time
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from appliance.protocol.vocabulary import Outcome
from hub import tables as t
from hub.database import Database
from hub.programme import groups
from hub.programme.periods import Period, today

TOTAL = "total"
_r = t.results.c


@dataclass
class Figures:
    screened: int = 0
    patients: int = 0
    routine: int = 0
    referred: int = 0
    ungradable: int = 0
    urgent: int = 0
    waiting: int = 0
    unfinished: int = 0
    told: int = 0
    attended: int = 0
    overdue: int = 0
    untracked: int = 0
    no_patient: int = 0
    no_patient_referred: int = 0
    archive: int = 0
    waiting_since: float | None = None
    turnarounds: list[float] = field(default_factory=list)

    @property
    def longest_wait(self) -> float | None:
        return self.waiting_since and max(0, time.time() - self.waiting_since)

    @property
    def turnaround(self) -> float | None:
        return statistics.median(self.turnarounds) if self.turnarounds else None


COUNTS = [one.name for one in fields(Figures) if one.default == 0]


@dataclass(frozen=True)
class Report:
    period: Period
    clinics: dict[str, Figures]
    total: Figures
    trend: list[tuple[Period, Figures]]


def _within(device: str) -> list[groups.Condition]:
    """The period is left open, for `_bounds`, so that one statement serves each step of a trend."""
    counted = [_r.started >= bindparam("start"), _r.started < bindparam("end"), groups.COUNTED]
    return [*counted, _r.device == device] if device else counted


def _bounds(period: Period) -> dict[str, float]:
    return {"start": period.start, "end": period.end}


def _aggregates(period: Period) -> list[ColumnElement[Any]]:
    counted = {name: condition for name, condition in groups.visits(today(period.zone)).items() if name in COUNTS}
    return [
        func.count().label("screened"),
        *(func.count().filter(condition).label(name) for name, condition in counted.items()),
        func.min(_r.waiting_since).label("waiting_since"),
    ]


def _add(figures: Figures, row: Any) -> None:
    vars(figures).update(zip(row._fields[1:], row[1:], strict=True))


def _count_apart(connection: Connection, period: Period, device: str, clinics: dict[str, Figures]) -> None:
    v = t.verdicts.c
    for name, condition in groups.APART.items():
        counts = [func.count().label(name)]
        if name == "no_patient":
            counts.append(func.count().filter(v.result == Outcome.REFER.value).label("no_patient_referred"))
        query = select(v.device, *counts).where(condition, v.captured >= period.start, v.captured < period.end)
        for row in connection.execute((query.where(v.device == device) if device else query).group_by(v.device)):
            _add(clinics[row.device], row)


def in_brief(database: Database, period: Period, device: str = "") -> dict[str, Figures]:
    """Only those screened and referred, and the photographs apart."""
    clinics: dict[str, Figures] = defaultdict(Figures)
    referred = func.count().filter(groups.visits(today(period.zone))["referred"]).label("referred")
    query = select(_r.device, func.count().label("screened"), referred).where(*_within(device)).group_by(_r.device)
    with database.snapshot() as connection:
        for row in connection.execute(query, _bounds(period)):
            _add(clinics[row.device], row)
        _count_apart(connection, period, device, clinics)
    return clinics


def report(database: Database, period: Period, device: str = "", with_trend: bool = False) -> Report:
    within, whole, aggregates = _within(device), _bounds(period), _aggregates(period)
    parts = period.parts() if with_trend else []
    starts = [part.start for part in parts]
    clinics: dict[str, Figures] = defaultdict(Figures)
    with database.snapshot() as connection:
        enrolled = select(t.appliances.c.name).where(~t.appliances.c.observer, ~t.appliances.c.revoked)
        clinics.update({name: Figures() for name in connection.scalars(enrolled) if device in ("", name)})
        queries = [select(_r.device, *aggregates).where(*within).group_by(_r.device)]
        patients = select(_r.device, _r.patient).where(*within).distinct().subquery()
        queries.append(select(patients.c.device, func.count().label("patients")).group_by(patients.c.device))
        for query in queries:
            for row in connection.execute(query, whole):
                _add(clinics[row.device], row)
        _count_apart(connection, period, device, clinics)
        one_step = select(*aggregates).where(*within)
        steps = [Figures(**connection.execute(one_step, _bounds(part)).one()._asdict()) for part in parts]
        answered = select(_r.device, _r.started, _r.turnaround).where(*within, _r.turnaround.is_not(None))
        for clinic, started, turnaround in connection.execute(answered, whole):
            clinics[clinic].turnarounds.append(turnaround)
            if steps:
                steps[bisect_right(starts, started) - 1].turnarounds.append(turnaround)
    return Report(
        period, dict(sorted(clinics.items())), _sum(list(clinics.values())), list(zip(parts, steps, strict=True))
    )


def _sum(clinics: list[Figures]) -> Figures:
    counts: dict[str, Any] = {name: sum(getattr(one, name) for one in clinics) for name in COUNTS}
    return Figures(
        **counts,
        waiting_since=min((one.waiting_since for one in clinics if one.waiting_since), default=None),
        turnarounds=[seconds for one in clinics for seconds in one.turnarounds],
    )


def rows(found: Report) -> list[list[object]]:
    """For a spreadsheet: the header, each clinic, and the total."""

    def row(name: str, one: Figures) -> list[object]:
        spans = ((one.longest_wait, 86_400), (one.turnaround, 3600))
        times = [None if seconds is None else round(seconds / unit, 1) for seconds, unit in spans]
        return [name, *(getattr(one, count) for count in COUNTS), *times]

    header: list[object] = ["clinic", *COUNTS, "longest_wait_days", "turnaround_hours"]
    return [header, *(row(name, one) for name, one in found.clinics.items()), row(TOTAL, found.total)]
