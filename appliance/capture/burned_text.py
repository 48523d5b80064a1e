"""Finds lines of text that were burned in over the retina, in any script, without reading them.

Exudates are bright and crisp too, and can lie in a row. But they are not all of one ink, they do not stand on a
line, and they are blots where letters are strokes.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from appliance.capture.labels import Box, label_boxes
from appliance.capture.slant import slanted_patches
from appliance.common.arrays import Floats, Image
from appliance.detectors.field import Field

_WIDEST = 2000  # pixels across the retina at which to look
_LEVELS = (40, 70, 110)  # differences from the background; a higher one parts text from a vessel that it crosses
_GAPS = (0.006, 0.016, 0.04)  # between letters, as shares of the diameter, for small, middling and large text
_TALLEST = 0.1
_SHORTEST = 6  # pixels; smaller text cannot be read


class _Line(NamedTuple):
    strokes: int  # that a row crosses
    density: float  # strokes in a piece, which is as wide as the line is tall
    sharpness: float  # the steepest step in two pixels, as a share of the contrast
    ink_spread: float  # of the pieces' contrasts, as a share of it
    upright: float  # upright edges against level ones
    aligned: float  # the share of the pieces that reach the line's top and foot
    contrast: float
    fill: float


def text_outlines(rgb: Image, field: Field) -> list[Floats]:
    """The four corners of each line or label."""
    shrink = int(field.diameter // _WIDEST) + 1
    if shrink > 1 and min(rgb.shape[:2]) > shrink:
        rgb, field = (
            cv2.resize(rgb, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA),
            field.scaled(1 / shrink),
        )
    inside = field.mask(len(rgb), rgb.shape[1], 0.015)
    ink = cv2.bitwise_and(_contrast(rgb, field.diameter), inside)
    boxes = [*label_boxes(rgb, inside, field.diameter), *_lines_in_bands(ink, field.diameter)]
    boxes += [(b, a, d, c) for a, b, c, d in _lines_in_bands(cv2.transpose(ink), field.diameter)]
    outlines = list(map(_corners, boxes))
    for patch, to_frame in slanted_patches(ink, field.diameter):
        outlines += [_corners(box) @ to_frame[:, :2].T + to_frame[:, 2] for box in _lines(patch, field.diameter)]
    return [outline * shrink for outline in outlines]


def _corners(box: Box) -> Floats:
    left, top, right, bottom = box
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def _contrast(rgb: Image, diameter: float) -> Image:
    """How far each pixel is from the retina around it: its greatest rise in any channel, plus its greatest fall.

    A lesion is lighter or darker in all channels at once. Red ink, which is faint in each, is both.
    """
    height, width = rgb.shape[:2]
    size = (max(1, round(width * 160 / diameter)), max(1, round(height * 160 / diameter)))
    background = cv2.resize(cv2.medianBlur(cv2.resize(rgb, size, interpolation=cv2.INTER_NEAREST), 15), (width, height))
    rise, fall = (reduce(cv2.max, cv2.split(cv2.subtract(*pair))) for pair in ((rgb, background), (background, rgb)))
    return cv2.add(rise, fall)


def _lines_in_bands(ink: Image, diameter: float) -> Iterator[Box]:
    """Looks only near rows that cross several sharp strokes, which few rows of a retina do."""
    rises = (
        cv2.threshold(cv2.subtract(ink[:, 2:], ink[:, :-2]), _LEVELS[0], 1, cv2.THRESH_BINARY)[1]
        if ink.shape[1] > 2
        else ink
    )
    rows = np.flatnonzero(cv2.reduce(rises, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0] >= 5)
    reach = int(_TALLEST * diameter / 3)
    for band in np.split(rows, 1 + np.flatnonzero(np.diff(rows) > 2 * reach)):
        if len(band) >= _SHORTEST / 2:
            start = max(0, int(band[0]) - reach)
            for left, top, right, bottom in _lines(ink[start : band[-1] + reach + 1], diameter):
                yield left, start + top, right, start + bottom


def _lines(ink: Image, diameter: float) -> Iterator[Box]:
    for level in _LEVELS:
        mask = cv2.threshold(ink, level, 255, cv2.THRESH_BINARY)[1]
        for gap in _GAPS:
            joined = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((1, int(gap * diameter) | 1), np.uint8))
            for contour in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                left, top, width, height = cv2.boundingRect(contour)
                if _SHORTEST <= height < _TALLEST * diameter and width > 1.3 * height:
                    place = np.s_[max(0, top - 2) : top + height + 2, max(0, left - 2) : left + width + 2]
                    if _is_text(_measure(ink[place], mask[place] > 0, height)):
                        start, end = _whole_line(ink[top : top + height], left, left + width)
                        yield start - height, top - 0.4 * height, end + height, top + 1.4 * height


def _whole_line(band: Image, start: int, end: int) -> tuple[int, int]:
    """Takes in the words on either side, which may be too short or too faint to be known for text alone."""
    peaks = band.max(axis=0)
    inked = np.union1d(np.flatnonzero(peaks > 0.6 * np.percentile(peaks[start:end], 90)), np.arange(start, end))
    words = np.split(inked, 1 + np.flatnonzero(np.diff(inked) > 1.5 * len(band)))
    return next((int(word[0]), int(word[-1]) + 1) for word in words if word[-1] >= start)


def _measure(ink: Image, mask: Image, height: int) -> _Line | None:
    strokes = np.sort((mask[:, 1:] & ~mask[:, :-1]).sum(axis=1))[-1 - height // 4]
    if strokes < 4:
        return None
    values = ink.astype(np.float32)
    columns = np.array_split(np.arange(mask.shape[1]), max(3, round(mask.shape[1] / height)))
    pieces = [np.s_[:, piece[0] : piece[-1] + 1] for piece in columns if mask[:, piece].sum() > height / 2]
    if len(pieces) < 3:
        return None
    peaks = np.array([values[piece].max() for piece in pieces])
    contrast = np.median(peaks)
    across, down = (np.abs(cv2.Sobel(values, cv2.CV_32F, *order, ksize=1)) for order in ((1, 0), (0, 1)))
    sharpness = np.median([across[piece].max() for piece in pieces]) / contrast
    core = values > 0.5 * contrast
    rows = np.array([core[piece].any(axis=1) for piece in pieces])
    ends = (rows.argmax(axis=1), rows[:, ::-1].argmax(axis=1))
    aligned = sum((np.abs(end - np.median(end)) <= 0.5 + height / 20).mean() for end in ends) / 2
    return _Line(
        strokes,
        strokes / len(pieces),
        sharpness,
        np.median(np.abs(peaks - contrast)) / contrast,
        float(across.sum() / (down.sum() + 1)),
        aligned,
        contrast,
        core.mean(),
    )


def _is_text(line: _Line | None) -> bool:
    """The fainter or shorter a line, the more regular it must be."""
    if not line or line.sharpness < 0.63 or line.fill > 0.6:
        return False
    if line.contrast > 160 and line.density > 0.8 and line.aligned > 0.4:  # as in Arabic, which flows along its line
        return True
    return (line.density > 1.1 and line.upright > 0.85 and line.aligned > 0.62) and (
        line.strokes >= 14
        or (line.contrast > 85 and line.strokes >= 8 and line.aligned > 0.8 and line.ink_spread < 0.06)
        or (line.contrast > 100 and line.strokes >= 6 and line.aligned > 0.75 and line.ink_spread < 0.04)
    )
