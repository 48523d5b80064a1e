"""Takes off a field the strips that software adds along a photograph's sides, whatever their colour."""

from dataclasses import replace

import cv2
import numpy as np

from appliance.capture.backdrop import Masks
from appliance.common.arrays import Image
from appliance.detectors.field import Field


def without_strips(field: Field, thumbnail: Image, masks: Masks) -> Field:
    """Less what lies beyond the photograph's last pixels, or beyond a line across it that no retina has."""
    inside = field.mask(*thumbnail.shape[:2])
    left, top, width, height = cv2.boundingRect(cv2.bitwise_and(masks.photographed, inside))
    drawn = cv2.subtract(masks.lit, masks.photographed)
    rows = _between_lines(thumbnail, drawn, inside, field.y, field.radius_y)
    thumbnail, drawn, inside = map(cv2.transpose, (thumbnail, drawn, inside))
    columns = _between_lines(thumbnail, drawn, inside, field.x, field.radius_x)
    return replace(
        field,
        top=max(top, rows[0]),
        bottom=min(top + height, rows[1]),
        left=max(left, columns[0]),
        right=min(left + width, columns[1]),
    )


def _between_lines(rgb: Image, drawn: Image, inside: Image, centre: float, radius: float) -> tuple[int, int]:
    """The rows between the innermost lines. A line is mostly drawn, or is a sharp and straight edge."""
    padded = cv2.copyMakeBorder(rgb, 3, 3, 0, 0, cv2.BORDER_REPLICATE)
    red, green, blue = cv2.split(cv2.absdiff(padded[2:], padded[:-2]))
    steps = cv2.max(cv2.max(red, green), blue)
    beside = cv2.max(steps[:-4], steps[4:])  # glare along an eyelid is straight too, but not as sharp
    sharp = cv2.compare(steps[2:-2] // 3, np.maximum(beside, 3), cv2.CMP_GT)
    chords = _row_counts(inside)
    lines = (_row_counts(sharp & inside) > 0.7 * chords) & (chords > 0.6 * radius)
    lines |= (_row_counts(drawn & inside) > 0.6 * chords) & (chords > 0.2 * radius)
    rows = np.flatnonzero(lines)
    above, below = rows[rows < centre - radius / 3], rows[rows > centre + radius / 3]
    return int(above.max(initial=-1)) + 1, int(below.min(initial=len(inside)))


def _row_counts(mask: Image) -> Image:
    return cv2.reduce(mask, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0] // 255
