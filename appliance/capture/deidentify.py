"""The copy of a photograph that may leave the clinic."""

from dataclasses import replace

import cv2
import simplejpeg

from appliance.capture.decode import decode
from appliance.capture.orientation import righted
from appliance.capture.picture import Picture
from appliance.detectors.field import Field
from appliance.protocol.messages import MAX_IMAGE_BYTES

_STRIP = 256
_RIM = 0.01  # of the radius, trimmed in case the fitted circle lies just outside the true one


def deidentified(data: bytes, picture: Picture, outline: Field) -> bytes:
    """A JPEG at full resolution, with no metadata and nothing outside the retina's circle."""
    rgb = righted(decode(data).rgb, picture.orientation) if picture.scale < 1 else picture.rgb.copy()
    field = outline.scaled(1 / picture.scale)
    for top in range(0, len(rgb), _STRIP):  # in strips, since a whole mask would add a third to the memory
        strip = rgb[top : top + _STRIP]
        shifted = replace(field, y=field.y - top, top=field.top - top, bottom=field.bottom - top)
        strip[:] = cv2.copyTo(strip, shifted.mask(len(strip), strip.shape[1], _RIM))
    copies = (simplejpeg.encode_jpeg(rgb, quality=quality, colorsubsampling="420") for quality in (92, 70, 30))
    jpeg: bytes = next(copy for copy in copies if len(copy) <= MAX_IMAGE_BYTES)
    return jpeg
