"""`fundusbox bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.options import INSTALLED, ConfigFile, open_store

app = typer.Typer(help="Install a signed bundle, or go back one.", no_args_is_help=True)


@app.command()
def install(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="From `fundusbox-export sign`.")],
    config: ConfigFile = INSTALLED,
) -> None:
    """Check a signed bundle, from a USB stick say, and switch to it."""
    from appliance.link import updates

    with file.open("rb") as archive:
        print(f"Installed {updates.install(*open_store(config), archive)}.")


@app.command()
def rollback(config: ConfigFile = INSTALLED) -> None:
    """Go back to the bundle before this one."""
    from appliance.link import updates
    from appliance.screening.bundle import Bundle

    print(f"Back to {Bundle(updates.roll_back(*open_store(config))).manifest.version}.")
