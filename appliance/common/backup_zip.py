"""The zip file that both backups are: a database snapshot, and the folders of files beside it."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from appliance.common.errors import UserError


@contextmanager
def new_private_file(path: Path) -> Iterator[BinaryIO]:
    """A backup holds patients' data and keys. It never overwrites another, and a failed one is not left behind."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            yield file
        except BaseException:
            with suppress(OSError):
                path.unlink()
            raise


def pack(out: BinaryIO, snapshot: Path, root: Path, folders: Iterable[str]) -> None:
    with zipfile.ZipFile(out, "w", strict_timestamps=False) as archive:
        archive.write(snapshot, snapshot.name, zipfile.ZIP_DEFLATED)
        for path in (path for folder in folders for path in (root / folder).rglob("[!.]*") if path.is_file()):
            with suppress(FileNotFoundError):  # retention took it meanwhile
                archive.write(path, path.relative_to(root))
    out.flush()
    os.fsync(out.fileno())


@contextmanager
def unpack(source: BinaryIO, snapshot: str, root: Path) -> Iterator[Path]:
    """Put the files under `root`, and lend the snapshot. Nothing moves until the whole backup has been read."""
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        try:
            with zipfile.ZipFile(source) as archive:
                archive.getinfo(snapshot)
                archive.extractall(scratch)
        except (zipfile.BadZipFile, zlib.error, KeyError) as error:
            raise UserError(f"not a whole backup of this kind: {error}") from error
        Path(scratch, snapshot).chmod(0o600)
        for folder in filter(Path.is_dir, Path(scratch).iterdir()):
            folder.chmod(0o700)
            shutil.copytree(folder, root / folder.name, copy_function=os.replace, dirs_exist_ok=True)
        yield Path(scratch, snapshot)
    os.sync()
