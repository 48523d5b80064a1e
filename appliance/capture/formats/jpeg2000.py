"""JPEG 2000, as a JP2 file or a bare codestream (ITU-T T.800, annex A)."""

import struct
from typing import NamedTuple

from appliance.capture.formats.pixels import to_rgb, with_opencv
from appliance.capture.picture import check_size
from appliance.common.arrays import Image

CODESTREAM = b"\xff\x4f\xff\x51"
_END = b"\xff\xd9"
_HOLE = bytes(500)  # longer than the empty packets of a flat tile, and shorter than a disk's sector


class Size(NamedTuple):
    height: int
    width: int
    bits: int


def size_of(data: bytes) -> Size:
    right, bottom, left, top, tile_width, tile_height, _, _, components, depth = struct.unpack_from(
        ">8IHB", data, data.index(CODESTREAM) + 8
    )
    if components > 4 or right * bottom > 4096 * tile_width * tile_height:  # a decoder allocates for each of both
        raise ValueError("no photograph has so many components or tiles")
    return Size(bottom - top, right - left, depth % 128 + 1)


def decode_jpeg2000(data: bytes, stated_bits: int | None = None) -> Image:
    size, start = size_of(data), data.index(CODESTREAM)
    check_size(size.width, size.height, len(data))
    # Its arithmetic decoder crosses a hole, and takes a missing tile for black.
    if data.find(_HOLE, start, _end_of_tiles(data, start)) >= 0:
        raise ValueError("a hole")
    return to_rgb(with_opencv(data), size.bits if size.bits < 16 else stated_bits)


def _end_of_tiles(data: bytes, start: int) -> int:
    """Follows the lengths from segment to segment and tile to tile. They must lead to the end marker."""
    right, bottom, _, _, tile_width, tile_height, left, top = struct.unpack_from(">8I", data, start + 8)
    missing = set(range(-((left - right) // tile_width) * -((top - bottom) // tile_height)))
    place = start + 2
    for _ in range(100_000):
        if data.startswith(_END, place) and not missing:
            return place
        marker, length, tile, tile_length = struct.unpack_from(">HHHI", data, place)
        if marker == 0xFF90:
            missing.discard(tile)
            place = place + tile_length if tile_length else data.rindex(_END)
        elif marker > 0xFF00:
            place += 2 + length
        else:
            break
    raise ValueError("it has no end")
