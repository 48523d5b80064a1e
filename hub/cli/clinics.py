"""Admitting appliances, and shutting them out."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.common.errors import UserError, first_problem
from hub.cli.opening import ConfigFile, open_hub

app = typer.Typer()


@app.command()
def enrol(
    name: str,
    out: Annotated[Path | None, typer.Option(help="A new folder for its config and secret. Default: its name.")] = None,
    observer: Annotated[bool, typer.Option("--observer", help="A read-only subscriber, such as Node-RED.")] = False,
    clinic_name: Annotated[str | None, typer.Option(help="For the head of its letters.")] = None,
    naming: Annotated[str | None, typer.Option(help="How its camera names files: a preset or a pattern.")] = None,
    language: Annotated[str | None, typer.Option(help="Of its pages and letters: en, es, fr, hi or ar.")] = None,
    bundle_key: Annotated[str | None, typer.Option(help="The public key from `fundusbox-export keygen`.")] = None,
    proxy: Annotated[str | None, typer.Option(help="http://HOST:PORT, if its network demands one.")] = None,
    backup_key: Annotated[str | None, typer.Option(help="For its nightly backups. Default: the hub's own.")] = None,
    backup_folder: Annotated[str | None, typer.Option(help="Its own. Default: /var/backups/fundusbox.")] = None,
    config: ConfigFile = None,
) -> None:
    """Enrol an appliance, and write its config and credentials."""
    from pydantic import ValidationError

    from appliance.common.files import write_durably
    from appliance.protocol.site_settings import Site
    from hub import acl, enrolment

    try:
        site = Site(
            clinic_name=clinic_name,
            naming=naming,
            language=language,
            bundle_key=bundle_key,
            proxy=proxy,
            backup_key=backup_key,
            backup_folder=backup_folder,
        )
    except ValidationError as error:
        option, _, problem = first_problem(error).partition(":")
        raise UserError(f"--{option.replace('_', '-')}:{problem}") from error
    folder = out or Path(name)
    if not observer and (folder.exists() or not folder.absolute().parent.is_dir()):
        raise UserError(f"cannot make the new folder {folder}; name another with --out")
    with open_hub(config) as database:
        if backup_folder and not (backup_key or database.config.backup):
            raise UserError("--backup-folder needs --backup-key, since this hub has no backup.key")
        secret = enrolment.enrol(database, name, observer)
        acl.write_mosquitto_files(database)
    if observer:
        print(f"username {name}\npassword {secret}")
        return
    folder.mkdir(0o700)
    for file, content in enrolment.kit(database.config, name, secret, site).items():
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
