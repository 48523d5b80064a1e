"""The erasures ordered at the hub, in a file of their own, so that restoring an older database does not undo them.

Format 1: on each line, a clinic's name and the id of an erased verdict or visit.
"""

import re
from collections import defaultdict

from sqlalchemy import delete

from appliance.common.files import write_durably
from hub import erasure
from hub import tables as t
from hub.database import Database, lock_clinics

FILE = erasure.LIST


def text(database: Database) -> str:
    path = database.folder / FILE
    return path.read_text() if path.exists() else ""


def _entries(lines: str) -> set[tuple[str, str]]:
    return set(re.findall(r"^(\S+) ([0-9a-f]{32})$", lines, re.MULTILINE))


def apply_text(database: Database, lines: str) -> None:
    """Erase again whatever the list names, and add it to the hub's own."""
    if not (listed := _entries(lines)):
        return
    with database.write() as connection:
        if not listed <= (own := _entries(text(database))):
            write_durably(database.folder / FILE, "".join(f"{a} {b}\n" for a, b in sorted(own | listed)).encode())
        undone = defaultdict(list)
        for device, subject in listed - erasure.tombstones(connection, listed):
            undone[device].append(subject)
        for device in lock_clinics(connection, undone):
            if erasure.forget(database, connection, device, undone[device]):
                # Only the clinic knows if it has obeyed. It resends all, and what it still has is ordered erased.
                connection.execute(delete(t.streams).where(t.streams.c.device == device))
    if undone:
        database.scrub()
