"""Searches the stored verdicts, each with its doctor's latest grade."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StringConstraints
from sqlalchemy import literal, or_, select, tuple_

from appliance.common.times import DAY
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome
from hub import tables as t
from hub.database import Database
from hub.doctor.tables import grades

_blank_is_none = BeforeValidator(lambda text: text or None)
_Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=64, pattern=r"^[^\x00]*$")]


class Search(BaseModel):
    device: _Word = ""
    outcome: Annotated[Outcome | None, _blank_is_none] = None
    id: _Word = ""  # a patient's pseudonym, or a verdict's id
    since: Annotated[date | None, _blank_is_none] = None
    until: Annotated[date | None, _blank_is_none] = None  # included
    before: Annotated[str, StringConstraints(pattern=r"^(-?\d{1,12}\.\d{1,20}_\d{1,18})?$")] = ""  # a `Result.place`


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    captured: datetime
    grade: Any  # a row of `grades`, or None
    place: str


def page(database: Database, search: Search, limit: int) -> list[Result]:
    """Newest first."""
    columns = t.verdicts.c
    query = (
        select(columns.n, columns.id, columns.captured, columns.body)
        .order_by(columns.captured.desc(), columns.n.desc())
        .limit(limit)
    )
    if search.device:
        query = query.where(columns.device == search.device)
    if search.outcome:
        query = query.where(columns.outcome == search.outcome.value)
    if search.id:
        query = query.where(or_(columns.patient == search.id.lower(), columns.id == search.id.lower()))
    if search.since:
        query = query.where(columns.captured >= datetime.combine(search.since, time(), UTC).timestamp())
    if search.until:
        query = query.where(columns.captured < datetime.combine(search.until, time(), UTC).timestamp() + DAY)
    if search.before:
        captured, n = search.before.split("_")
        query = query.where(tuple_(columns.captured, columns.n) < tuple_(literal(float(captured)), literal(int(n))))
    rows = database.all(query)
    latest = {
        row.verdict: row
        for row in database.all(
            select(grades).where(grades.c.verdict.in_([row.id for row in rows])).order_by(grades.c.n)
        )
    }
    return [
        Result(
            Verdict.model_validate_json(row.body),
            datetime.fromtimestamp(row.captured, UTC),
            latest.get(row.id),
            f"{row.captured:.9f}_{row.n}",
        )
        for row in rows
    ]


def pages(database: Database, search: Search) -> Iterator[list[Result]]:
    """Every match, a page at a time, so that an export holds neither much memory nor a long transaction."""
    while found := page(database, search, 1000):
        yield found
        search = search.model_copy(update={"before": found[-1].place})
