"""Visits and photographs as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Integer, cast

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
_UNGRADED = [None] * len(_GRADE)


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return out.getvalue()


def _text(cell: str | None) -> str | None:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    return f"'{cell}" if cell and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _cells(database: Database, rows: Sequence[Any], plain: int) -> list[list[object]]:
    zone = database.config.time_zone
    return [[local(row[0], zone).isoformat("T", "seconds"), *row[1:plain], *map(_text, row[plain:-2])] for row in rows]


def _grade_cells(grade: Any) -> list[object]:
    level = "ungradable" if grade.grade is None else grade.grade
    found = SEPARATOR.join(grade.findings)
    return [_text(grade.doctor), level, int(grade.oedema), found, _text(grade.note), int(grade.saw_model)]


def results_csv(database: Database, search: Search) -> Iterator[str]:
    of_visits = search.show == "visits"
    plain, free = (_VISIT, _VISIT_TEXT) if of_visits else (_PHOTOGRAPH, _PHOTOGRAPH_TEXT)
    yield BOM + csv_text([[*(column.name for column in (*plain, *free)), *(() if of_visits else _GRADE)]])
    for rows in searching.pages(database, search, (*plain, *free)):
        cells = _cells(database, rows, len(plain))
        if not of_visits:
            grades = searching.latest_grades(database, [row[1] for row in rows if row.sent])
            for row, own in zip(rows, cells, strict=True):
                own.extend(_grade_cells(grades[row[1]]) if row[1] in grades else _UNGRADED)
        yield csv_text(cells)
