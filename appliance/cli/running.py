"""Running the appliance, and looking after it."""

import json
import logging
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.options import INSTALLED, ConfigFile, Json, open_store, read_config
from appliance.common.commands import stop_on_signals
from appliance.common.version import VERSION

app = typer.Typer()


@app.command()
def run(config: ConfigFile = INSTALLED) -> None:
    """Watch the camera's folder, and publish each verdict."""
    stop, settings = stop_on_signals(), read_config(config)
    from appliance.store.database import exclusive

    if settings.translations:
        from appliance.web.languages import languages

        languages(settings)
    logging.getLogger("appliance").setLevel(logging.INFO)
    with exclusive(settings.state_dir):
        from appliance.daemon import Daemon

        Daemon(settings, stop).run()


@app.command()
def status(config: ConfigFile = INSTALLED, as_json: Json = False) -> None:
    """Show the backlog, the link and recent verdicts."""
    from appliance.cli.results import print_table
    from appliance.store import captures, outbox, spool
    from appliance.store.database import is_running

    store, settings = open_store(config)
    running = is_running(settings.state_dir)
    saved = json.loads(store.get("status") or "{}")
    state = {
        "device": settings.device,
        "version": VERSION,
        "running": running,
        "link": store.get("link") if running else "down",
        "bundle": saved.get("bundle"),
        "files_waiting": saved.get("files_waiting") if running else None,
        "messages_waiting": outbox.waiting(store, settings.hub is not None),
        "images_waiting": spool.waiting(store) if settings.hub else 0,
        "verdicts": captures.count(store),
        "last_backup": store.get("last_backup"),
    }
    alarms = saved.get("alarms", {}) if running else {}
    recent = [(capture.file, capture.verdict) for capture in captures.latest(store, 10)]
    if as_json:
        print(
            json.dumps(
                state
                | {"alarms": alarms, "recent": [{"file": file} | one.model_dump(mode="json") for file, one in recent]}
            )
        )
        return
    for key, value in [*state.items(), *(("ALARM", text) for text in alarms.values())]:
        shown = ("no", "yes")[value] if isinstance(value, bool) else "-" if value is None else value
        print(f"{key.replace('_', ' '):17} {shown}")
    if recent:
        print()
        print_table((Path(file), verdict) for file, verdict in recent)


@app.command()
def check(config: ConfigFile = INSTALLED) -> None:
    """Test config, folder, disk, bundle, broker, hub, clock and backups, and preview how file names are read."""
    from appliance.cli.checkup import check_all

    raise typer.Exit(0 if check_all(read_config(config)) else 1)


@app.command()
def sync(config: ConfigFile = INSTALLED) -> None:
    """Send waiting results and images to the hub now."""
    from appliance.link.flush import sync_now

    sync_now(*open_store(config))


@app.command()
def replay(
    since: Annotated[datetime, typer.Option(help="Local time.")],
    until: Annotated[datetime | None, typer.Option(help="Not included. Default: now.")] = None,
    config: ConfigFile = INSTALLED,
) -> None:
    """Have the daemon publish a period's messages again."""
    from appliance.store import outbox

    count = outbox.replay(open_store(config)[0], since.timestamp(), until.timestamp() if until else time.time())
    print(f"{count} messages will be sent again.")


@app.command()
def translation(
    language: Annotated[str, typer.Argument(help="Its code, such as sw or pt_BR.")], config: ConfigFile = INSTALLED
) -> None:
    """Print a language's catalogue, to check it or to translate it."""
    from babel.messages.pofile import write_po

    from appliance.web.languages import Language, catalogue_to_edit

    path = read_config(config).catalogues.get(language)
    write_po(sys.stdout.buffer, catalogue_to_edit(Language(language, path)), width=120, no_location=True)
