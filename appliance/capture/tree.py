"""Lists a folder as a clinic uses it: links to folders are followed, and no bad entry stops the rest."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

_FSTAB, _MOUNTS = Path("/etc/fstab"), Path("/proc/self/mounts")


def is_folder(entry: os.DirEntry[str]) -> bool:
    """Raises OSError for a link that leads nowhere, in a circle, or to a folder that holds it."""
    if not entry.is_symlink():
        return entry.is_dir()
    entry.stat()
    if not entry.is_dir():
        return False
    target = Path(entry.path).resolve()
    if any(parent.resolve().is_relative_to(target) for parent in Path(entry.path).absolute().parents):
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), entry.path)
    return True


def trouble_with(error: OSError, link: bool) -> str | None:
    """In words that name no file, since alarms leave the clinic. None for what merely went away."""
    if error.errno == errno.ELOOP:
        return "A link in the camera's folder leads in a circle. Delete it."
    if not isinstance(error, FileNotFoundError):
        return f"Something in the camera's folder cannot be read: {error.strerror}."
    return "A link in the camera's folder leads nowhere. Mount its share, or delete it." if link else None


def missing_share(folder: Path, held_files: bool) -> str | None:
    """A share that is not mounted leaves an empty folder, which reads without an error."""
    place, mounted = folder.resolve(), set(_points(_MOUNTS))
    if any(place.is_relative_to(point) for point in set(_points(_FSTAB)) - mounted - {"/"}):
        return "The camera's share is in /etc/fstab, but is not mounted. Switch its computer on, and mount it."
    with os.scandir(folder) as entries:
        if held_files and str(place) not in mounted and not any(entries):
            return "The camera's folder is empty, though it held photographs. If it is a share, it is not mounted."
    return None


def _points(table: Path) -> Iterator[str]:
    lines = os.fsdecode(table.read_bytes()) if os.access(table, os.R_OK) else ""
    for point in re.findall(r"^[ \t]*[^#\s]\S*[ \t]+(/\S*)", lines, re.MULTILINE):
        yield os.path.normpath(point.replace(r"\040", " "))
