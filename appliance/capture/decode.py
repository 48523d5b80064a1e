"""Bytes to an upright photograph. The format is told by content, never by name."""

import io
import struct
import warnings
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import PIL.Image
import simplejpeg
from PIL import ExifTags

from appliance.capture.picture import MAX_BYTES, BadFile, Picture, check_size, check_written, to_rgb
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import Reason

Format = Literal["JPEG", "PNG", "TIFF", "BMP", "DICOM"]
HEAD_BYTES = 132
_MAGIC: dict[bytes, Format] = {
    b"\xff\xd8\xff": "JPEG",
    b"\x89PNG": "PNG",
    b"II*\0": "TIFF",
    b"MM\0*": "TIFF",
    b"II+\0": "TIFF",
}

# The size is checked here, with a message that names the limit.
PIL.Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", module=r"PIL\.|pydicom\.")  # theirs quote a file's tags, which name patients
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def format_of(head: bytes) -> Format | None:
    if head[128:132] == b"DICM":
        return "DICOM"
    if head[:2] == b"BM" and head[6:10] == bytes(4):
        return "BMP"
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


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
        if len(data) < 10 or not any(data[:128]):
            raise BadFile(Reason.INCOMPLETE, "It is empty, or starts with zeros.")
        raise BadFile(Reason.UNSUPPORTED, "JPEG, PNG, TIFF, BMP and DICOM are read.")
    if kind == "DICOM":
        from appliance.capture.dicom import decode_dicom  # pydicom takes 0.2 s to import

        return decode_dicom(data, min_side)
    try:
        with PIL.Image.open(io.BytesIO(data), formats=[kind]) as header:
            check_size(*header.size)
            if kind != "JPEG":
                return Picture(_decode_lossless(data, header))
            pixels, scale = decode_jpeg(data, min_side)
            return Picture(_upright(pixels, header.getexif().get(ExifTags.Base.Orientation, 1)), scale)
    except (OSError, ValueError, SyntaxError, struct.error, cv2.error) as error:
        raise BadFile(Reason.DAMAGED, f"It does not decode as a whole {kind}.") from error


def decode_jpeg(data: bytes, min_side: int | None) -> tuple[Image, float]:
    """Strict, where OpenCV and Pillow would paint a missing part grey."""
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    check_size(width, height)
    side = min(min_side or height, height, width) if min_side else 0
    pixels = simplejpeg.decode_jpeg(data, min_height=side, min_width=side, strict=True)
    return pixels, len(pixels) / height


def _decode_lossless(data: bytes, header: PIL.Image.Image) -> Image:
    if header.format == "PNG":
        header.verify()
    # OpenCV keeps all 16 bits, and applies the EXIF or TIFF orientation itself.
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError("OpenCV refused it")
    if header.format == "BMP":
        check_written(pixels[::-1] if header.tile[0].args[-1] == -1 else pixels)  # type: ignore[attr-defined]
    elif header.format == "TIFF" and header.info.get("compression") == "raw":
        tags = header.tag_v2  # type: ignore[attr-defined]
        stored = _upright(pixels, {6: 8, 8: 6}.get(turn := tags.get(ExifTags.Base.Orientation, 1), turn))
        check_written(stored[..., 2] if tags.get(ExifTags.Base.PlanarConfiguration) == 2 else stored)
    return to_rgb(pixels)


def _upright(pixels: Image, orientation: int) -> Image:
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)
