"""How every command finds the hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.common.commands import acting_as_owner

if TYPE_CHECKING:
    from hub.config import HubConfig
    from hub.database import Database

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="FUNDUSBOX_HUB_CONFIG", help="The hub's TOML file. Default: the installed one, if any."
    ),
]
INSTALLED = Path("/etc/fundusbox-hub/hub.toml")


def read_config(path: Path | None) -> HubConfig:
    from appliance.common.settings import load
    from hub.config import HubConfig

    return load(HubConfig, path or INSTALLED) if path or INSTALLED.exists() else HubConfig()


@contextmanager
def open_hub(path: Path | None) -> Iterator[Database]:
    from hub.database import Database
    from hub.programme.settling import settle_everything

    config = read_config(path)
    with acting_as_owner(config.data_dir):
        database = Database(config)
        try:
            settle_everything(database)
            yield database
        finally:
            database.engine.dispose()
