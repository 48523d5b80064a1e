"""`fundusbox screen`: many files at once, with no state kept."""

import os
import sys
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePath

from rich.console import Console
from rich.progress import Progress

from appliance.capture.clutter import captures_in
from appliance.capture.names import printable
from appliance.capture.picture import Clutter
from appliance.common.errors import UserError
from appliance.protocol.messages import Verdict
from appliance.screener import Screener
from appliance.screening.overlay import overlay_jpeg

_OVERLAY = ".overlay.jpg"


def screen_many(
    screener: Screener, given: list[Path], threads: int, overlays: Path | None
) -> Iterator[tuple[Path, Verdict]]:
    """Verdicts in the order of the files."""
    files = [file for path in given for file in _files_in(path)]
    if not files:
        raise UserError(f"no photographs in {', '.join(map(printable, given))}")
    names = overlay_names(given, [path for path, _ in files]) if overlays else {}

    def screen(path: Path, in_folder: PurePath | None) -> Verdict | None:
        try:
            result = screener.screen_file(path, in_folder)
        except Clutter:
            return None
        if overlays and result.picture and result.verdict.scores:
            target = overlays / names[path]
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(overlay_jpeg(result.picture.rgb, result.verdict))
        return result.verdict

    def in_order(pool: ThreadPoolExecutor) -> Iterator[Verdict | None]:
        running: deque[Future[Verdict | None]] = deque()
        for path, in_folder in files:
            running.append(pool.submit(screen, path, in_folder))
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


def _files_in(path: Path) -> list[tuple[Path, PurePath | None]]:
    if not path.is_dir():
        return [(path, None)]
    return [(file, file.relative_to(path)) for file in captures_in(path) if not file.name.endswith(_OVERLAY)]


def overlay_names(given: list[Path], files: list[Path]) -> dict[Path, PurePath]:
    """Each file's place below the folder that holds all that was given. Twins keep their extensions."""
    top = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in given])
    places = {file: PurePath(os.path.relpath(file, top)) for file in files}
    stems = Counter(place.parent / place.stem for place in set(places.values()))
    return {
        file: place.parent / f"{place.stem if stems[place.parent / place.stem] == 1 else place.name}{_OVERLAY}"
        for file, place in places.items()
    }
