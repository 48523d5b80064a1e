"""`fundusbox screen`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.options import Json

app = typer.Typer()


@app.command()
def screen(
    files: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...", readable=False)],
    as_json: Json = False,
    bundle: Annotated[str, typer.Option(help="default, paper, or a bundle's folder.")] = "default",
    threads: Annotated[int | None, typer.Option(min=1, help="Default: one for each core, up to 8.")] = None,
    overlays: Annotated[Path | None, typer.Option(help="Draw lesions, disc and fovea into this folder.")] = None,
) -> None:
    """Screen photographs, and keep no state."""
    from appliance.capture.names import printable
    from appliance.cli import batch
    from appliance.screener import Screener

    results = batch.screen_many(Screener(bundle), files, threads or min(8, os.cpu_count() or 1), overlays)
    if as_json:
        for path, verdict in results:
            batch.print_json(path, verdict)
    else:
        batch.print_table([(printable(path), verdict) for path, verdict in results])
