"""A decoded photograph, the limits on one, and the ways a file can fail to be one."""

from dataclasses import dataclass, field

import numpy as np

from appliance.capture.names import Identity
from appliance.capture.orientation import Orientation
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import MESSAGE_OF, Reason

MAX_BYTES = 300_000_000
MAX_PIXELS = 100_000_000


class BadFile(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{MESSAGE_OF[reason]} {detail}".strip())
        self.reason = reason

    @property
    def may_be_unfinished(self) -> bool:
        return self.reason in (Reason.INCOMPLETE, Reason.DAMAGED, Reason.UNREADABLE)


class Clutter(BadFile):
    """A sound file that is no photograph, such as a report. In a folder it is passed over."""

    def __init__(self, detail: str) -> None:
        super().__init__(Reason.UNSUPPORTED, detail)


@dataclass(frozen=True)
class Picture:
    rgb: Image  # upright
    scale: float = 1.0  # its size as a share of the file's
    identity: Identity = field(default_factory=Identity)
    orientation: Orientation = "upright"  # the camera's, which `rgb` has undone

    @property
    def longer_side(self) -> int:
        return int(max(self.rgb.shape[:2]) / self.scale)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadFile(Reason.TOO_LARGE, f"It has {width} x {height} pixels; the limit is 100 megapixels.")


def to_rgb(pixels: Image) -> Image:
    """Eight-bit RGB from grey or colour of any depth, with or without alpha."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind not in "ui":
            raise BadFile(Reason.UNSUPPORTED, f"Its pixels are {pixels.dtype}, not whole numbers.")
        # Cameras put 10, 12 or 14 bits in 16 and do not always say so.
        bits = max(8, int(pixels.max()).bit_length())
        shift = bits + bits % 2 - 8
        pixels = np.right_shift(pixels, shift, out=np.empty(pixels.shape, np.uint8), casting="unsafe")
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def check_written(rows: Image) -> None:
    """Refuse raw pixels that stop, or have a hole, inside the retina. `rows` are in file order.

    A file that was allocated first and is half written decodes cleanly, and a true border is zeros
    too. But a true border follows the circle, or cuts it alike at both ends.
    """
    lit = np.atleast_3d(rows[:, :: max(1, rows.shape[1] // 256)]).any(axis=2).mean(axis=1)
    written = np.flatnonzero(lit)
    if len(written) > 2:
        head, tail, widest = lit[written[1]], lit[written[-2]], lit.max()
        ends_early = written[-1] < len(lit) - 1 and tail > 0.25 * widest
        cut_alike = written[0] > 0 and abs(head - tail) < 0.08 * widest
        gaps = np.flatnonzero(np.diff(written[1:-1]) > 1)
        hole = (np.minimum(lit[written[gaps]], lit[written[gaps + 3]]) > 0.5 * widest).any()
        if not hole and (cut_alike or not ends_early):
            return
    raise BadFile(Reason.INCOMPLETE, "Part of the picture is unwritten zeros.")
