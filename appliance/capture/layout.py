"""Where on its frame a photograph is, when it shares the frame with a page, a banner or other photographs."""

import math
from dataclasses import replace

import cv2

from appliance.capture.backdrop import masks_of
from appliance.capture.picture import BadFile, Picture
from appliance.capture.shapes import LEAST_RADIUS, Shape, shapes_in
from appliance.capture.strips import without_strips
from appliance.common.arrays import Image
from appliance.detectors.field import Field, find_field, thumbnail_of
from appliance.protocol.vocabulary import Reason

_SIDE = 240
_SLACK = -0.04  # as a mask's margin: two fits of one rim differ by less
_THUMBNAIL_PIXELS, _THUMBNAIL_SHARE = 350, 0.4  # a second picture is a thumbnail if it is under both
_WIDEST = 1.9  # a photograph that is longer than this times its width is two, with no border between them


def locate(picture: Picture) -> tuple[Field, bool]:
    """The photograph's field, and whether it has its frame to itself. Refuses a frame with several."""
    plain = find_field(picture.rgb)
    thumbnail, step = thumbnail_of(picture.rgb, _SIDE)
    if min(thumbnail.shape[:2]) < 2 * LEAST_RADIUS:
        return plain, True
    first = found = plain.scaled(1 / step)
    lit, photographed = masks = masks_of(thumbnail, first)
    height, width = lit.shape
    inside, around = first.mask(height, width), first.mask(height, width, _SLACK)
    holds_all = _count(photographed & ~around) < 0.01 * _count(inside)
    holds_all &= min(cv2.boundingRect(inside)[2:]) > 0.62 * first.diameter  # no camera cuts off more
    if not holds_all or _count(photographed & inside) < 0.95 * _count(inside):
        shapes = shapes_in(thumbnail, photographed)
        # Where only black surrounds a rim, the shapes in it are what a shadow left of one retina.
        in_one_rim = holds_all and plain != Field.across(*picture.rgb.shape[:2])
        in_one_rim &= _count(lit & ~around) < 0.01 * _count(inside)
        if _several([shape for shape in shapes if shape.round or not in_one_rim], picture.scale / step):
            raise BadFile(Reason.SEVERAL_PHOTOGRAPHS)
        found = shapes[0].field if shapes and not in_one_rim else first
    found = without_strips(found, thumbnail, masks)
    missed = not holds_all and _count(photographed & found.mask(height, width) & ~around) > 0.03 * found.diameter**2
    strays = _count(lit & inside & ~found.mask(height, width, _SLACK / 2)) > 0.05 * found.diameter
    if (missed or strays) and _shorter_side(found) > 2 * LEAST_RADIUS:
        return _refined(found.scaled(step), picture.rgb, step), False
    return plain, True


def _count(mask: Image) -> int:
    return cv2.countNonZero(mask)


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
