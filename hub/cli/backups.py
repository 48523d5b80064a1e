"""Backing up the hub, and bringing it back."""

import sys
from pathlib import Path

import typer

from appliance.common.backup_commands import NewBackup, PrivateKey, backup_key, say_written
from appliance.common.errors import UserError
from hub.cli.opening import INSTALLED, ConfigFile, open_hub, read_config

app = typer.Typer()
app.command()(backup_key)


@app.command()
def backup(file: NewBackup = None, config: ConfigFile = None) -> None:
    """Back up the database, images, bundles, config and keys. The hub may keep running."""
    from appliance.common import backup_files, backup_setup
    from hub import backup_alarm, erasure_copies
    from hub.backup import back_up

    settings = read_config(config)
    setup = backup_setup.gather(config or INSTALLED) if config or INSTALLED.exists() else None
    if not (file or settings.data_dir.exists()):
        raise UserError(f"there is no {settings.data_dir} to back up")
    with (
        backup_files.new_backup(file, settings.backup, "fundusbox-hub", settings.data_dir) as (path, out),
        open_hub(config) as database,
    ):
        copies = erasure_copies.of(database, path.parent)
        back_up(database, out, setup)
    (path.parent / erasure_copies.COPY).touch(0o600)
    copies._replace(folders=[str(path.parent)]).update()
    if not file:
        with open_hub(config) as database:
            backup_alarm.note_nightly(database)
    say_written(path)


@app.command()
def restore(file: Path, key: PrivateKey = None, config: ConfigFile = None) -> None:
    """Restore a backup into an empty hub, with the config and keys if this machine has none."""
    from appliance.common import backup_files, backup_setup, backup_zip
    from hub import backup, erasure_copies, erasure_list
    from hub.database import SQLITE_FILE

    listed = file.with_name(erasure_copies.COPY)
    erasures = listed.read_text("utf-8", "replace") if listed.exists() else None
    with backup_files.open_backup(file, key) as source:
        written = backup_setup.put_back(backup_zip.read_setup(source, SQLITE_FILE), config or INSTALLED)
        backup_setup.let_service_read(written, config or INSTALLED, read_config(config).data_dir)
        with open_hub(config) as database:
            backup.restore(database, source)
            erasure_list.apply_text(database, erasures or "")
    if erasures is None:
        print(f"There is no {listed}. Erase again any patient who was erased since this backup.", file=sys.stderr)
    print("Restored. Appliances resend what the backup lacks.")
