"""Erasing what the appliance holds."""

from typing import Annotated

import typer

from appliance.cli.options import INSTALLED, ConfigFile, open_store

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
