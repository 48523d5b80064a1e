"""Visits and photographs as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from functools import lru_cache, reduce
from typing import Any

from sqlalchemy import Integer, Text, case, cast, func, literal_column, null

from hub import tables as t
from hub.database import Database
from hub.programme import search as searching
from hub.programme.final import SEPARATOR
from hub.programme.periods import local
from hub.programme.search import Search

BOM = "\ufeff"  # tells Excel that the file is UTF-8
_r, _v = t.results.c, t.verdicts.c
# The time comes first, and the free text last.
_VISIT = (
    *(_r.started, _r.id, _r.device.label("clinic"), _r.patient, _r.outcome, _r.reason),
    *(cast(_r.urgent, Integer).label("urgent"), _r.left_eye, _r.left_grade, _r.right_eye, _r.right_grade),
    *(cast(_r.oedema, Integer).label("doctor_oedema"), _r.findings, _r.photographs),
    *(cast(_r.told, Integer).label("told"), _r.referral, _r.due, _r.next_screening),
)
_VISIT_TEXT = (_r.patient_number, _r.accession, _r.doctor, _r.note.label("doctor_note"))
_PHOTOGRAPH = (
    *(_v.captured, _v.id, _v.device, _v.patient, _v.visit, _v.eye, _v.result, _v.outcome, _v.reason, _v.grade),
    *(_v.oedema_risk, _v.referable_score, _v.replaces, _v.twin_of, _v.why.label("sent")),
    *(cast(_v.archive, Integer).label("archive"), cast(_v.withdrawn, Integer).label("withdrawn")),
)
_PHOTOGRAPH_TEXT = (_v.bundle, _v.patient_number, _v.accession)
_GRADE = ("doctor", "doctor_grade", "doctor_oedema", "doctor_findings", "doctor_note", "doctor_saw_model")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return out.getvalue()


def _text(cell: str | None) -> str | None:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    return f"'{cell}" if cell and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


@lru_cache(maxsize=64)
def _around(quarter: int, zone: tzinfo | None) -> tuple[str, int, str]:
    """A quarter hour's date and hour, its seconds past that hour, and its offset. Converting every row is slow."""
    start = local(900 * quarter, zone)
    text = start.isoformat()
    return text[:14], 60 * start.minute + start.second, text[19:]


def _iso(moment: float, zone: tzinfo | None) -> str:
    quarter, seconds = divmod(int(moment), 900)
    hour, start, offset = _around(quarter, zone)
    if start % 900:  # some zones had odd offsets into the 1970s, where a reset clock lands
        return local(int(moment), zone).isoformat()
    return f"{hour}{(start + seconds) // 60:02}:{seconds % 60:02}{offset}"


def _joined(columns: Sequence[Any]) -> Any:
    """Ids, codes and numbers need no quotes, so the database joins them. Cell by cell, a million rows crawl."""
    cells: list[Any] = [func.coalesce(cast(column, Text), literal_column("''"), type_=Text) for column in columns]
    return reduce(lambda line, cell: line.concat(literal_column("','")).concat(cell), cells)


@lru_cache(maxsize=64)
def _free(cells: tuple[str | None, ...]) -> str:
    return csv_text([map(_text, cells)]).removesuffix("\r\n")


def _grade_cells(grade: Any) -> str:
    level = "ungradable" if grade.grade is None else grade.grade
    found = SEPARATOR.join(grade.findings)
    return csv_text(
        [[None, _text(grade.doctor), level, int(grade.oedema), found, _text(grade.note), int(grade.saw_model)]]
    )


def results_csv(database: Database, search: Search) -> Iterator[str]:
    of_visits, zone = search.show == "visits", database.config.time_zone
    plain, free, graded = (_VISIT, _VISIT_TEXT, ()) if of_visits else (_PHOTOGRAPH, _PHOTOGRAPH_TEXT, _GRADE)
    yield BOM + csv_text([[*(column.name for column in (*plain, *free)), *graded]])
    sent = null() if of_visits else case((_v.why.is_not(None), _v.id))
    ungraded = "," * len(graded) + "\r\n"
    for page in searching.pages(database, search, (sent, _joined(plain[1:]), *free)):
        latest = searching.latest_grades(database, [row[0] for row in page if row[0]])
        ends = {own: _grade_cells(grade) for own, grade in latest.items()}
        yield "".join(f"{_iso(row[-2], zone)},{row[1]},{_free(row[2:-2])}{ends.get(row[0], ungraded)}" for row in page)
