"""Where on its frame a photograph is, when it shares the frame with a page, a banner or other photographs."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from appliance.capture.backdrop import is_likely, masks_of, nearly_black
from appliance.capture.picture import Picture
from appliance.capture.seams import Company, company
from appliance.capture.shapes import LEAST_RADIUS, Shape, shapes_in
from appliance.capture.strips import without_strips
from appliance.common.arrays import Image
from appliance.detectors.field import Field, find_field, thumbnail_of

_SIDE = 240
_SLACK = -0.04  # as a mask's margin: two fits of one rim differ by less
_THUMBNAIL_PIXELS, _THUMBNAIL_SHARE = 350, 0.4  # a second picture is a thumbnail if it is under both
_UNLIT = 32
_WIDEST = 1.9  # a photograph that is longer than this times its width is two, with no border between them


class Place(NamedTuple):
    field: Field  # of the largest photograph
    fills_frame: bool  # but for a border
    company: Company  # of other photographs


def locate(picture: Picture) -> Place:
    plain = find_field(picture.rgb)
    thumbnail, step = thumbnail_of(picture.rgb, _SIDE)
    if (
        min(thumbnail.shape[:2]) < 2 * LEAST_RADIUS
        or picture.longer_side < _THUMBNAIL_PIXELS
        or thumbnail.max() < _UNLIT
    ):
        return Place(plain, True, Company.POSSIBLE)  # too small or too dark to tell, or to clear an eye
    has_rim = plain != Field.across(*picture.rgb.shape[:2])
    first = found = plain.scaled(1 / step)
    lit, photographed = masks = masks_of(thumbnail, first)
    height, width = lit.shape
    inside, around = first.mask(height, width), first.mask(height, width, _SLACK)
    holds_all = is_likely(first, inside) and _count(photographed & ~around) < 0.01 * _count(inside)
    if not holds_all or _count(photographed & inside) < 0.95 * _count(inside):
        shapes = shapes_in(thumbnail, photographed)
        # Where only black surrounds a rim, the shapes in it are what a shadow left of one retina.
        in_one_rim = holds_all and has_rim and _count(lit & ~around) < 0.01 * _count(inside)
        if _several([shape for shape in shapes if shape.round or not in_one_rim], picture.scale / step):
            return Place(shapes[0].field.scaled(step), False, Company.CERTAIN)
        if shapes and not in_one_rim:
            found, _, has_rim = shapes[0]
    found = without_strips(found, thumbnail, masks)
    missed = not holds_all and _count(photographed & found.mask(height, width) & ~around) > 0.03 * found.diameter**2
    strays = _count(lit & inside & ~found.mask(height, width, _SLACK / 2)) > 0.05 * found.diameter
    fills_frame = not (missed or strays) or _shorter_side(found) <= 2 * LEAST_RADIUS
    field = plain if fills_frame else _refined(found.scaled(step), picture.rgb, step)
    if _has_dark_neighbour(thumbnail, photographed, found):
        return Place(field, fills_frame, Company.CERTAIN)
    if found.diameter < _SIDE / 2:  # so small that every edge would look sharp
        thumbnail, step = thumbnail_of(picture.rgb, 2 * _SIDE)
        photographed = cv2.resize(photographed, thumbnail.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return Place(field, fills_frame, company(thumbnail, photographed, field.scaled(1 / step), has_rim))


def _count(mask: Image) -> int:
    return cv2.countNonZero(mask)


def _has_dark_neighbour(thumbnail: Image, photographed: Image, field: Field) -> bool:
    """An eyelid is as dark, but with the retina it makes one circle, not a row of two."""
    dark = nearly_black(thumbnail, field)
    shorter, longer = sorted(cv2.boundingRect(cv2.bitwise_or(dark, photographed))[2:])
    widest = 2 * float(cv2.distanceTransform(np.pad(dark, 1), cv2.DIST_L2, 3).max())
    return widest > 0.45 * field.diameter and longer > 1.3 * shorter


def _several(shapes: list[Shape], scale: float) -> bool:
    """`scale` is the thumbnail's size as a share of the file's."""
    if not shapes:
        return False
    (field, width, is_round), *others = shapes
    least = min(_THUMBNAIL_PIXELS * scale, _THUMBNAIL_SHARE * width)
    return (not is_round and field.diameter > _WIDEST * width and width > 0.9 * _shorter_side(field)) or any(
        other.width >= (least if other.round else max(least, width / 2))
        and math.dist((field.x, field.y), (other.field.x, other.field.y)) > 0.4 * field.diameter
        for other in others
    )


def _shorter_side(field: Field) -> float:
    return min(field.bottom - field.top, field.right - field.left)


def _refined(field: Field, rgb: Image, step: int) -> Field:
    """Fitted again on the photograph alone, as it would be in a file of its own."""
    left, top, right, bottom = (round(edge) for edge in (field.left, field.top, field.right, field.bottom))
    closer = find_field(rgb[top:bottom, left:right])
    if closer != Field.across(bottom - top, right - left) and 0.7 < closer.diameter / field.diameter < 1.05:
        field = closer.moved(left, top)
    margin = step // 2  # the thumbnail skips what lies between its pixels
    return replace(field, top=top + margin, bottom=bottom - margin, left=left + margin, right=right - margin)
