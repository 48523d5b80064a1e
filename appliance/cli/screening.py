"""`fundusbox screen`."""

import os
from pathlib import Path
from typing import Annotated, Literal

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
    csv: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write one row for each file here.")] = None,
    calibration: Annotated[
        Path | None, typer.Option(help="A camera's calibration, from `fundusbox-export calibrate`.")
    ] = None,
    orientation: Annotated[
        Literal["upright", "upside-down", "mirrored"], typer.Option(help="How the camera shows the retina.")
    ] = "upright",
) -> None:
    """Screen photographs, and keep no state."""
    from appliance.cli import batch, results
    from appliance.screener import Screener

    screener = Screener(bundle, orientation=orientation, calibration=calibration)
    screened = batch.screen_many(screener, files, threads or min(8, os.cpu_count() or 1), overlays)
    (results.print_json if as_json else results.print_table)(results.also_as_csv(screened, csv) if csv else screened)
