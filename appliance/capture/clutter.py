"""Tells captures from everything else that cameras and operating systems leave in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from appliance.capture.decode import HEAD_BYTES, format_of
from appliance.capture.picture import Clutter, Picture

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
    """In order of name. A folder that cannot be listed comes last, in place of its files, so that it is reported."""
    closed: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=closed.append):
        folders[:] = sorted(name for name in folders if not passed_over(name))
        paths = (Path(parent, name) for name in sorted(files) if not passed_over(name))
        yield from (path for path in paths if path.is_file() and may_be_capture(path))
    yield from (Path(error.filename) for error in closed)
