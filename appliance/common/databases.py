"""What can be wrong with a SQLite file at the start, in words that say what to do."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from appliance.common.errors import UserError

_RESTORE = "Nothing was deleted. Move the folder aside, then restore a backup or start afresh"


def refuse_lost_database(path: Path, folders: Sequence[Path]) -> None:
    """SQLite takes an empty file for a new database. The `folders` are made only once there is a real one."""
    made = [folder for folder in folders if folder.is_dir()]
    if not path.exists():
        if any(any(folder.iterdir()) for folder in made):
            raise UserError(f"{path} is missing, but its pictures are there. {_RESTORE}")
    elif made and not path.stat().st_size:
        raise UserError(f"{path} is empty, as after a disk fault or a copy that was cut short. {_RESTORE}")


def does_not_open(path: Path, error: BaseException | None) -> UserError:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        free = shutil.disk_usage(path.parent).free // 10**6
        return UserError(f"{path} cannot be written ({error}): the disk is full or failing. It has {free} MB free")
    if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return UserError(f"{path} is damaged ({error}). {_RESTORE}")
    return UserError(f"{path} does not open: {error}")
