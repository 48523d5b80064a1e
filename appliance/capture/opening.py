"""A file's bytes to the retina that it shows."""

import math
from dataclasses import replace

import cv2

from appliance.capture.decode import decode
from appliance.capture.layout import locate
from appliance.capture.orientation import Orientation, righted
from appliance.capture.picture import BadFile, Picture
from appliance.capture.seams import Company
from appliance.detectors.field import Field
from appliance.detectors.retina import SIDE, Retina
from appliance.protocol.vocabulary import Reason


class SeveralPictures(BadFile):
    """Whether they are retinas at all is for a model to say, from the `largest`."""

    def __init__(self, largest: Retina) -> None:
        super().__init__(Reason.SEVERAL_PHOTOGRAPHS)
        self.largest = largest


def open_retina(data: bytes, orientation: Orientation = "upright") -> tuple[Picture, Field, Retina]:
    """Decode at no more than the size needed, and cut the retina out. Raises `BadFile`."""
    picture = _decoded(data, SIDE, orientation)
    outline, alone, company = locate(picture)
    if company != Company.CERTAIN and picture.scale < 1 and outline.diameter < 0.9 * SIDE:  # small in a large frame
        picture = _decoded(data, math.ceil(min(picture.rgb.shape[:2]) * SIDE / outline.diameter), orientation)
        outline, alone, company = locate(picture)
    frame = picture.rgb if alone else cv2.copyTo(picture.rgb, outline.mask(*picture.rgb.shape[:2]))
    retina = Retina.from_frame(frame, outline, scale=picture.scale)
    if company == Company.CERTAIN:
        raise SeveralPictures(retina)
    return replace(picture, seamed=company == Company.POSSIBLE), outline, retina


def _decoded(data: bytes, min_side: int, orientation: Orientation) -> Picture:
    picture = decode(data, min_side)
    return replace(picture, rgb=righted(picture.rgb, orientation), orientation=orientation)
