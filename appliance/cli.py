"""`fundusbox`. Heavy imports wait inside the commands, so that `--help` is quick."""

import json
import logging
import os
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.commands import acting_as_owner, new_app, stop_on_signals

if TYPE_CHECKING:
    from appliance.config import Config
    from appliance.store.database import Store

app = new_app("Screen fundus photographs for diabetic retinopathy. Not a cleared medical device.")
bundles = typer.Typer(help="Install a signed bundle, or go back one.", no_args_is_help=True)
app.add_typer(bundles, name="bundle")
ConfigFile = Annotated[Path, typer.Option("--config", envvar="FUNDUSBOX_CONFIG", help="The appliance's TOML file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
INSTALLED = Path("/etc/fundusbox/fundusbox.toml")
_until_exit = ExitStack()


def _config(path: Path) -> "Config":
    """The rest of the command runs as the state folder's owner."""
    from appliance.config import Config
    from appliance.settings import load

    config = load(Config, path)
    _ = config.secret  # read while still root
    _until_exit.enter_context(acting_as_owner(config.state_dir))
    return config


def _open(path: Path) -> "tuple[Store, Config]":
    from appliance.store.database import Store

    config = _config(path)
    return Store(config.state_dir), config


@app.command()
def screen(
    files: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...", readable=False)],
    as_json: Json = False,
    bundle: Annotated[str, typer.Option(help="default, paper, or a bundle's folder.")] = "default",
    threads: Annotated[int | None, typer.Option(min=1, help="Default: one for each core, up to 8.")] = None,
    overlays: Annotated[Path | None, typer.Option(help="Draw lesions, disc and fovea into this folder.")] = None,
) -> None:
    """Screen photographs, and keep no state."""
    from appliance import batch
    from appliance.capture.names import printable
    from appliance.screener import Screener

    results = batch.screen_many(Screener(bundle), files, threads or min(8, os.cpu_count() or 1), overlays)
    if as_json:
        for path, verdict in results:
            batch.print_json(path, verdict)
    else:
        batch.print_table([(printable(path), verdict) for path, verdict in results])


@app.command()
def run(config: ConfigFile = INSTALLED) -> None:
    """Watch the camera's folder, and publish each verdict."""
    stop, settings = stop_on_signals(), _config(config)
    from appliance.store.database import exclusive

    logging.getLogger("appliance").setLevel(logging.INFO)
    with exclusive(settings.state_dir):
        from appliance.daemon import Daemon

        Daemon(settings, stop).run()


@app.command()
def status(config: ConfigFile = INSTALLED, as_json: Json = False) -> None:
    """Show the backlog, the link and recent verdicts."""
    from appliance.batch import print_table
    from appliance.messages import Verdict
    from appliance.store import outbox, spool
    from appliance.store.database import is_running

    store, settings = _open(config)
    running = is_running(settings.state_dir)
    saved = json.loads(store.get("status") or "{}")
    state = {
        "device": settings.device,
        "running": running,
        "link": store.get("link") if running else "down",
        "bundle": saved.get("bundle"),
        "files_waiting": saved.get("files_waiting") if running else None,
        "messages_waiting": outbox.waiting(store, settings.hub is not None),
        "images_waiting": spool.waiting(store) if settings.hub else 0,
        "verdicts": store.value("SELECT count(*) FROM captures"),
    }
    alarms = saved.get("alarms", {}) if running else {}
    recent = store.run("SELECT file, verdict FROM captures ORDER BY n DESC LIMIT 10")
    if as_json:
        print(
            json.dumps(
                state | {"alarms": alarms, "recent": [{"file": file} | json.loads(body) for file, body in recent]}
            )
        )
        return
    for key, value in [*state.items(), *(("ALARM", text) for text in alarms.values())]:
        shown = ("no", "yes")[value] if isinstance(value, bool) else "-" if value is None else value
        print(f"{key.replace('_', ' '):17} {shown}")
    if recent:
        print()
        print_table([(file, Verdict.model_validate_json(body)) for file, body in recent])


@app.command()
def check(config: ConfigFile = INSTALLED) -> None:
    """Test config, folder, disk, bundle, broker, hub and clock, and preview how file names are read."""
    from appliance.checkup import check_all

    raise typer.Exit(0 if check_all(_config(config)) else 1)


@app.command()
def sync(config: ConfigFile = INSTALLED) -> None:
    """Send waiting results and images to the hub now."""
    from appliance.link.flush import sync_now

    sync_now(*_open(config))


@app.command()
def replay(
    since: Annotated[datetime, typer.Option(help="Local time.")],
    until: Annotated[datetime | None, typer.Option(help="Not included. Default: now.")] = None,
    config: ConfigFile = INSTALLED,
) -> None:
    """Have the daemon publish a period's messages again."""
    from appliance.store import outbox

    count = outbox.replay(_open(config)[0], since.timestamp(), until.timestamp() if until else time.time())
    print(f"{count} messages will be sent again.")


@app.command()
def erase(
    patient: Annotated[str, typer.Argument(help="The clinic's patient number, or the pseudonym.")],
    config: ConfigFile = INSTALLED,
) -> None:
    """Erase one patient, here and at the hub. The camera's own files are not touched."""
    from appliance.errors import UserError
    from appliance.store.cases import Cases, patient_pseudonym

    store, settings = _open(config)
    cases = Cases(store, settings)
    if not (count := cases.erase(patient_pseudonym(store, patient)) or cases.erase(patient)):
        raise UserError(f"no patient {patient!r} is known here")
    print(f"Erased {count} captures. Delete the patient's files in the camera's folder, and old backups, by hand.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new zip file.")], config: ConfigFile = INSTALLED) -> None:
    """Back up results, images and keys. The daemon may keep running."""
    from appliance.backups import new_private_file
    from appliance.store.backup import back_up

    with new_private_file(file) as out:
        back_up(_open(config)[0], out)
    print(f"Wrote {file}. It holds patients' names: keep it locked away.")


@app.command()
def restore(file: Path, config: ConfigFile = INSTALLED) -> None:
    """Restore a backup into an empty state folder."""
    from appliance.store import backup

    with file.open("rb") as source:
        backup.restore(source, _config(config).state_dir)
    print("Restored.")


@bundles.command()
def install(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="From `fundusbox-export sign`.")],
    config: ConfigFile = INSTALLED,
) -> None:
    """Check a signed bundle, from a USB stick say, and switch to it."""
    from appliance.link import updates

    with file.open("rb") as archive:
        print(f"Installed {updates.install(*_open(config), archive)}.")


@bundles.command()
def rollback(config: ConfigFile = INSTALLED) -> None:
    """Go back to the bundle before this one."""
    from appliance.link import updates
    from appliance.screening.bundle import Bundle

    print(f"Back to {Bundle(updates.roll_back(*_open(config))).manifest.version}.")
