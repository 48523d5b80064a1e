"""`fundusbox screen`: many files at once, with no state kept."""

import json
import sys
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePath

from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from appliance.capture.clutter import captures_in
from appliance.capture.names import printable
from appliance.capture.picture import Clutter
from appliance.common.errors import UserError
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import GRADE_NAMES, NOT_A_DEVICE
from appliance.screener import Screener
from appliance.screening.overlay import overlay_jpeg

_STYLES = {"routine": "green", "refer": "bold red", "review": "blue", "retake": "yellow", "rejected": "dim"}


def screen_many(
    screener: Screener, given: list[Path], threads: int, overlays: Path | None
) -> Iterator[tuple[Path, Verdict]]:
    """Verdicts in the order of the files."""
    files: list[tuple[Path, PurePath | None]] = []
    for path in given:
        files += [(file, file.relative_to(path)) for file in captures_in(path)] if path.is_dir() else [(path, None)]
    if not files:
        raise UserError(f"no photographs in {', '.join(map(printable, given))}")
    if overlays:
        overlays.mkdir(parents=True, exist_ok=True)

    def screen(path: Path, in_folder: PurePath | None, overlay_name: str) -> Verdict | None:
        try:
            result = screener.screen_file(path, in_folder)
        except Clutter:
            return None
        if overlays and result.picture and result.verdict.scores:
            (overlays / overlay_name).write_bytes(overlay_jpeg(result.picture.rgb, result.verdict))
        return result.verdict

    def in_order(pool: ThreadPoolExecutor) -> Iterator[Verdict | None]:
        running: deque[Future[Verdict | None]] = deque()
        stems: Counter[str] = Counter()
        for path, in_folder in files:
            stems[path.stem] += 1
            running.append(
                pool.submit(
                    screen,
                    path,
                    in_folder,
                    f"{path.stem}.overlay{stems[path.stem] if stems[path.stem] > 1 else ''}.jpg",
                )
            )
            if len(running) > 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    with (
        ThreadPoolExecutor(threads) as pool,
        Progress(
            console=Console(stderr=True), transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
        ) as progress,
    ):
        for (path, _), verdict in zip(
            files, progress.track(in_order(pool), len(files), description="Screening"), strict=True
        ):
            if verdict:
                yield path, verdict


def print_json(path: Path, verdict: Verdict) -> None:
    print(json.dumps({"file": str(path)} | verdict.model_dump(mode="json")), flush=True)


def print_table(results: list[tuple[str, Verdict]]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("File", overflow="fold")
    for head in ("Eye", "Outcome", "Grade", "Referable"):
        table.add_column(head, no_wrap=True)
    table.add_column("Why")
    for file, verdict in results:
        name = "".join(letter if letter.isprintable() else "?" for letter in file)
        grade = "" if verdict.grade is None else GRADE_NAMES[verdict.grade]
        score = f"{verdict.scores.referable:.2f}" if verdict.scores else ""
        table.add_row(
            Text(name),
            verdict.eye,
            Text(verdict.outcome, _STYLES[verdict.outcome]),
            grade,
            score,
            Text(verdict.message),
        )
    totals = ", ".join(
        f"{count} {outcome}" for outcome, count in Counter(verdict.outcome for _, verdict in results).items()
    )
    console = Console(width=None if sys.stdout.isatty() else 250, highlight=False)
    console.print(table)
    console.print(f"\n{totals}. {NOT_A_DEVICE}", style="dim")
