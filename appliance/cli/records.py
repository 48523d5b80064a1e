"""Erasing, backing up and restoring what the appliance holds."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.options import INSTALLED, ConfigFile, open_store, read_config

app = typer.Typer()


@app.command()
def erase(
    patient: Annotated[str, typer.Argument(help="The clinic's patient number, or the pseudonym.")],
    config: ConfigFile = INSTALLED,
) -> None:
    """Erase one patient, here and at the hub. The camera's own files are not touched."""
    from appliance.common.errors import UserError
    from appliance.store import erasure
    from appliance.store.patients import patient_pseudonym

    store = open_store(config)[0]
    counts = (erasure.erase(store, pseudonym) for pseudonym in (patient_pseudonym(store, patient), patient))
    if (count := next((count for count in counts if count is not None), None)) is None:
        raise UserError(f"no patient {patient!r} is known here")
    print(f"Erased {count} captures. Delete the patient's files in the camera's folder, and old backups, by hand.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new zip file.")], config: ConfigFile = INSTALLED) -> None:
    """Back up results, images and keys. The daemon may keep running."""
    from appliance.common.backup_zip import new_private_file
    from appliance.store.backup import back_up

    with new_private_file(file) as out:
        back_up(open_store(config)[0], out)
    print(f"Wrote {file}. It holds patients' names: keep it locked away.")


@app.command()
def restore(file: Path, config: ConfigFile = INSTALLED) -> None:
    """Restore a backup into an empty state folder."""
    from appliance.store import backup

    with file.open("rb") as source:
        backup.restore(source, read_config(config).state_dir)
    print("Restored.")
