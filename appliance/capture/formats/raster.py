"""PNG, BMP, WebP and TIFF. Pillow reads the header, so that a size is known before its pixels are."""

import io
import re
import warnings

import PIL.Image
from PIL.TiffImagePlugin import TiffImageFile

from appliance.capture.formats.pixels import check_written, to_rgb, with_opencv
from appliance.capture.formats.tiff import decode_tiff
from appliance.capture.picture import BadFile, check_size
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import Reason

PIL.Image.MAX_IMAGE_PIXELS = None  # the size is checked here, with a message that names the limit
warnings.filterwarnings("ignore", module=r"PIL\.")  # they quote a file's tags, which name patients
_SIGNIFICANT_BITS = re.compile(rb"\0\0\0[\1-\4]sBIT(.)", re.DOTALL)
_WEBP_HOLE = bytes(500)


def decode_raster(data: bytes, kind: str) -> Image:
    with PIL.Image.open(io.BytesIO(data), formats=[kind.upper()]) as file:
        if isinstance(file, TiffImageFile):
            return decode_tiff(data, file)
        check_size(*file.size, len(data))
        if getattr(file, "n_frames", 1) > 1:
            raise BadFile(Reason.SEVERAL_PHOTOGRAPHS)
        if kind == "PNG":
            file.verify()
            pixels, stated = with_opencv(data), _SIGNIFICANT_BITS.search(data, 0, data.index(b"IDAT"))
            # PNG asks that fewer bits be widened to 16, but not every writer does so.
            return to_rgb(pixels, stated and (16 if int(pixels.max()) >> ord(stated[1]) else ord(stated[1])))
        if kind == "WebP":
            _check_webp(data)
        pixels = with_opencv(data)
        if kind == "BMP":
            check_written(pixels[::-1] if file.tile[0].args[-1] == -1 else pixels)  # type: ignore[index]
        return to_rgb(pixels)


def _check_webp(data: bytes) -> None:
    """WebP has no checksum, and its decoder crosses a hole."""
    place = 12
    while not data.startswith((b"VP8 ", b"VP8L"), place):
        length = int.from_bytes(data[place + 4 : place + 8], "little")
        if not length:
            raise ValueError("it has no picture")
        place += 8 + length + length % 2
    if data.find(_WEBP_HOLE, place, place + 8 + int.from_bytes(data[place + 4 : place + 8], "little")) >= 0:
        raise ValueError("a hole")
