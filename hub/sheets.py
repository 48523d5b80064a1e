"""Results as CSV, and graded cases as a labelled folder."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from sqlalchemy import select

from appliance.common.errors import UserError
from appliance.protocol.messages import Verdict
from hub import tables as t
from hub.database import Database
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


def graded_folder(database: Database, sites: list[str]) -> dict[str, Path | str]:
    """An ordinary labelled folder, for `fundusbox-export`: for each name, a file to copy or the text to write."""
    query = (
        select(t.verdicts.c.body, t.grades.c.grade, t.grades.c.oedema, t.grades.c.saw_model)
        .select_from(
            t.cases.join(t.grades, t.grades.c.n == t.cases.c.grade).join(t.verdicts, t.verdicts.c.id == t.cases.c.id)
        )
        .where(t.cases.c.has_image)
        .order_by(t.verdicts.c.n)
    )
    graded = database.all(query.where(t.cases.c.device.in_(sites)) if sites else query)
    if not graded:
        raise UserError("no case has been graded" + " at those sites" * bool(sites))
    files: dict[str, Path | str] = {}
    rows: list[list[object]] = [["image", "grade", "oedema", "patient", "site", "eye", "why", "chance", "saw_model"]]
    for body, grade, oedema, saw_model in graded:
        verdict = Verdict.model_validate_json(body)
        assert verdict.sent
        files[f"images/{verdict.id}.jpg"] = database.image_path(verdict.id)
        labels = ["ungradable" if grade is None else grade, int(oedema), f"p{verdict.patient or verdict.id}"]
        rows.append(
            [
                f"{verdict.id}.jpg",
                *labels,
                verdict.device,
                verdict.eye,
                verdict.sent.why,
                verdict.sent.chance,
                int(saw_model),
            ]
        )
    return files | {"labels.csv": _csv(rows)}


def write_folder(out: Path, files: dict[str, Path | str]) -> None:
    if out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty; name a new folder")
    (out / "images").mkdir(0o700, parents=True)
    for name, source in files.items():
        (out / name).write_bytes(source.read_bytes() if isinstance(source, Path) else source.encode())
