"""Finds a photograph that was laid over or against another, so that no border parts them.

An eye has sharp edges too, but none that keeps to an exact line or circle for long. Lengths are in field diameters.
"""

from enum import Enum, auto
from functools import reduce

import cv2
import numpy as np

from appliance.common.arrays import Image
from appliance.detectors.field import Field, distances, ellipses_through

_VESSEL = 0.035  # the widest, or a gutter
_LEAST_RADIUS, _MOST_RADIUS = 0.11, 0.75  # the optic disc is smaller
_LEVEL = 0.25  # no circle runs level for so long: it is the edge of a frame
_TRIALS, _MOST_POINTS = 500, 3000


class Company(Enum):
    NONE = auto()
    POSSIBLE = auto()
    CERTAIN = auto()


def company(thumbnail: Image, photographed: Image, field: Field, has_rim: bool) -> Company:
    """One clear sign of a second photograph is certainty, and so are two faint ones."""
    flat = cv2.dilate(cv2.inRange(_range(thumbnail, 5), (0, 0, 0), (0, 0, 0)), _square(9))
    retina = cv2.bitwise_and(
        cv2.subtract(photographed, flat), cv2.compare(thumbnail[..., 0], thumbnail[..., 2], cv2.CMP_GT)
    )
    vessel = _square(_VESSEL * field.diameter)
    amid_retina = cv2.erode(cv2.morphologyEx(retina, cv2.MORPH_CLOSE, vessel), vessel, iterations=2, borderValue=0)
    inside = field.mask(len(retina), retina.shape[1], 0.08)
    across, corner = [], []
    for rgb, *places in ((thumbnail, amid_retina, inside), map(cv2.transpose, (thumbnail, amid_retina, inside))):
        breaks = _breaks(rgb)
        across.append(_fullest(breaks & places[0], 0.8 * field.diameter))
        corner.append(_fullest(breaks & places[1], 0.25 * field.diameter))
    signs = (  # the measure, and from where it is faint and clear
        (max(across), 0.3, 0.42),  # a straight seam with retina on both sides
        (min(corner), 0.42, 0.62),  # a box that is both wider and taller than a label
        (_round_seam(_steps(thumbnail, vessel), photographed, field), 0.36, 0.65),
        (_bulge(retina, field) if has_rim else 0, 0.06, np.inf),  # it may be a finger beside a hand-held lens
    )
    points = sum(int(measure > faint) + int(measure > clear) for measure, faint, clear in signs)
    return list(Company)[min(points, 2)]


def _breaks(rgb: Image) -> Image:
    """Where the colour changes down the picture by more than it does just above and below."""
    padded = cv2.copyMakeBorder(rgb, 3, 3, 0, 0, cv2.BORDER_REPLICATE)
    change = reduce(cv2.max, cv2.split(cv2.absdiff(padded[2:], padded[:-2])))
    usual = cv2.convertScaleAbs(cv2.max(change[:-4], change[4:]), alpha=1.5, beta=3)
    return cv2.compare(change[2:-2], usual, cv2.CMP_GT)


def _fullest(mask: Image, length: float) -> float:
    """The greatest share that the mask fills of a level stretch, less what is usual, as JPEG's blocks may be."""
    rows = np.sort(cv2.blur(mask, (int(length) + 1, 1), borderType=cv2.BORDER_CONSTANT).max(axis=1)) / 255
    return float(rows[-1] - rows[-1 - len(rows) // 16])


def _round_seam(steps: Image, photographed: Image, field: Field) -> float:
    """The most seam on any one circle that reaches into the field and is not its rim."""
    line = np.ones((1, int(_LEVEL * field.diameter) | 1), np.uint8)
    level, upright = (cv2.morphologyEx(steps, cv2.MORPH_OPEN, kernel) for kernel in (line, line.T))
    outer, inner = (field.mask(len(steps), steps.shape[1], margin) for margin in (-0.04, 0.04))
    curved = reduce(cv2.subtract, (steps, level, upright, outer - inner, cv2.erode(~photographed, _square(3))))
    pieces = cv2.findContours(curved, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    pieces = [piece[:, 0] for piece in pieces if len(piece) > 0.06 * field.diameter]
    if not pieces:
        return 0
    points = np.concatenate(pieces) + 0.5
    circles = ellipses_through(points[np.random.default_rng(0).integers(len(points), size=(_TRIALS, 3))], circle=True)
    offset, radius = np.hypot(circles[:, 0] - field.x, circles[:, 1] - field.y), circles[:, 2]
    offset, radius = offset / field.diameter, radius / field.diameter
    likely = (radius > _LEAST_RADIUS) & (radius < _MOST_RADIUS) & (offset < radius + 0.5)
    sample = 16.0 * np.argwhere(photographed[::16, ::16])[:, ::-1]
    likely &= (distances(circles, sample) > 3).sum(axis=1) > 0.03 * len(
        sample
    )  # a circle that holds all is the true rim
    every = 2 + len(points) // _MOST_POINTS
    away = np.abs(distances(circles[likely], points[::every]))
    on_circle, by_chance = (away < 1.5).sum(axis=1), (np.abs(away - 5.5) < 1.5).sum(axis=1) / 2
    return float((on_circle - by_chance).max(initial=0) * every / 2 / field.diameter)  # a contour has two sides


def _bulge(retina: Image, field: Field) -> float:
    """The thickness of what is joined to the field but lies outside it."""
    inside = field.mask(*retina.shape) > 0
    parts = cv2.connectedComponents(cv2.bitwise_or(retina, field.mask(len(retina), retina.shape[1], -0.04)))[1]
    outside = np.pad((parts == parts[inside].max(initial=1)) & ~inside, 1).astype(np.uint8)
    return 2 * float(cv2.distanceTransform(outside, cv2.DIST_L2, 3).max()) / field.diameter


def _steps(thumbnail: Image, square: Image) -> Image:
    """Where the colour changes at once, and stays changed."""
    wiped = cv2.morphologyEx(cv2.morphologyEx(thumbnail, cv2.MORPH_CLOSE, square), cv2.MORPH_OPEN, square)
    near = cv2.min(_range(wiped, 3), _range(thumbnail, 3))  # wiping makes steps of its own
    excess = reduce(cv2.max, cv2.split(cv2.addWeighted(near, 1, _range(wiped, 9), -0.6, 0)))
    return cv2.threshold(excess, 2, 255, cv2.THRESH_BINARY)[1]


def _range(image: Image, side: int) -> Image:
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _square(side))


def _square(side: float) -> Image:
    return np.ones((int(side) | 1,) * 2, np.uint8)
