"""Backups as files: plain or encrypted with age, by hand or every night."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyrage
from pyrage import x25519

from appliance.common.errors import UserError
from appliance.common.files import sync_folder
from appliance.common.settings import Backups
from appliance.common.times import DAY

_AGE_HEADER = b"age-encryption.org/"
_SPARE_BYTES = 10**9  # a backup beside the live data must not crowd out the day's work
_TIME_TO_CATCH_UP = 3600  # seconds after boot, for the backup that was missed while the machine was off
_TRIAL, _BY_HAND_LASTS = 2 * DAY, 7 * DAY  # with no nightly backups


@contextmanager
def new_private_file(path: Path) -> Iterator[BinaryIO]:
    """A backup holds patients' data and keys. It never overwrites another, and a failed one is not left behind."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            with suppress(OSError):
                path.unlink()
            raise


def new_key(path: Path) -> str:
    """Writes the private key as `age-keygen` does, and returns the public one."""
    identity = x25519.Identity.generate()
    with new_private_file(path) as file:
        file.write(f"# public key: {identity.to_public()}\n{identity}\n".encode())
    return str(identity.to_public())


@contextmanager
def _encrypted(file: BinaryIO, key: str) -> Iterator[BinaryIO]:
    """Through a pipe, so that a backup of any size needs little memory and no plain copy."""
    reading, writing = os.pipe()

    def encrypt() -> None:
        with open(reading, "rb") as plain:
            try:
                pyrage.encrypt_io(plain, file, [x25519.Recipient.from_str(key)])
            except pyrage.EncryptError as error:
                raise UserError(f"the backup could not be written: {error}") from error

    with ThreadPoolExecutor(1) as worker:
        encryption = worker.submit(encrypt)
        try:
            with open(writing, "wb") as out:
                yield out
        finally:
            encryption.result()  # a full disk shows here; the writer only sees a broken pipe


def _configured(settings: Backups | None) -> Backups:
    if not settings:
        raise UserError("set backup.folder and backup.key in the config, or name a FILE.zip, which is not encrypted")
    return settings


def _pruned(settings: Backups, name: str) -> list[tuple[int, Path]]:
    """Those that are kept, oldest first. By number, since the date in the name may come from a wrong clock."""
    pattern = re.compile(rf"{re.escape(name)}-(\d+)-\d{{4}}-\d\d-\d\d\.zip\.age")
    own = sorted((int(found[1]), path) for path in settings.folder.iterdir() if (found := pattern.fullmatch(path.name)))
    for _, old in own[: -settings.keep]:
        old.unlink()
    return own[-settings.keep :]


@contextmanager
def _nightly(settings: Backups, name: str, source: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Old backups go only once the new one is whole."""
    if not (folder := settings.folder).is_dir():
        raise UserError(f"backup.folder: there is no folder {folder}. Is its disk mounted?")
    (partial := folder / f".{name}.partial").unlink(missing_ok=True)
    earlier = _pruned(settings, name)
    if folder.stat().st_dev == source.stat().st_dev:
        needed = _SPARE_BYTES + (earlier[-1][1].stat().st_size if earlier else 0)
        if shutil.disk_usage(folder).free < needed:
            raise UserError(f"a backup would nearly fill the disk of {source}; lower backup.keep, or use another disk")
    path = folder / f"{name}-{earlier[-1][0] + 1 if earlier else 1:05}-{time.strftime('%Y-%m-%d')}.zip.age"
    with new_private_file(partial) as file, _encrypted(file, settings.key) as out:
        yield path, out
        inode = os.fstat(file.fileno()).st_ino
    if partial.stat().st_ino != inode:
        raise UserError("another backup began meanwhile, and takes this one's place")
    partial.replace(path)
    sync_folder(folder)
    _pruned(settings, name)


@contextmanager
def new_backup(file: Path | None, settings: Backups | None, name: str, source: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Where the zip goes: with no `file`, the next nightly one of `name`. A file that ends in .age is encrypted."""
    if not file:
        with _nightly(_configured(settings), name, source) as target:
            yield target
    elif file.suffix.lower() == ".age":
        key = _configured(settings).key
        with new_private_file(file) as plain, _encrypted(plain, key) as out:
            yield file, out
    else:
        with new_private_file(file) as out:
            yield file, out


@contextmanager
def open_backup(path: Path, key_file: Path | None) -> Iterator[BinaryIO]:
    """The zip. An encrypted one is checked whole, in a file with no name, before any of it is used."""
    with path.open("rb") as source:
        encrypted = source.read(len(_AGE_HEADER)) == _AGE_HEADER
        source.seek(0)
        if not encrypted:
            yield source
            return
        if not key_file:
            raise UserError(f"{path} is encrypted; give --key, with the file that `backup-key` wrote")
        if not (keys := re.findall(r"AGE-SECRET-KEY-1[0-9A-Z]+", key_file.read_text("utf-8", "replace").upper())):
            raise UserError(f"{key_file} holds no private key, which begins AGE-SECRET-KEY-1")
        with tempfile.TemporaryFile(dir=os.environ.get("TMPDIR", "/var/tmp")) as plain:  # /tmp may be in memory
            try:
                pyrage.decrypt_io(source, plain, [x25519.Identity.from_str(key) for key in keys])
            except (pyrage.DecryptError, pyrage.IdentityError, OSError) as error:
                raise UserError(f"{path} does not open with {key_file}, or is damaged: {error}") from error
            plain.seek(0)
            yield plain


def overdue(settings: Backups, seconds_since_last: float) -> str | None:
    """The alarm's text."""
    limit = settings.overdue_hours * 3600
    if seconds_since_last < limit or time.monotonic() < min(limit, _TIME_TO_CATCH_UP):
        return None
    return f"No backup has been made for over {settings.overdue_hours:g} hours. Run the backup command to see why."


def not_set_up(seconds_in_use: float | None, seconds_since_last: float | None) -> str | None:
    """The alarm's text, with no nightly backups. A machine that holds no photograph has nothing to lose."""
    if (seconds_in_use or 0) < _TRIAL or (seconds_since_last is not None and seconds_since_last < _BY_HAND_LASTS):
        return None
    return 'Nightly backups are off, and none was made this week. See "Backups" in docs/install.md.'
