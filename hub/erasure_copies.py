"""Copies of the list of erasures, beside the backups: a backup cannot know of an erasure that came after it.

The hub's user may be unable to reach those folders, so a command reads and writes the copies as itself.
"""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from appliance.common.files import write_durably
from hub import erasure_list
from hub.database import Database, put
from hub.tables import meta

log = logging.getLogger(__name__)
COPY = "fundusbox-erasures.txt"
_KEY = "backup_folders"


class Copies(NamedTuple):
    text: str
    folders: list[str]

    def update(self) -> None:
        """Only copies that exist, and never to fewer lines."""
        for copy in (Path(folder, COPY) for folder in self.folders):
            try:
                lines = {*copy.read_text("utf-8", "replace").splitlines(), *self.text.splitlines()}
                write_durably(copy, "".join(f"{line}\n" for line in sorted(lines)).encode())
            except OSError as error:
                log.warning("%s is out of reach (%s), so it lacks this erasure.", copy, error.strerror)


def of(database: Database, new_folder: Path | None = None) -> Copies:
    """With `new_folder`, remember that it holds a backup too."""
    with database.write() as connection:
        folders = json.loads(connection.scalar(select(meta.c.value).where(meta.c.key == _KEY)) or "[]")
        if new_folder and (name := str(new_folder.absolute())) not in folders:
            folders.append(name)
            put(connection, meta, [{"key": _KEY, "value": json.dumps(folders)}])
    return Copies(erasure_list.text(database), folders)
