"""Running the hub."""

import logging
from typing import Annotated

import typer

from appliance.common.commands import stop_on_signals
from appliance.common.errors import UserError
from appliance.common.systemd import notify_systemd
from hub.cli.opening import ConfigFile, open_hub

app = typer.Typer()
_MIGRATION_SECONDS = 4 * 3600  # or systemd would cut a large hub's upgrade short, at every start


@app.command()
def run(
    config: ConfigFile = None,
    process: Annotated[int, typer.Option(min=1, max=8, help="Its number among several; each takes the next port.")] = 1,
) -> None:
    """Store results and serve the pages."""
    stop = stop_on_signals()
    from hub import service

    logging.getLogger("hub").setLevel(logging.INFO)
    notify_systemd(f"EXTEND_TIMEOUT_USEC={_MIGRATION_SECONDS * 10**6}")
    with open_hub(config) as database:
        service.run(database, process, stop)


@app.command()
def test_notifications(config: ConfigFile = None) -> None:
    """Send a trial message to each address in notify.urls."""
    from hub.programme import notifications

    with open_hub(config) as database:
        channels = notifications.channels(database.config)
    if not channels:
        raise UserError("the config has no notify.urls")
    for number, channel in enumerate(channels.values(), 1):
        if not notifications.send(database.config, channel, "a trial", ["Notifications reach this address."]):
            raise UserError(f"the message to address {number} did not get through")
        print(f"Sent to address {number}.")
