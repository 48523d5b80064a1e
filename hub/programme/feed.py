"""FHIR's search parameters as a query: visits in the order in which they last changed."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import false, literal, select, tuple_

from hub import tables as t
from hub.database import Database
from hub.programme.groups import Condition
from hub.programme.periods import Period

PAGE, _LARGEST_PAGE = 100, 1000
CURSOR = "_after"
_SUBJECT = ("subject:identifier", "patient:identifier", "subject.identifier", "patient.identifier")
_r, _v = t.results.c, t.verdicts.c


def _span(text: str, database: Database) -> tuple[float, float]:
    """From its first moment to the first one after it."""
    zone = database.config.time_zone
    if "T" in text:
        moment = datetime.fromisoformat(text.replace(" ", "+"))  # a + that was not escaped arrives as a space
        start = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        return start, start + 0.0005  # changes are stamped in whole milliseconds
    if re.fullmatch(r"\d{4}-\d\d", text):
        period = Period.month_of(date.fromisoformat(f"{text}-01"), zone)
    else:
        period = Period(date.fromisoformat(text), date.fromisoformat(text), zone)
    return period.start, period.end


def _time(column: Any, value: str, database: Database) -> Condition:
    prefix = value[:2] if value[:2] in ("gt", "ge", "lt", "le", "eq") else ""
    start, end = _span(value.removeprefix(prefix), database)
    bounds = {"gt": column >= end, "ge": column >= start, "lt": column < start, "le": column < end}
    condition: Condition = bounds.get(prefix, (column >= start) & (column < end))
    return condition


def _identified(token: str, columns: dict[str, Any], database: Database) -> Condition:
    """`VALUE`, or `urn:fundusbox:CLINIC:KIND|VALUE`."""
    system, _, value = token.partition("|") if "|" in token else ("", "", token)
    found = re.fullmatch(r"urn:fundusbox:([^:]+):(.+)", system)
    visits = [
        row.visit
        for kind, column in columns.items()
        if not system or (found and found[2] == kind)
        for row in database.all(select(_v.visit).where(column == value).limit(5000))
    ]
    return _r.id.in_(visits) & (_r.device == found[1]) if found else _r.id.in_(visits) if visits else false()


def _condition(name: str, value: str, database: Database) -> Condition:
    if name in ("_lastUpdated", "date"):
        return _time(_r.started if name == "date" else _r.changed, value, database)
    if name in _SUBJECT:
        return _identified(value, {"patient": _v.patient, "patient-number": _v.patient_number}, database)
    if name == "identifier":
        return _identified(value, {"visit": _v.visit, "accession": _v.accession}, database)
    if name == "_id":
        return _r.id.in_(value.split(","))
    if name == CURSOR:
        changed, last = value.split("_")
        return tuple_(_r.changed, _r.id) > tuple_(literal(float(changed)), literal(last))
    # To pass over a filter would hand out other patients' results as if they had matched.
    raise ValueError("the hub cannot search by it")


def find(database: Database, parameters: Iterable[tuple[str, str]]) -> tuple[Sequence[Any], str | None]:
    """A page, and the cursor of the next one. Raises ValueError, naming the parameter."""
    conditions, count = [], PAGE
    for name, value in parameters:
        try:
            if "\0" in value:
                raise ValueError("it holds a null character")
            if name == "_count":
                count = max(1, min(int(value), _LARGEST_PAGE))
            elif name != "_format" and (name, value) != ("_sort", "_lastUpdated"):
                conditions.append(_condition(name, value, database))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{name}: {error}") from error
    rows = database.all(select(t.results).where(*conditions).order_by(_r.changed, _r.id).limit(count + 1))
    return rows[:count], f"{rows[count - 1].changed!r}_{rows[count - 1].id}" if len(rows) > count else None
