"""Finds visits, or photographs, newest first."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, model_validator
from sqlalchemy import Select, false, literal, or_, select, tuple_

from appliance.protocol.vocabulary import Outcome
from hub import tables as t
from hub.database import Database, among
from hub.doctor.tables import grades
from hub.programme import groups
from hub.programme.groups import Condition
from hub.programme.ids import SHORT_ID, starts_with
from hub.programme.periods import midnight, today

Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00]*$")]
Day = Annotated[
    Annotated[date, Field(ge=date(1900, 1, 1), le=date(2999, 12, 31))] | None,
    BeforeValidator(lambda text: text or None),
]
OF_VISITS = {
    "routine": "Routine",
    "refer": "Refer",
    "review": "Waiting for a doctor",
    "incomplete": "No result yet",
    "urgent": "Urgent",
    "ungradable": "Referred, ungradable",
    "not_told": "Referred, not told",
    "told": "Referred, told",
    "attended": "Referred, attended",
    "overdue": "Referred, overdue",
    "urgent_overdue": "Urgent, overdue",
    "unheard": "Not yet at the clinic",
    "withdrawn": "Withdrawn",
}
OF_PHOTOGRAPHS = {"retake": "Photograph to take again", "rejected": "File not screened"}
_EXPORTED_AT_ONCE = 4000
_GROUP_OF = {"refer": "referred", "review": "waiting", "incomplete": "unfinished"}
_r, _v = t.results.c, t.verdicts.c


class Dates(BaseModel):
    since: Day = None
    until: Day = None  # included

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("the first day is later than the last")
        return self

    def between(self, database: Database, column: Any) -> list[Condition]:
        zone = database.config.time_zone
        after: list[Condition] = [column >= midnight(self.since, zone)] if self.since else []
        return after + ([column < midnight(self.until + timedelta(1), zone)] if self.until else [])


class Search(Dates):
    device: Word = ""
    outcome: Word = ""
    id: Word = ""  # of a patient, visit or photograph; or a patient's number, or an accession number
    show: Literal["visits", "photographs", "no_patient", "archive"] = "visits"
    before: Annotated[str, StringConstraints(pattern=r"^(-?\d{1,12}\.\d{1,20}_[0-9a-f]{1,32})?$")] = ""  # a `place`

    @model_validator(mode="after")
    def _known_outcome(self) -> Self:
        if self.outcome not in ("", *OF_VISITS, *OF_PHOTOGRAPHS):
            raise ValueError(f"outcome: choose one of {', '.join(OF_VISITS | OF_PHOTOGRAPHS)}")
        if self.outcome in OF_PHOTOGRAPHS and self.show == "visits":
            self.show = "photographs"
        if self.outcome not in ("", *Outcome):  # only a visit is told, or overdue
            self.show = "visits"
        return self


def _photographs_named(typed: str) -> Condition:
    spellings = {typed, typed.upper(), typed.lower()}
    conditions: list[Condition] = [_v.patient_number.in_(spellings), _v.accession.in_(spellings)]
    if re.fullmatch(SHORT_ID, start := typed.lower()):
        conditions += [starts_with(column, start) for column in (_v.id, _v.patient, _v.visit)]
    return or_(*conditions)


def _visits_named(database: Database, typed: str) -> Condition:
    ids = {row.visit for row in database.all(select(_v.visit).where(_photographs_named(typed)).limit(5000))}
    own = [starts_with(column, typed.lower()) for column in (_r.id, _r.patient)]
    return or_(_r.id.in_(ids - {None}), *(own if re.fullmatch(SHORT_ID, typed.lower()) else []))


def _query(database: Database, search: Search, columns: Sequence[Any]) -> Select[Any]:
    """Each row ends with the two values by which it is ordered."""
    of_visits = search.show == "visits"
    table, order = (t.results, (_r.started, _r.id)) if of_visits else (t.verdicts, (_v.captured, _v.n))
    conditions = search.between(database, order[0]) + ([table.c.device == search.device] if search.device else [])
    group = groups.visits(today(database.config.time_zone)).get(_GROUP_OF.get(search.outcome, search.outcome), false())
    if of_visits:
        conditions += [group] if search.outcome else [] if search.id else [groups.COUNTED]
    elif search.outcome:
        conditions.append(_v.result == search.outcome)
    if search.show in groups.APART:
        conditions.append(groups.APART[search.show])
    if search.id:
        conditions.append(_visits_named(database, search.id) if of_visits else _photographs_named(search.id))
    if search.before:
        moment, key = search.before.split("_")
        last = key if of_visits else int(key[:15], 16)
        conditions.append(tuple_(*order) < tuple_(literal(float(moment)), literal(last)))
    places = (order[0].label("place_time"), order[1].label("place_key"))
    return select(*columns, *places).where(*conditions).order_by(*(column.desc() for column in order))


def place(row: Any) -> str:
    return f"{row[-2]:.9f}_{row[-1] if isinstance(row[-1], str) else format(row[-1], 'x')}"


def page(database: Database, search: Search, limit: int, columns: Sequence[Any] = ()) -> Sequence[Any]:
    everything = list(t.results.c) if search.show == "visits" else [one for one in _v if one.name != "body"]
    return database.all(_query(database, search, columns or everything).limit(limit))


def pages(database: Database, search: Search, columns: Sequence[Any] = ()) -> Iterator[Sequence[Any]]:
    """Every match, a page at a time, so that an export holds neither much memory nor a long transaction."""
    while found := page(database, search, _EXPORTED_AT_ONCE, columns):
        yield found
        search = search.model_copy(update={"before": place(found[-1])})


def latest_grades(database: Database, verdicts: list[str]) -> dict[str, Any]:
    query = select(grades).where(among(grades.c.verdict, verdicts)).order_by(grades.c.n)
    return {row.verdict: row for row in database.all(query)}
