"""Whether the hub's own backup is overdue, or not set up."""

import time

from sqlalchemy import func, select

from appliance.common import backup_files
from hub.database import Database, put
from hub.tables import access_log, meta, streams, verdicts

MADE = "made a backup"  # in the log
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


def _not_set_up(database: Database) -> str | None:
    if not database.one(select(verdicts.c.n).limit(1)):
        return None
    made = database.one(select(access_log.c.at).filter_by(action=MADE).order_by(access_log.c.n.desc()).limit(1))
    first_contact, now = database.one(select(func.min(streams.c.began)))[0] or 0, time.time()
    return backup_files.not_set_up(now - first_contact, made and now - made.at)


def overdue(database: Database) -> str | None:
    if not (settings := database.config.backup):
        return None if database.config.backed_up_elsewhere else _not_set_up(database)
    if (since := _due_from(database)) is None:
        return None
    return backup_files.overdue(settings, time.time() - since)
