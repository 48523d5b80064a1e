"""The options that commands share, and what they open."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.common.commands import acting_as_owner

if TYPE_CHECKING:
    from appliance.config import Config
    from appliance.store.database import Store

ConfigFile = Annotated[Path, typer.Option("--config", envvar="FUNDUSBOX_CONFIG", help="The appliance's TOML file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
INSTALLED = Path("/etc/fundusbox/fundusbox.toml")
_until_exit = ExitStack()


def read_config(path: Path) -> Config:
    """The rest of the command runs as the state folder's owner."""
    from appliance.common.settings import load
    from appliance.config import Config

    config = load(Config, path)
    _ = config.secret  # read while still root
    _until_exit.enter_context(acting_as_owner(config.state_dir))
    return config


def open_store(path: Path) -> tuple[Store, Config]:
    from appliance.store.database import Store

    config = read_config(path)
    return Store(config.state_dir), config
