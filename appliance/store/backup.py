"""The appliance's state in one zip file, and back."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from appliance.common.backup_zip import pack, unpack
from appliance.common.errors import UserError
from appliance.store import outbox
from appliance.store.database import DATABASE, Store, exclusive


def back_up(store: Store, out: BinaryIO) -> None:
    """Safe while the daemon runs."""
    with tempfile.TemporaryDirectory(dir=store.folder) as scratch:
        snapshot = Path(scratch, DATABASE)
        with closing(sqlite3.connect(store.folder / DATABASE)) as live, closing(sqlite3.connect(snapshot)) as copy:
            live.backup(copy)
        pack(out, snapshot, store.folder, ("spool", "inbox", "pictures", "bundles"))


def restore(source: BinaryIO, folder: Path) -> None:
    with exclusive(folder):
        if (folder / DATABASE).exists():
            raise UserError(f"{folder} already holds a database; move the folder aside first")
        with unpack(source, DATABASE, folder) as snapshot:
            with closing(Store(snapshot.parent)) as store:
                outbox.start_new_stream(store)
            snapshot.replace(folder / DATABASE)
