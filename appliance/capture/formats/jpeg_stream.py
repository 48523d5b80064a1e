"""A JPEG's segments (ITU-T T.81, annex B), and the same picture written again without its quirks."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

START, END = b"\xff\xd8", b"\xff\xd9"
PROGRESSIVE, LOSSLESS, JPEG_LS = 0xC2, 0xC3, 0xF7
_HUFFMAN, _QUANTISATION, _RESTARTS, _SCAN, _JFIF, _EXIF, _ADOBE = 0xC4, 0xDB, 0xDD, 0xDA, 0xE0, 0xE1, 0xEE
_FRAMES = {*range(0xC0, 0xD0), JPEG_LS} - {_HUFFMAN, 0xC8, 0xCC}
_MARKER = re.compile(rb"\xff([\xc0-\xfe])")
_MOST_SEGMENTS = 2000
_MOST_SCANS = 64  # each is a pass over the whole picture; encoders write about ten
_CHUNK = 1 << 18


def segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def adobe(transform: int) -> bytes:
    """The segment that says how colours are stored: 0 as they are, 1 as YCbCr, 2 as YCCK."""
    return segment(_ADOBE, b"Adobe\0d\0\0\0\0" + bytes([transform]))


@dataclass
class Stream:
    """Parsed as far as the end marker. Raises ValueError on what is no whole JPEG."""

    process: int = 0  # the frame's marker
    precision: int = 0
    height: int = 0
    width: int = 0
    sampling: dict[int, int] = field(default_factory=dict)  # by component
    exif: bytes = b""
    colours: bytes = b""  # the JFIF and Adobe segments
    scans: list[tuple[bytes, memoryview]] = field(default_factory=list)  # the segments before each, and its data
    zeros_are_flat: bool = True  # in every Huffman table, a code of zeros means "no change"
    end: int = 0  # in the file
    _whole: set[tuple[int, int]] = field(default_factory=set)  # the coefficients, by component, sent to the last bit

    @classmethod
    def parse(cls, data: bytes, start: int = 0) -> Stream:
        stream, head, place = cls(), b"", start + 2
        for _ in range(_MOST_SEGMENTS):
            found = _MARKER.search(data, place)  # past any padding
            if not found or found[0] == START or len(stream.scans) > _MOST_SCANS:
                break
            marker, place = found[1][0], found.end()
            if found[0] == END:
                stream.end = place
                if not stream.sampling or len(stream._whole) < 64 * len(stream.sampling):
                    raise ValueError("scans are missing")
                return stream
            if not 0xD0 <= marker <= 0xD7:  # a restart marker has no body
                length = max(2, int.from_bytes(data[place : place + 2]))
                head += stream._read(marker, data[place + 2 : place + length])
                place += length
            if marker == _SCAN:
                end = _end_of_scan(data, place)
                stream.scans.append((head, memoryview(data)[place:end]))
                head, place = b"", end
        raise ValueError("it has no end")

    def _read(self, marker: int, body: bytes) -> bytes:
        """Take note of a segment, and return what a decoder needs of it."""
        if marker in _FRAMES and not self.process:
            self.process, self.precision = marker, int.from_bytes(body[:1])
            self.height, self.width = int.from_bytes(body[1:3]), int.from_bytes(body[3:5])
            self.sampling = dict(zip(body[6::3], body[7::3], strict=True))
            body = b"\x08" + body[1:] if marker == LOSSLESS else body  # deeper samples are coded alike
        elif marker == _SCAN and len(body) >= 6:
            if self.process in (0xC0, 0xC1):
                body = body[:-3] + b"\0\x3f\0"  # these say nothing here, and Samsung's phones write zeros
            first, last, low_bit = (*body[-3:-1], body[-1] & 15) if self.process == PROGRESSIVE else (0, 63, 0)
            coefficients = () if low_bit else range(first, min(last, 63) + 1)
            self._whole |= {(component, index) for component in body[1:-3:2] for index in coefficients}
        elif marker == _HUFFMAN:
            self.zeros_are_flat &= not any(_first_symbols(body))
        elif marker == _QUANTISATION:
            if bytes(8) in body:
                raise ValueError("a hole in a table")
        elif marker != _RESTARTS:
            self._read_note(marker, body)
            return b""
        return segment(marker, body)

    def _read_note(self, marker: int, body: bytes) -> None:
        if marker == _JFIF and body.startswith(b"JFIF"):
            self.colours += segment(_JFIF, b"JFIF\0\1\1\0\0\1\0\1\0\0")
        elif marker == _ADOBE and body.startswith(b"Adobe") and body[11:12] in (b"\0", b"\1", b"\2"):
            self.colours += adobe(body[11])
        elif marker == _EXIF and body.startswith(b"Exif\0") and not self.exif:
            self.exif = body[6:]

    def written(self, scans: list[bytes] | None = None) -> bytes:
        """A file of only what decoding needs; with `scans`, that data in place of the scans' own."""
        contents: Sequence[bytes | memoryview] = scans or [content for _, content in self.scans]
        parts = (part for (head, _), content in zip(self.scans, contents, strict=True) for part in (head, content))
        return b"".join([START, self.colours, *parts, END])

    @property
    def orientation(self) -> int:
        """EXIF's, or 1 where that block is missing or broken."""
        order = "<" if self.exif.startswith(b"II") else ">"
        try:
            (directory,) = struct.unpack_from(f"{order}I", self.exif, 4)
            (count,) = struct.unpack_from(f"{order}H", self.exif, directory)
            for index in range(count):
                tag, _, _, *halves = struct.unpack_from(f"{order}HHIHH", self.exif, directory + 2 + 12 * index)
                if tag == 0x0112:
                    return int(halves[0] or halves[1])  # a short, though some write a long
        except struct.error:
            pass
        return 1


def _first_symbols(tables: bytes) -> Iterator[int]:
    while len(tables) > 17:
        yield tables[17]
        tables = tables[17 + sum(tables[1:17]) :]


def _end_of_scan(data: bytes, start: int) -> int:
    """Where the next marker is, restart markers apart. NumPy finds it ten times sooner than a pattern does."""
    for place in range(start, len(data), _CHUNK):
        chunk = np.frombuffer(data, np.uint8)[place : place + _CHUNK + 1]
        escapes = np.flatnonzero(chunk[:-1] == 0xFF)
        codes = chunk[escapes + 1]
        markers = escapes[(codes >= 0xC0) & (codes != 0xFF) & (codes >> 3 != 0xD0 >> 3)]
        if len(markers):
            return place + int(markers[0])
    return len(data)
