"""TIFF: the largest page, if every other is a copy of it or no photograph."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from appliance.capture.formats.jpeg import decode_stream
from appliance.capture.formats.jpeg_stream import START, Stream
from appliance.capture.formats.pages import MOST_PAGES, THUMBNAIL_SIDE, refuse_others
from appliance.capture.formats.pixels import OPENCV_FLAGS, check_written, to_rgb, upright, with_opencv
from appliance.capture.picture import MAX_BYTES, BadFile, check_size
from appliance.common.arrays import Image
from appliance.detectors.field import find_field
from appliance.protocol.vocabulary import Reason

Tags = Mapping[int, Any]
_RAW, _LZW, _JPEG, _DEFLATE, _OLD_DEFLATE, _PACKBITS = 1, 5, 7, 8, 32946, 32773
_HOLE = bytes(64)  # LZW and PackBits have shorter ways to say that
_BAND = 256
_OF_EACH_PLANE = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.Compression, Tag.Orientation, Tag.RowsPerStrip, Tag.Predictor),
    *(Tag.TileWidth, Tag.TileLength),
)


def decode_tiff(data: bytes, file: TiffImageFile) -> Image:
    sizes = dict(enumerate(_page_sizes(file)))
    largest = max(sizes, key=lambda page: sizes[page][0] * sizes[page][1])
    rgb = _decode_page(data, file, largest)
    others = (page for page, size in sizes.items() if page != largest and min(size) > THUMBNAIL_SIDE)
    refuse_others(rgb, (_decode_page(data, file, page) for page in others))
    refuse_others(rgb, _pages_below(data, file, sizes))
    return rgb


def _pages_below(data: bytes, file: TiffImageFile, pages: Iterable[int]) -> Iterator[Image]:
    """SubIFDs, which are mostly pyramid levels. The file is read again, with a header that leads to each."""
    places: list[int] = []
    for page in pages:  # Pillow skips the tag where a BigTIFF gives it the type IFD8
        file.seek(page)
        places += np.atleast_1d(file.tag_v2.get(Tag.SubIFDs, ())).tolist()
    if len(places) > MOST_PAGES:
        raise BadFile(Reason.SEVERAL_PHOTOGRAPHS)
    width = 8 if b"+" in data[2:4] else 4  # of the header's last field, and of what comes before it
    for place in places:
        pointer = place.to_bytes(width, "little" if data.startswith(b"II") else "big")
        led = b"".join([data[:width], pointer, memoryview(data)[2 * width :]])
        with TiffImageFile(io.BytesIO(led)) as below:
            if min(below.size) > THUMBNAIL_SIDE:
                yield _decode_page(led, below, 0)


def _page_sizes(file: TiffImageFile) -> Iterator[tuple[int, int]]:
    for page in range(MOST_PAGES):
        try:
            file.seek(page)
        except EOFError:
            return
        yield file.size
    raise BadFile(Reason.SEVERAL_PHOTOGRAPHS)


def _decode_page(data: bytes, file: TiffImageFile, page: int) -> Image:
    file.seek(page)
    tags = dict(file.tag_v2)
    check_size(*file.size, len(data))
    check_size(tags.get(Tag.TileWidth, 1), tags.get(Tag.TileLength, 1), len(data))
    _check_strips(data, tags)
    deep, raw = max(tags.get(Tag.BitsPerSample, [1])) > 8, tags.get(Tag.Compression, _RAW) == _RAW
    planar = tags.get(Tag.PlanarConfiguration) == 2 and tags.get(Tag.SamplesPerPixel, 1) >= 3
    if deep and planar:  # OpenCV takes these for interleaved
        pixels = np.dstack([with_opencv(_plane(data, tags, plane), cv2.IMREAD_ANYDEPTH) for plane in range(3)])
    elif deep or raw:
        pixels = cv2.imdecodemulti(np.frombuffer(data, np.uint8), OPENCV_FLAGS, range=(page, page + 1))[1][0]
    else:  # here OpenCV would carry on past a strip that does not decode
        pixels = _with_pillow(file)
    if raw:
        turn = tags.get(Tag.Orientation, 1)
        rows = upright(pixels, {6: 8, 8: 6}.get(turn, turn))
        check_written(rows, planar)
        if Tag.TileWidth in tags:
            _check_tiles(to_rgb(rows), tags[Tag.TileWidth])
    top = int(np.max(tags.get(Tag.MaxSampleValue, 0)))
    return to_rgb(pixels, top.bit_length() if top & (top + 1) == 0 else None)


def _with_pillow(file: TiffImageFile) -> Image:
    """In bands, since Pillow hands a whole picture over through two more copies of it."""
    file.load()
    pixels = np.empty((file.height, file.width, 3), np.uint8)
    for top in range(0, file.height, _BAND):
        band = pixels[top : top + _BAND]
        band[:] = np.asarray(file.crop((0, top, file.width, top + len(band))).convert("RGB"))
    return pixels


def _check_tiles(rgb: Image, width: int) -> None:
    """A hole in raw tiles blackens rows of a tile, not of the whole picture."""
    inside = find_field(rgb).mask(len(rgb), rgb.shape[1], 0.03)
    for left in range(0, rgb.shape[1] - width + 1, width):
        column = np.s_[:, left : left + width]
        if (inside[column].all(axis=1) & ~rgb[column].any(axis=(1, 2))).any():
            raise BadFile(Reason.INCOMPLETE, "Part of the picture is unwritten zeros.")


def _strip_tags(tags: Tags) -> tuple[int, int]:
    return (Tag.TileOffsets, Tag.TileByteCounts) if Tag.TileOffsets in tags else (Tag.StripOffsets, Tag.StripByteCounts)


def _check_strips(data: bytes, tags: Tags) -> None:
    """libtiff stops reading a strip once it has enough pixels, so it misses most holes."""
    compression, room = tags.get(Tag.Compression, _RAW), 2 * MAX_BYTES
    if compression == _RAW:
        return
    starts, lengths = (tags[tag] for tag in _strip_tags(tags))
    if sum(lengths) > 2 * len(data):
        raise ValueError("its strips are longer than the file")
    for start, length in zip(starts, lengths, strict=True):
        strip = data[start : start + length]
        if len(strip) < max(length, 1) or (compression in (_LZW, _PACKBITS) and _HOLE in strip):
            raise ValueError("a strip is cut, or has a hole")
        if compression == _JPEG:
            decode_stream(Stream.parse(tags.get(Tag.JPEGTables, START * 2)[:-2] + strip[2:]), 1)
        elif compression in (_DEFLATE, _OLD_DEFLATE):
            inflater = zlib.decompressobj()
            while not inflater.eof:  # as far as the checksum
                piece, strip = inflater.decompress(strip, 1 << 22), inflater.unconsumed_tail
                room -= len(piece)
                if room < 0 or not (piece or inflater.eof):
                    raise ValueError("a strip does not end")


def _plane(data: bytes, tags: Tags, plane: int) -> bytes:
    """The same file, with a directory that shows one colour's plane as a grey picture."""
    order = "<" if data.startswith(b"II") else ">"
    entries: dict[int, Sequence[int]] = {tag: [tags[tag]] for tag in _OF_EACH_PLANE if tag in tags}
    entries |= {Tag.BitsPerSample: tags[Tag.BitsPerSample][:1], Tag.PhotometricInterpretation: [1]}
    for tag in _strip_tags(tags):
        count = len(tags[tag]) // tags[Tag.SamplesPerPixel]
        entries[tag] = tags[tag][plane * count : (plane + 1) * count]
    lists, directory = b"", struct.pack(f"{order}H", len(entries))
    for tag, values in sorted(entries.items()):
        value = values[0] if len(values) == 1 else len(data) + len(lists)
        directory += struct.pack(f"{order}HHII", tag, 4, len(values), value)
        lists += struct.pack(f"{order}{len(values)}I", *values)
    header = data[:2] + struct.pack(f"{order}HI", 42, len(data) + len(lists))
    return b"".join([header, memoryview(data)[8:], lists, directory, bytes(4)])
