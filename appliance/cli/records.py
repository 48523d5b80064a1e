"""Erasing what the appliance holds."""

from typing import Annotated

import typer

from appliance.cli.options import INSTALLED, ConfigFile, open_store

app = typer.Typer()


@app.command()
def erase(
    patient: Annotated[
        str,
        typer.Argument(help="A number or pseudonym; for a photograph with none, its file's name or id."),
    ],
    config: ConfigFile = INSTALLED,
) -> None:
    """Erase one patient, here and at the hub. The camera's own files are not touched."""
    from appliance.store import erasure

    count = erasure.erase_typed(open_store(config)[0], patient)
    print(f"Erased {count} captures. Delete the patient's files in the camera's folder, and old backups, by hand.")
