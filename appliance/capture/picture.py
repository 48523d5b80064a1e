"""A decoded photograph, the limits on one, and the ways a file can fail to be one."""

from dataclasses import dataclass, field

from appliance.capture.names import Identity
from appliance.capture.orientation import Orientation
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import MESSAGE_OF, Reason

MAX_BYTES = 300_000_000
MAX_PIXELS = 100_000_000
_ALWAYS_DECODED = 8_000_000  # pixels
_PIXELS_IN_A_BYTE = 400  # a JPEG that is all black packs up to 170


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
    seamed: bool = False  # part of it may be another photograph

    @property
    def longer_side(self) -> int:
        return int(max(self.rgb.shape[:2]) / self.scale)


def check_size(width: int, height: int, file_bytes: int) -> None:
    """From a header, before any memory is spent on the pixels."""
    if width * height > MAX_PIXELS:
        raise BadFile(Reason.TOO_LARGE, f"It has {width} x {height} pixels; the limit is 100 megapixels.")
    if width * height > max(_ALWAYS_DECODED, _PIXELS_IN_A_BYTE * file_bytes):
        raise BadFile(Reason.DAMAGED, f"Its {file_bytes} bytes cannot hold a photograph of {width} x {height} pixels.")
