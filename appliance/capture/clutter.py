"""Tells captures from everything else that cameras and operating systems leave in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from appliance.capture.decode import HEAD_BYTES, format_of
from appliance.capture.picture import Clutter, Picture
from appliance.capture.tree import is_folder

_PICTURE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jpe",
    ".png",
    ".tif",
    ".tiff",
    ".bmp",
    ".dcm",
    ".dicom",
    ".webp",
    ".jp2",
    ".j2k",
}
# Photographs that cannot be read: the operator must hear of these.
_PICTURE_SUFFIXES |= {".heic", ".heif", ".avif", ".jxl"}
_PASSED_OVER = re.compile(
    r"[.~].*|.*\.(tmp|part|partial|filepart|crdownload)|thumbs\.db|dicomdir|\$recycle\.bin|@eadir|lost\+found"
    r"|system volume information",
    re.IGNORECASE | re.DOTALL,
)
_THUMBNAIL_WORD = re.compile(r"(?<![a-z])(thumb(nail)?s?|preview|tn|icon|logo)(?![a-z])", re.IGNORECASE)


def passed_over(name: str) -> bool:
    """Hidden files and folders, and files that are about to be renamed."""
    return _PASSED_OVER.fullmatch(name) is not None


def may_be_capture(path: Path) -> bool:
    """A picture by content, or by name, in which case a damaged one is reported."""
    if path.suffix.lower() in _PICTURE_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return format_of(file.read(HEAD_BYTES)) is not None
    except OSError:
        return True


def refuse_thumbnail(name: PurePath, picture: Picture) -> None:
    """A name alone is not enough: a patient can be called Thumb."""
    if picture.longer_side <= (640 if _THUMBNAIL_WORD.search(name.as_posix()) else 200):
        raise Clutter("It is a thumbnail.")


def captures_in(folder: Path) -> Iterator[Path]:
    """In order of name, files first. What cannot be listed or followed is given too, so that it is reported."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry for entry in listing if not passed_over(entry.name)), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    inner = []
    for entry in entries:
        try:
            if is_folder(entry):
                inner.append(Path(entry.path))
            elif entry.is_file() and may_be_capture(Path(entry.path)):
                yield Path(entry.path)
        except OSError:
            yield Path(entry.path)
    for path in inner:
        yield from captures_in(path)
