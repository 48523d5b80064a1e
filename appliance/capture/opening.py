"""A file's bytes to the retina that it shows."""

import math
from dataclasses import replace

import cv2

from appliance.capture.decode import decode
from appliance.capture.layout import locate
from appliance.capture.orientation import Orientation, righted
from appliance.capture.picture import Picture
from appliance.detectors.field import Field
from appliance.detectors.retina import SIDE, Retina


def open_retina(data: bytes, orientation: Orientation = "upright") -> tuple[Picture, Field, Retina]:
    """Decode at no more than the size needed, and cut the retina out. Raises `BadFile`."""
    picture = _decoded(data, SIDE, orientation)
    outline, alone = locate(picture)
    if picture.scale < 1 and outline.diameter < 0.9 * SIDE:  # a small retina in a large frame
        picture = _decoded(data, math.ceil(min(picture.rgb.shape[:2]) * SIDE / outline.diameter), orientation)
        outline, alone = locate(picture)
    frame = picture.rgb if alone else cv2.copyTo(picture.rgb, outline.mask(*picture.rgb.shape[:2]))
    return picture, outline, Retina.from_frame(frame, outline, scale=picture.scale)


def _decoded(data: bytes, min_side: int, orientation: Orientation) -> Picture:
    picture = decode(data, min_side)
    return replace(picture, rgb=righted(picture.rgb, orientation), orientation=orientation)
