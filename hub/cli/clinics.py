"""Admitting appliances, and shutting them out."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.common.errors import UserError
from hub.cli.opening import ConfigFile, open_hub

app = typer.Typer()


@app.command()
def enrol(
    name: str,
    out: Annotated[Path | None, typer.Option(help="A new folder for its config and secret. Default: its name.")] = None,
    observer: Annotated[bool, typer.Option("--observer", help="A read-only subscriber, such as Node-RED.")] = False,
    config: ConfigFile = None,
) -> None:
    """Enrol an appliance, and write its config and credentials."""
    from appliance.common.files import write_durably
    from hub import acl, enrolment

    folder = out or Path(name)
    if not observer and (folder.exists() or not folder.absolute().parent.is_dir()):
        raise UserError(f"cannot make the new folder {folder}; name another with --out")
    with open_hub(config) as database:
        secret = enrolment.enrol(database, name, observer)
        acl.write_mosquitto_files(database)
    if observer:
        print(f"username {name}\npassword {secret}")
        return
    folder.mkdir(0o700)
    for file, content in enrolment.kit(database.config, name, secret).items():
        write_durably(folder / file, content)
    print(f"Enrolled {name}. On the appliance: sudo deploy/install.sh --kit {folder}")


@app.command()
def revoke(name: str, config: ConfigFile = None) -> None:
    """Shut an appliance out. Its results stay."""
    from hub import acl, enrolment

    with open_hub(config) as database:
        enrolment.revoke(database, name)
        acl.write_mosquitto_files(database)
    print(f"Revoked {name}.")
