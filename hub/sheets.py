"""Results as CSV, and graded cases as a labelled folder."""

import csv
import io
from collections.abc import Iterable, Iterator

from hub.programme.search import Result

_VERDICT_FIELDS = (
    "id",
    "device",
    "patient",
    "visit",
    "eye",
    "outcome",
    "reason",
    "grade",
    "oedema_risk",
    "bundle",
    "replaces",
    "twin_of",
)
_GRADE_FIELDS = ("grade", "oedema", "note", "saw_model")


def _csv(rows: Iterable[Iterable[object]]) -> str:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    out = io.StringIO()
    csv.writer(out).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
            for cell in row
        ]
        for row in rows
    )
    return out.getvalue()


def _row(result: Result) -> list[object]:
    verdict, grade = result.verdict, result.grade
    row = [result.captured.isoformat(timespec="seconds"), *(getattr(verdict, name) for name in _VERDICT_FIELDS)]
    row += [verdict.scores and verdict.scores.referable, verdict.sent and verdict.sent.why]
    if not grade:
        return row + [None] * (1 + len(_GRADE_FIELDS))
    return [
        *row,
        grade.doctor,
        "ungradable" if grade.grade is None else grade.grade,
        int(grade.oedema),
        grade.note,
        int(grade.saw_model),
    ]


def results_csv(pages: Iterable[list[Result]]) -> Iterator[str]:
    header = [
        "captured",
        *_VERDICT_FIELDS,
        "referable_score",
        "sent",
        "doctor",
        *(f"doctor_{name}" for name in _GRADE_FIELDS),
    ]
    yield "\ufeff" + _csv([header])  # the mark tells Excel that this is UTF-8
    for results in pages:
        yield _csv(map(_row, results))
