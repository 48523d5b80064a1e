"""Whether the hub's own nightly backup is overdue."""

import time

from sqlalchemy import select

from appliance.common import backup_files
from hub.database import Database, put
from hub.tables import meta

_KEY = "backup_due_from"


def _due_from(database: Database) -> float | None:
    row = database.one(select(meta.c.value).where(meta.c.key == _KEY))
    return float(row.value) if row else None


def note_nightly(database: Database) -> None:
    with database.write() as connection:
        put(connection, meta, [{"key": _KEY, "value": str(time.time())}])


def start_counting(database: Database) -> None:
    """The first backup is due from when backups were turned on."""
    if database.config.backup and _due_from(database) is None:
        note_nightly(database)


def overdue(database: Database) -> str | None:
    if not (settings := database.config.backup) or (since := _due_from(database)) is None:
        return None
    return backup_files.overdue(settings, time.time() - since)
