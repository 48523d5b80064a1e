"""The appliance's state in one zip file, and back."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from appliance.common import backup_files
from appliance.common.backup_zip import Setup, pack, scratch_folder, unpack
from appliance.common.errors import UserError
from appliance.common.settings import Backups
from appliance.store import outbox
from appliance.store.database import DATABASE, Store, exclusive


def back_up(store: Store, out: BinaryIO, setup: Setup | None = None) -> None:
    """Safe while the daemon runs."""
    with scratch_folder(store.folder) as scratch:
        snapshot = scratch / DATABASE
        with closing(sqlite3.connect(store.folder / DATABASE)) as live, closing(sqlite3.connect(snapshot)) as copy:
            live.backup(copy)
        pack(out, snapshot, store.folder, ("spool", "inbox", "pictures", "bundles"), setup)
    with suppress(sqlite3.OperationalError):  # a full disk must not cost the backup
        store.set("backed_up_at", store.clock.now())


def note_nightly(store: Store, path: Path) -> None:
    store.set_all(backup_due_from=store.clock.now(), last_backup=path.name)


def overdue(store: Store, settings: Backups | None) -> str | None:
    """The alarm's text. The first backup is due from when backups were turned on."""
    if not settings:
        return None
    if store.get("backup_due_from") is None:
        store.set("backup_due_from", store.clock.now())
    return backup_files.overdue(settings, store.clock.now() - store.get("backup_due_from"))


def not_set_up(store: Store) -> str | None:
    """The alarm's text, for an appliance with no nightly backups."""
    moments = store.value("SELECT at FROM captures ORDER BY n LIMIT 1"), store.get("backed_up_at")
    in_use, since_last = (None if moment is None else store.clock.now() - moment for moment in moments)
    return backup_files.not_set_up(in_use, since_last)


def restore(source: BinaryIO, folder: Path) -> None:
    with exclusive(folder):
        if (folder / DATABASE).exists():
            raise UserError(f"{folder} already holds a database; move the folder aside first")
        with unpack(source, DATABASE, folder) as snapshot:
            with closing(Store(snapshot.parent)) as store:
                outbox.start_new_stream(store)
                store.set("folder_held_files", None)  # a new machine's is empty, and that is no alarm
            snapshot.replace(folder / DATABASE)
