"""Tells a photograph's pixels from what software put around it: a border, a page, a banner, text."""

from typing import NamedTuple

import cv2
import numpy as np

from appliance.common.arrays import Image
from appliance.detectors.field import Field

_RUN = 16  # thumbnail pixels in line that have exactly one colour; a sensor's noise never leaves so many
_MOST_COLOURS = 12
_TOLERANCE = 4
_CLEARLY = 20
_BLACKEST = 30  # a border's level, at most


class Masks(NamedTuple):
    lit: Image  # clearly brighter than the border
    photographed: Image  # neither black, nor drawn, nor as thin as text


def masks_of(thumbnail: Image, field: Field) -> Masks:
    """Glare and haze are flat too, so only what is outside the likely `field` tells which colours are drawn."""
    likely = field.mask(len(thumbnail), thumbnail.shape[1], -0.04)
    if not is_likely(field, likely):
        likely[:] = 0
    red, green, blue = cv2.split(thumbnail)
    high, low = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    drawn = _drawn(thumbnail, likely)
    paper: Image = ((low >= 170) & (cv2.subtract(high, low) <= 10)) * np.uint8(255)
    if cv2.countNonZero(cv2.subtract(paper, likely)) > 0.01 * paper.size:  # a scanned page is not flat
        drawn |= paper
    levels = np.sort(high[::4, ::4], axis=None)
    black = min(int(levels[len(levels) // 100]), _BLACKEST)
    own = np.sort(high[::4, ::4][(drawn[::4, ::4] == 0) & (high[::4, ::4] > black + 4)])
    floor = black + max(4, 0.08 * own[len(own) * 3 // 4] if len(own) else 0)
    dim, lit = (cv2.threshold(high, level, 255, cv2.THRESH_BINARY)[1] for level in (floor, floor + _CLEARLY))
    thinnest = max(5, int(field.diameter / 60)) | 1
    return Masks(lit, cv2.morphologyEx(dim & ~drawn, cv2.MORPH_OPEN, np.ones((thinnest, thinnest), np.uint8)))


def is_likely(field: Field, inside: Image) -> bool:
    """No camera cuts off more of its circle."""
    return bool(min(cv2.boundingRect(inside)[2:]) > 0.62 * field.diameter)


def nearly_black(thumbnail: Image, field: Field) -> Image:
    """What may be a photograph whose flash failed: beside the field and far darker, but still red."""
    red, _, blue = cv2.split(cv2.blur(thumbnail, (3, 3)))
    inside = field.mask(len(red), red.shape[1], -0.04)
    dark = cv2.inRange(red, min(int(red.min()) + 2, _TOLERANCE + 1), min(_BLACKEST, cv2.mean(red, inside)[0] // 3))
    return cv2.subtract(cv2.bitwise_and(dark, cv2.compare(red, blue, cv2.CMP_GT)), inside)


def _drawn(thumbnail: Image, likely: Image) -> Image:
    """Every pixel of a colour that fills a line somewhere."""
    codes = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2RGBA).view(np.uint32)[..., 0] * (likely == 0)
    in_rows, in_columns = _runs(codes), _runs(codes.T)
    found, counts = np.unique(np.append(in_rows, in_columns), return_counts=True)
    drawn = np.zeros(codes.shape, np.uint8)
    for code in found[np.argsort(-counts)[:_MOST_COLOURS]]:
        colour = np.array([code]).view(np.uint8)[:3].astype(int)
        if colour.max() > _TOLERANCE:
            alike: Image = cv2.inRange(thumbnail, colour - _TOLERANCE, colour + _TOLERANCE)
            if colour[0] > colour[2] + 20:  # a retina may have this colour too, so it counts only in its own lines
                alike[np.ix_(~_near((in_rows == code).any(axis=1)), ~_near((in_columns == code).any(axis=1)))] = 0
            drawn |= alike
    return drawn


def _runs(codes: Image) -> Image:
    """For each piece of each row, its one colour, or 0."""
    pieces = codes[:, : codes.shape[1] // _RUN * _RUN].reshape(len(codes), -1, _RUN)
    runs: Image = pieces[..., 0] * (pieces == pieces[..., :1]).all(axis=2)
    return runs


def _near(lines: Image) -> Image:
    """JPEG blurs a strip's colour for a few lines."""
    return np.convolve(lines, np.ones(9), "same") > 0
