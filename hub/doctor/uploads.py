"""Takes a flagged image in pieces. It counts only once it matches the hash in its verdict."""

import fcntl
import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import simplejpeg
from sqlalchemy import select, update

from appliance.common.files import sync_folder
from hub.database import Database, among, in_parts
from hub.doctor.tables import cases


class BadUpload(Exception):
    pass


def case_of(database: Database, device: str, verdict: str) -> Any:
    return database.one(select(cases).where(cases.c.id == verdict, cases.c.device == device))


def wanted(database: Database, device: str) -> list[str]:
    return [row.id for row in database.all(select(cases.c.id).where(cases.c.device == device, ~cases.c.has_image))]


def want_missing_images(database: Database) -> None:
    """After a restore or a disk fault, the database may list images that are missing or cut short."""
    # The rows first: an image that another hub process takes meanwhile is then not among them.
    listed = database.all(select(cases.c.id, cases.c.image_bytes).where(cases.c.has_image))
    held = {}
    for folder in filter(Path.is_dir, database.images.iterdir()):
        for file in os.scandir(folder):
            with suppress(FileNotFoundError):  # it has just been erased
                held[file.name] = file.stat().st_size
    for missing in in_parts(verdict for verdict, size in listed if held.get(f"{verdict}.jpg") != size):
        database.run(update(cases).where(among(cases.c.id, missing)).values(has_image=False))


def append(database: Database, case: Any, offset: int, chunk: bytes) -> int:
    """Returns how many bytes are now held. A piece for any other offset is ignored."""
    if case.has_image:
        return int(case.image_bytes)
    if offset + len(chunk) > case.image_bytes:
        raise BadUpload("The image is longer than its verdict says.")
    path = database.image_path(case.id)
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    with partial.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if file.seek(0, os.SEEK_END) == offset:
            file.write(chunk)
        if (held := file.tell()) < case.image_bytes:
            return held
        file.seek(0)
        content = file.read()
        if hashlib.sha256(content).hexdigest() != case.image_sha256 or not simplejpeg.is_jpeg(content):
            partial.unlink(missing_ok=True)
            raise BadUpload("The image is not the JPEG that its verdict describes. Start again.")
        os.fsync(file.fileno())
        with suppress(FileNotFoundError):  # another request for the same image has just finished it
            partial.replace(path)
    for folder in (path.parent, database.images):
        sync_folder(folder)
    if not database.run(update(cases).where(cases.c.id == case.id).values(has_image=True)):
        path.unlink(missing_ok=True)  # the patient was erased meanwhile
    return held
