"""Backing up the appliance, and bringing it back."""

from contextlib import closing
from pathlib import Path

import typer

from appliance.cli.options import INSTALLED, ConfigFile
from appliance.common.backup_commands import NewBackup, PrivateKey, backup_key, say_written
from appliance.common.commands import acting_as_owner
from appliance.common.errors import UserError

app = typer.Typer()
app.command()(backup_key)


@app.command()
def backup(file: NewBackup = None, config: ConfigFile = INSTALLED) -> None:
    """Back up results, images, config and keys. The daemon may keep running."""
    from appliance.common import backup_files, backup_setup
    from appliance.common.settings import load
    from appliance.config import Config
    from appliance.store.backup import back_up, note_nightly
    from appliance.store.database import DATABASE, Store

    settings = load(Config, config)
    setup, state = backup_setup.gather(config), settings.state_dir
    # Night by night, backups of an empty or damaged database would push out the good ones.
    if not (file or (state / DATABASE).exists()):
        raise UserError(f"{state} holds no database to back up")
    with (
        backup_files.new_backup(file, settings.backup, settings.device, state) as (path, out),
        acting_as_owner(state),
        closing(Store(state)) as store,
    ):
        if not file and (damage := store.damage()):
            raise UserError(f"{DATABASE} is damaged ({damage}); restore the last backup")
        back_up(store, out, setup)
    if not file:
        with acting_as_owner(state), closing(Store(state)) as store:
            note_nightly(store, path)
    say_written(path)


@app.command()
def restore(file: Path, key: PrivateKey = None, config: ConfigFile = INSTALLED) -> None:
    """Restore a backup into an empty state folder, with the config and secret if this machine has none."""
    from appliance.common import backup_files, backup_setup, backup_zip
    from appliance.common.settings import load
    from appliance.config import Config
    from appliance.store import backup
    from appliance.store.database import DATABASE

    with backup_files.open_backup(file, key) as source:
        written = backup_setup.put_back(backup_zip.read_setup(source, DATABASE), config)
        if not config.exists():
            raise UserError(f"this backup holds no config; write {config} first, or install with a new kit")
        settings = load(Config, config)
        backup_setup.let_service_read(written, config, settings.state_dir)
        with acting_as_owner(settings.state_dir):
            backup.restore(source, settings.state_dir)
    print(f"Restored {settings.device}.")
