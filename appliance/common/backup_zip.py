"""The zip file that both backups are: a database snapshot, the folders of files beside it, and the set-up."""

import fcntl
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from appliance.common.errors import UserError

type Setup = dict[str, bytes]  # the config and the files that it names; see `backup_setup`
_SETUP = "setup-1/"  # numbered by its layout. A backup by 0.1.0 has none
_SCRATCH = "backup-scratch"


@contextmanager
def _emptied(root: Path, lock: int) -> Iterator[Path]:
    descriptor = os.open(root / _SCRATCH, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, lock)
        shutil.rmtree(own := root / _SCRATCH / "files", ignore_errors=True)
        yield own
    finally:
        os.close(descriptor)


def clear_scratch(root: Path) -> None:
    """A power cut during a backup leaves a copy of the database. A backup under way keeps its own."""
    with suppress(FileNotFoundError, BlockingIOError), _emptied(root, fcntl.LOCK_EX | fcntl.LOCK_NB):
        pass


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    (root / _SCRATCH).mkdir(0o700, exist_ok=True)
    with _emptied(root, fcntl.LOCK_EX) as folder:
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def pack(out: BinaryIO, snapshot: Path, root: Path, folders: Iterable[str], setup: Setup | None = None) -> None:
    with zipfile.ZipFile(out, "w", strict_timestamps=False) as archive:
        for name, content in (setup or {}).items():
            archive.writestr(zipfile.ZipInfo(_SETUP + name), content)
        archive.write(snapshot, snapshot.name, zipfile.ZIP_DEFLATED, compresslevel=1)
        for path in (path for folder in folders for path in (root / folder).rglob("[!.]*") if path.is_file()):
            with suppress(FileNotFoundError):  # retention took it meanwhile
                archive.write(path, path.relative_to(root))


@contextmanager
def _opened(source: BinaryIO, snapshot: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(source) as archive:
            archive.getinfo(snapshot)
            yield archive
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise UserError(f"not a whole backup of this kind: {error}") from error


def read_setup(source: BinaryIO, snapshot: str) -> Setup:
    with _opened(source, snapshot) as archive:
        return {name.removeprefix(_SETUP): archive.read(name) for name in archive.namelist() if name.startswith(_SETUP)}


@contextmanager
def unpack(source: BinaryIO, snapshot: str, root: Path) -> Iterator[Path]:
    """Put the files under `root`, and lend the snapshot. Nothing moves until the whole backup has been read."""
    with scratch_folder(root) as scratch:
        with _opened(source, snapshot) as archive:
            archive.extractall(scratch, [name for name in archive.namelist() if not name.startswith(_SETUP)])
        (scratch / snapshot).chmod(0o600)
        for folder in filter(Path.is_dir, scratch.iterdir()):
            folder.chmod(0o700)
            shutil.copytree(folder, root / folder.name, copy_function=os.replace, dirs_exist_ok=True)
        yield scratch / snapshot
    os.sync()
