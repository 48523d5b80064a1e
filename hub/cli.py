"""`fundusbox-hub`. Heavy imports wait inside the commands, so that `--help` is quick."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.common.commands import acting_as_owner, new_app, stop_on_signals

if TYPE_CHECKING:
    from hub.database import Database

app = new_app("Receive the appliances' results, and serve the doctors' page.", extra="hub")
users = typer.Typer(help="Logins for doctors and managers.", no_args_is_help=True)
app.add_typer(users, name="user")
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="FUNDUSBOX_HUB_CONFIG", help="The hub's TOML file. Default: the installed one, if any."
    ),
]
INSTALLED = Path("/etc/fundusbox-hub/hub.toml")


@contextmanager
def _open(path: Path | None) -> "Iterator[Database]":
    from appliance.common.settings import load
    from hub.config import HubConfig
    from hub.database import Database
    from hub.ingest import catch_up

    config = load(HubConfig, path or INSTALLED) if path or INSTALLED.exists() else HubConfig()
    with acting_as_owner(config.data_dir):
        database = Database(config)
        try:
            catch_up(database)
            yield database
        finally:
            database.engine.dispose()


@app.command()
def run(
    config: ConfigFile = None,
    process: Annotated[int, typer.Option(min=1, max=8, help="Its number among several; each takes the next port.")] = 1,
) -> None:
    """Store results and serve the pages."""
    stop = stop_on_signals()
    from hub import service

    logging.getLogger("hub").setLevel(logging.INFO)
    with _open(config) as database:
        service.run(database, process, stop)


@app.command()
def enrol(
    name: str,
    out: Annotated[Path | None, typer.Option(help="A new folder for its config and secret. Default: its name.")] = None,
    observer: Annotated[bool, typer.Option("--observer", help="A read-only subscriber, such as Node-RED.")] = False,
    config: ConfigFile = None,
) -> None:
    """Enrol an appliance, and write its config and credentials."""
    from appliance.common.errors import UserError
    from appliance.common.files import write_durably
    from hub import acl, enrolment

    folder = out or Path(name)
    if not observer and (folder.exists() or not folder.absolute().parent.is_dir()):
        raise UserError(f"cannot make the new folder {folder}; name another with --out")
    with _open(config) as database:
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

    with _open(config) as database:
        enrolment.revoke(database, name)
        acl.write_mosquitto_files(database)
    print(f"Revoked {name}.")


@users.command()
def add(
    name: str,
    doctor: Annotated[bool, typer.Option("--doctor", help="May grade. The default role.")] = False,
    manager: Annotated[
        bool, typer.Option("--manager", help="May see the programme's pages and export results.")
    ] = False,
    ask: Annotated[bool, typer.Option("--ask", help="Type a password instead of getting a random one.")] = False,
    config: ConfigFile = None,
) -> None:
    """Add a person, or reset their password and roles."""
    from hub import accounts

    password = typer.prompt("Password", hide_input=True, confirmation_prompt=True) if ask else secrets.token_urlsafe(12)
    with _open(config) as database:
        accounts.set_user(database, name, password, doctor, manager)
    print(f"username {name}" + ("" if ask else f"\npassword {password}"))


@users.command()
def remove(name: str, config: ConfigFile = None) -> None:
    """End a person's access. Their grades stay."""
    from hub import accounts

    with _open(config) as database:
        accounts.remove_user(database, name)
    print(f"Removed {name}.")


@app.command()
def export_graded(
    out: Path,
    site: Annotated[list[str] | None, typer.Option(help="Only this appliance. May be repeated.")] = None,
    config: ConfigFile = None,
) -> None:
    """Write the graded cases as a labelled folder, for retraining."""
    from hub import accounts
    from hub.doctor import labels

    with _open(config) as database:
        files = labels.graded_folder(database, site or [])
        with database.write() as connection:
            accounts.note_access(connection, "command line", "exported graded cases")
    labels.write_folder(out, files)
    print(f"Wrote {len(files) - 1} cases to {out}")


@app.command()
def release(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="From `fundusbox-export sign`.")],
    appliances: list[str],
    config: ConfigFile = None,
) -> None:
    """Offer a signed bundle to the named appliances."""
    from hub import orders

    archive = file.read_bytes()
    with _open(config) as database:
        print(f"Offered {orders.release(database, archive, appliances)} to {', '.join(appliances)}.")


@app.command()
def erase(pseudonym: str, config: ConfigFile = None) -> None:
    """Erase one patient, here and at their clinic."""
    from hub import erasure

    with _open(config) as database:
        count = erasure.erase_patient(database, pseudonym)
    print(f"Erased {count} verdicts. The appliance follows when it is next online.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new zip file.")], config: ConfigFile = None) -> None:
    """Back up the database, images and bundles. The hub may keep running."""
    from appliance.common.backup_zip import new_private_file
    from hub.backup import back_up

    with new_private_file(file) as out, _open(config) as database:
        back_up(database, out)
    print(f"Wrote {file}")


@app.command()
def restore(file: Path, config: ConfigFile = None) -> None:
    """Restore a backup into an empty hub. Appliances then resend what it lacks."""
    from hub import backup

    with file.open("rb") as source, _open(config) as database:
        backup.restore(database, source)
    print("Restored.")
