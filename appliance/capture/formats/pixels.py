"""Decoded samples to upright, whole, eight-bit RGB."""

import cv2
import numpy as np

from appliance.capture.picture import BadFile
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import Reason

OPENCV_FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def with_opencv(data: bytes, flags: int = OPENCV_FLAGS) -> Image:
    """It keeps all 16 bits, where Pillow keeps the upper 8, and applies the EXIF or TIFF orientation itself."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("OpenCV refused it")
    return pixels


def upright(pixels: Image, orientation: int) -> Image:
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def to_rgb(pixels: Image, stated_bits: int | None = None) -> Image:
    """From grey or colour of any depth, with or without alpha."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind not in "ui":
            raise BadFile(Reason.UNSUPPORTED, f"Its pixels are {pixels.dtype}, not whole numbers.")
        used = int(pixels.max()).bit_length()
        bits = max(8, stated_bits) if stated_bits and stated_bits >= used else _likely_bits(pixels, used)
        pixels = np.right_shift(pixels, bits - 8, out=np.empty(pixels.shape, np.uint8), casting="unsafe")
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def _likely_bits(pixels: Image, used: int) -> int:
    """Cameras put fewer bits in 16 and do not always say so. If 8 were widened, the gaps between the levels tell.

    Otherwise 10 or 14 bits look just like a dark photograph of 12 or 16, and the darker reading clears nobody.
    """
    gaps = np.diff(np.unique(pixels[::7, ::7]))
    widened = 8 + np.log2(np.median(gaps)) if len(gaps) else 8
    told = [bits for bits in (10, 12, 14, 16) if abs(widened - bits) < 0.02 and bits >= used]
    return told[0] if told else max(8, used + -used % 4)


def check_written(rows: Image, planar: bool = False) -> None:
    """Refuse raw pixels that stop, or have a hole, inside the retina. `rows` are in file order.

    A file that was allocated first and is half written decodes cleanly, and a border or a bar is zeros
    too. But those meet the retina where its circle closes, or where the camera cuts it alike at both ends.
    """
    sample = np.atleast_3d(rows[:, :: max(1, rows.shape[1] // 256)])[..., :3]
    for part in np.dsplit(sample, sample.shape[2]) if planar else [sample]:
        if _unwritten(part.any(axis=2).mean(axis=1), _retina_widths(sample)):
            raise BadFile(Reason.INCOMPLETE, "Part of the picture is unwritten zeros.")


def _retina_widths(sample: Image) -> Image:
    """For each row, the share that is redder than blue, so that no page or banner counts; in grey, that is lit."""
    red, blue = sample[..., 0].astype(np.int32), sample[..., -1]
    signal = red - blue if (red > blue).mean() > 0.02 else red
    widths: Image = (signal > 0.1 * np.percentile(signal[signal > 0], 90) if signal.any() else signal).mean(axis=1)
    return widths


def _unwritten(filled: Image, widths: Image) -> bool:
    written = np.flatnonzero(filled)
    if len(written) < 5:
        return True
    # A row next to zeros may be partly written, so each width is taken one row further in.
    widths = widths[written] / max(widths[written].max(), 1e-6)
    head, tail = widths[1], widths[-2]
    # A camera's own cut may be soft or slanted, so it is measured a little inside the retina.
    lit, depth = np.flatnonzero(widths > 0.05), len(widths) // 100
    first_cut, last_cut = (widths[lit[: depth + 2]].max(initial=0), widths[lit[-depth - 2 :]].max(initial=0))
    stops_in_a_row = filled[written[-2]] > 0.95 and filled[written[-1]] < 0.8
    if written[-1] < len(filled) - 1 and tail > 0.25:
        shows_a_cut = written[0] > 0 or first_cut < 0.95
        if stops_in_a_row or tail > first_cut + 0.08 or not shows_a_cut:
            return True
    if written[0] > 0 and head > max(0.6, last_cut + 0.08):
        return True
    for gap in np.flatnonzero(np.diff(written[1:-1]) > 1):
        edges = widths[[gap, gap + 3]]
        two_shapes = min(widths[: gap + 1].max(), widths[gap + 3 :].max()) > 1.1 * edges.max()
        if edges.max() > 0.5 and edges.min() > 0.1 and not two_shapes:
            return True
    return False
