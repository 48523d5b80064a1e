"""JPEG, decoded strictly, where OpenCV and Pillow would paint a missing part grey."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import simplejpeg

from appliance.capture.formats.jpeg_stream import LOSSLESS, PROGRESSIVE, START, Stream
from appliance.capture.formats.pages import MOST_PAGES, THUMBNAIL_SIDE, refuse_others
from appliance.capture.formats.pixels import check_written, upright
from appliance.capture.picture import BadFile, Picture, check_size
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import Reason

_HOLE = bytes(64)  # as codes, more than one block of a picture, and one that no camera takes
_JUNK = 16  # bytes that may follow a scan and be anything
_MOST_SUSPECTS = 3  # scans that are tried, one by one, as the padded one
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes")


def decode_jpeg(data: bytes, min_side: int | None, stream: Stream | None = None) -> Picture:
    stream = stream or Stream.parse(data)
    if stream.precision != 8:
        raise BadFile(Reason.UNSUPPORTED, f"It is a {stream.precision}-bit JPEG. Export it with 8 bits, or as TIFF.")
    pixels = decode_stream(stream, min_side)
    refuse_others(pixels, _appended(data, stream.end))
    return Picture(upright(pixels, stream.orientation), len(pixels) / stream.height)


def decode_stream(stream: Stream, min_side: int | None = None) -> Image:
    if stream.process > LOSSLESS:  # a decoder cannot tell that arithmetic coding was cut short
        raise BadFile(Reason.UNSUPPORTED, "It uses a rare kind of JPEG coding. Export it as an ordinary JPEG.")
    check_size(stream.width, stream.height, stream.end)
    side = min(min_side, stream.height, stream.width) if min_side and stream.process != LOSSLESS else 0
    data = stream.written()
    try:
        pixels = _strict(data, side)
    except ValueError as error:
        if not (left_over := _LEFT_OVER.search(str(error))):
            raise
        pixels, data = _without_padding(stream, side, int(left_over[1]))
    # Zeros are valid codes, so a decoder can cross a hole and happen to end in the right place.
    if stream.process not in (PROGRESSIVE, LOSSLESS) and not stream.zeros_are_flat and _has_hole(data):
        raise ValueError("a hole")
    return pixels


def _has_hole(data: bytes) -> bool:
    words = np.frombuffer(data, np.uint64, len(data) // 8)  # counting is much quicker than searching
    return len(words) - int(np.count_nonzero(words)) >= len(_HOLE) // 8 - 1 and _HOLE in data


def _strict(data: bytes, side: int) -> Image:
    pixels: Image = simplejpeg.decode_jpeg(data, min_height=side, min_width=side, strict=True)
    return pixels


def _without_padding(stream: Stream, side: int, left_over: int) -> tuple[Image, bytes]:
    """Bytes left over are padding, or the real end of a picture that a hole made the decoder finish early.

    So the padding is taken off, and what remains must decode with nothing lacking and nothing left.
    """
    scans = [bytes(content) for _, content in stream.scans]
    unpadded = [scan.rstrip(scan[-1:]) if scan.endswith((b"\0", scan[-1:] * 4)) else scan for scan in scans]
    # In a progressive file, another scan may end in a run of its own, which stands for a black border.
    suspects = [index for index, scan in enumerate(scans) if len(scan) - len(unpadded[index]) >= left_over]
    tries = [[*scans[:index], unpadded[index], *scans[index + 1 :]] for index in suspects[::-1][:_MOST_SUSPECTS]]
    for bares in tries if unpadded in tries else [*tries, unpadded]:
        for kept in range(3):  # the scan's own last bytes may equal the padding
            data = stream.written([scan[: len(bare) + kept] for scan, bare in zip(scans, bares, strict=True)])
            with suppress(ValueError):
                return _strict(data, side), data
    padding = len(scans[-1]) - len(unpadded[-1]) if stream.zeros_are_flat else 0
    if left_over > max(_JUNK, padding):
        raise ValueError("the picture ends before its data")
    data = stream.written([*scans[:-1], scans[-1][:-left_over]])
    pixels = _strict(data, side)
    if left_over > _JUNK:  # zeros stood for a black border, or for all that a cut took away
        check_written(pixels * (pixels != pixels[-1, -1]).any(axis=2, keepdims=True))
    return pixels, data


def _appended(data: bytes, place: int) -> Iterator[Image]:
    """Pictures after the first, as in a stereo pair's MPO file."""
    for _ in range(MOST_PAGES):
        place = data.find(START + b"\xff", place)
        if place < 0:
            return
        try:
            stream = Stream.parse(data, place)
            place = stream.end
            if min(stream.height, stream.width) > THUMBNAIL_SIDE:
                yield decode_stream(stream, THUMBNAIL_SIDE)
        except ValueError, BadFile:  # phones append videos and notes of their own
            place += 2
