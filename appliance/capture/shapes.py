"""Finds the photographs in a mask of photographed pixels, even where they touch."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image
from appliance.detectors.field import Field, fit_ellipse

LEAST_RADIUS = 9  # thumbnail pixels
_MOST_SPOTS = 6
_NECK = 0.94  # two spots are one shape unless it narrows to this between them
_LONGEST = 4  # times its width; what is longer is a bar
_LEAST_CHROMA = 0.12  # of the brightest channel; greyer shapes are text, unless they are round


class Shape(NamedTuple):
    field: Field
    width: float  # of the largest circle that fits in it
    round: bool


class _Spot(NamedTuple):
    x: float
    y: float
    radius: float


def shapes_in(thumbnail: Image, photographed: Image) -> list[Shape]:
    """Widest first."""
    depth = cv2.distanceTransform(np.pad(_without_holes(photographed), 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    spots, shapes = _spots(depth), []
    for spot in spots:
        outline = _outline(spot, spots, depth)
        (left, top), (right, bottom) = outline.min(axis=0) - 0.5, outline.max(axis=0) + 0.5
        radius = max(right - left, bottom - top) / 2
        reach = int(spot.radius / 2)
        colour = cv2.mean(
            thumbnail[int(spot.y) - reach : int(spot.y) + reach, int(spot.x) - reach : int(spot.x) + reach]
        )[:3]
        if rim := _rim(spot, outline, depth.shape):
            shapes.append(Shape(rim, 2 * spot.radius, True))
        elif radius < _LONGEST * spot.radius and max(colour) - colour[2] > _LEAST_CHROMA * max(colour):
            across = Field((left + right) / 2, (top + bottom) / 2, radius, radius, top, bottom, left, right)
            shapes.append(Shape(across, 2 * spot.radius, False))
    return shapes


def _without_holes(mask: Image) -> Image:
    """A glaring disc or a dark macula is part of its photograph."""
    contours, levels = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    parents: list[int] = levels[0, :, 3].tolist() if contours else []
    holes = [
        hole
        for hole, area, parent in zip(contours, areas, parents, strict=True)
        if parent >= 0 and area < 0.02 * areas[parent]
    ]
    return cv2.drawContours(mask.copy(), holes, -1, 255, cv2.FILLED)


def _spots(depth: Image) -> list[_Spot]:
    """The circles that fit the mask, one for each place where it swells."""
    spots: list[_Spot] = []
    peaks = depth * (depth == cv2.dilate(depth, np.ones((2 * LEAST_RADIUS + 1,) * 2, np.uint8)))
    while len(spots) < _MOST_SPOTS:
        _, radius, _, (x, y) = cv2.minMaxLoc(peaks)
        if radius < LEAST_RADIUS:
            break
        parts = cv2.connectedComponents((depth > _NECK * radius).astype(np.uint8))[1]
        core = parts == parts[y, x]
        peaks[core] = 0
        if depth[core].max() <= radius:
            rows, columns = np.nonzero(core)
            middle = np.hypot(columns - columns.mean(), rows - rows.mean()).argmin()
            spots.append(_Spot(float(columns[middle]), float(rows[middle]), radius))
    return spots


def _outline(spot: _Spot, spots: list[_Spot], depth: Image) -> Floats:
    thinnest = spot.radius / 4  # a banner is no part of the shape
    body = cv2.distanceTransform((depth <= thinnest).astype(np.uint8), cv2.DIST_L2, 5) <= thinnest
    contours, _ = cv2.findContours(body.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    own = max(contours, key=lambda contour: cv2.pointPolygonTest(contour, spot[:2], True))[:, 0] + 0.5
    rivals = [
        other for other in spots if other.radius > 0.4 * spot.radius and math.dist(spot[:2], other[:2]) > spot.radius
    ]
    reach = [np.hypot(*(own - other[:2]).T) / other.radius for other in (spot, *rivals)]
    nearest = reach[0] <= np.min(reach, axis=0)
    outline: Floats = own[nearest] if nearest.any() else own
    return outline


def _rim(spot: _Spot, outline: Floats, size: tuple[int, ...]) -> Field | None:
    edge = outline[((outline > 2) & (outline < np.array(size[::-1]) - 2)).all(axis=1)]
    boxed = cv2.contourArea(outline.astype(np.float32)) > 0.96 * np.ptp(outline, axis=0).prod()
    ellipse = None if boxed else fit_ellipse(edge, outline)
    if ellipse is None or not 0.8 * spot.radius < ellipse[2:].mean() < 1.8 * spot.radius:
        return None
    x, y, radius_x, radius_y = map(float, ellipse)
    return Field(x, y, radius_x, radius_y, y - radius_y, y + radius_y)
