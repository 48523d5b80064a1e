"""Bytes to an upright photograph. The format is told by content, never by name."""

import re
from pathlib import Path
from typing import Literal

from appliance.capture.formats.jpeg import decode_jpeg
from appliance.capture.formats.jpeg2000 import decode_jpeg2000
from appliance.capture.names import Identity
from appliance.capture.picture import MAX_BYTES, BadFile, Picture
from appliance.protocol.vocabulary import Reason

Format = Literal["DICOM", "JPEG", "PNG", "TIFF", "BMP", "WebP", "JPEG 2000"]
HEAD_BYTES = 132
_MAGIC: dict[Format, bytes] = {
    # With no preamble, it opens on a low tag of group 2 or 8, and that tag's type or short length.
    "DICOM": rb".{128}DICM|DICM|[\x02\x08]\0[\0-\x20]\0(UL|OB|UI|CS|DA|SH|[\0-\x40]\0\0\0)",
    "JPEG": rb"\xff\xd8\0{0,64}\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM....\0\0\0\0",
    "WebP": rb"RIFF....WEBP",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
}


def format_of(head: bytes) -> Format | None:
    return next((kind for kind, magic in _MAGIC.items() if re.match(magic, head, re.DOTALL)), None)


def read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if not (path.is_file() or path.is_dir()):
            raise BadFile(Reason.UNSUPPORTED, "It is not an ordinary file.")
        if size > MAX_BYTES:
            raise BadFile(Reason.TOO_LARGE, f"It has {size / 1e6:.0f} MB; the limit is 300 MB.")
        return path.read_bytes()
    except OSError as error:
        raise BadFile(Reason.UNREADABLE, f"{error.strerror}.") from error


def decode(data: bytes, min_side: int | None = None) -> Picture:
    """With `min_side`, a JPEG is decoded at the smallest scale that keeps its shorter side that long."""
    kind = format_of(data[:HEAD_BYTES])
    if kind is None:
        if len(data) < 12 or not any(data[12:128]):
            raise BadFile(Reason.INCOMPLETE, "It is empty, or starts with zeros.")
        raise BadFile(Reason.UNSUPPORTED, "JPEG, PNG, TIFF, BMP, WebP, JPEG 2000 and DICOM are read.")
    try:
        return _decode(data, kind, min_side)
    except BadFile, ImportError, MemoryError:
        raise
    except Exception as error:  # the libraries raise many types on a cut file
        raise BadFile(Reason.DAMAGED, f"It does not decode as a whole {kind}.") from error


def _decode(data: bytes, kind: Format, min_side: int | None) -> Picture:
    """pydicom and Pillow are loaded by the first file that needs them: a clinic with JPEGs saves their memory."""
    if kind == "JPEG":
        return decode_jpeg(data, min_side)
    if kind == "JPEG 2000":
        return Picture(decode_jpeg2000(data))
    if kind == "DICOM":
        from appliance.capture.formats.dicom import decode_dicom

        return decode_dicom(data, min_side)
    from appliance.capture.formats.raster import decode_raster

    return Picture(decode_raster(data, kind))


def stated_identity(path: Path) -> Identity:
    """What a file's tags say, without decoding its pixels. Nothing, for a file that is no sound DICOM."""
    try:
        with path.open("rb") as file:
            if format_of(file.read(HEAD_BYTES)) != "DICOM":
                return Identity()
        from appliance.capture.formats.dicom_tags import identity_of, read_tags

        return identity_of(read_tags(read_bytes(path)))
    except Exception:  # screening reports what is wrong with it
        return Identity()
