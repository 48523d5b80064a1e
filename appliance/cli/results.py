"""The forms in which `fundusbox screen` gives its verdicts."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from appliance.capture.names import printable
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import GRADE_NAMES, NOT_A_DEVICE, LesionKind, Priority

Results = Iterable[tuple[Path, Verdict]]
_STYLES = {"routine": "green", "refer": "bold red", "review": "blue", "retake": "yellow", "rejected": "dim"}
_COLUMNS = (
    *("file", "eye", "outcome", "priority", "reason", "grade", "referable", "any_dr", "quality", "oedema_risk"),
    *(*LesionKind, "view", "eye_conflict", "message", "captured_at", "sha256", "bundle"),
)


def print_json(results: Results) -> None:
    for path, verdict in results:
        print(json.dumps({"file": str(path)} | verdict.model_dump(mode="json")), flush=True)


def also_as_csv(results: Results, target: Path) -> Iterator[tuple[Path, Verdict]]:
    """Each row is written as it passes, so a run that is stopped keeps what it has done."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("w", buffering=1, newline="", encoding="utf-8-sig") as file:  # the mark tells Excel the encoding
        sheet = csv.DictWriter(file, _COLUMNS, extrasaction="ignore")
        sheet.writeheader()
        for path, verdict in results:
            fields, name = verdict.model_dump(mode="json"), printable(path)
            # A spreadsheet would run a name that starts like a formula. With ./ it is text, and the same file.
            name = f"./{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
            sheet.writerow(fields | (fields["scores"] or {}) | (fields["lesions"] or {}) | {"file": name})
            yield path, verdict


def print_table(results: Results) -> None:
    table, totals, urgent = Table(box=None, pad_edge=False), Counter[str](), 0
    table.add_column("File", overflow="fold")
    for head in ("Eye", "Outcome", "Grade", "Referable"):
        table.add_column(head, no_wrap=True)
    table.add_column("Why")
    for path, verdict in results:
        name = "".join(letter if letter.isprintable() else "?" for letter in printable(path))
        outcome = Text(verdict.outcome + ", URGENT" * (verdict.priority == Priority.URGENT), _STYLES[verdict.outcome])
        grade = "" if verdict.grade is None else GRADE_NAMES[verdict.grade]
        score = f"{verdict.scores.referable:.2f}" if verdict.scores else ""
        table.add_row(Text(name), verdict.eye, outcome, grade, score, Text(verdict.message))
        totals[verdict.outcome] += 1
        urgent += verdict.priority == Priority.URGENT
    counts = ", ".join(f"{count} {outcome}" for outcome, count in totals.items()) + f"; {urgent} urgent" * bool(urgent)
    console = Console(width=None if sys.stdout.isatty() else 250, highlight=False)
    console.print(table)
    console.print(f"\n{counts}. {NOT_A_DEVICE}", style="dim")
