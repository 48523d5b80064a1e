"""A file's bytes to the retina that it shows."""

import math
from dataclasses import replace

from appliance.capture.decode import decode
from appliance.capture.orientation import Orientation, righted
from appliance.capture.picture import Picture
from appliance.detectors.field import Field, find_field
from appliance.detectors.retina import SIDE, Retina


def _righted(picture: Picture, orientation: Orientation) -> Picture:
    return replace(picture, rgb=righted(picture.rgb, orientation), orientation=orientation)


def open_retina(data: bytes, orientation: Orientation = "upright") -> tuple[Picture, Field, Retina]:
    """Decode at no more than the size needed, and cut the retina out."""
    picture = _righted(decode(data, SIDE), orientation)
    outline = find_field(picture.rgb)
    if picture.scale < 1 and outline.diameter < 0.9 * SIDE:  # a small retina in a large frame
        picture = _righted(decode(data, math.ceil(min(picture.rgb.shape[:2]) * SIDE / outline.diameter)), orientation)
        outline = find_field(picture.rgb)
    return picture, outline, Retina.from_frame(picture.rgb, outline, scale=picture.scale)
