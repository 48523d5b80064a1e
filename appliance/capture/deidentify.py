"""The copy of a photograph that may leave the clinic."""

import cv2
import numpy as np
import simplejpeg

from appliance.capture.backdrop import masks_of
from appliance.capture.burned_text import text_outlines
from appliance.capture.decode import decode
from appliance.capture.orientation import righted
from appliance.capture.picture import Picture
from appliance.capture.strips import without_strips
from appliance.common.arrays import Image
from appliance.common.memory import give_back_freed_memory
from appliance.detectors.field import Field, thumbnail_of
from appliance.protocol.messages import MAX_IMAGE_BYTES

_BAND = 256
_RIM = 0.01  # of the radius, trimmed in case the fitted circle lies just outside the true one
_SIDE = 600  # finer than screening looks, since a sliver of a banner does no harm there


def deidentified(data: bytes, picture: Picture, outline: Field) -> bytes:
    """A JPEG at full resolution that holds only retina: no metadata, no surroundings, and no text."""
    field = _retina_only(picture.rgb, outline)
    texts = text_outlines(picture.rgb, field)
    give_back_freed_memory()  # the picture at full size is the daemon's peak
    rgb = righted(decode(data).rgb, picture.orientation) if picture.scale < 1 else picture.rgb.copy()
    field = field.scaled(1 / picture.scale)
    for top in range(0, len(rgb), _BAND):  # in bands, since a whole mask would add a third to the memory
        band = rgb[top : top + _BAND]
        band[:] = cv2.copyTo(band, field.moved(0, -top).mask(len(band), band.shape[1], _RIM))
    for corners in texts:  # in black, since the doctor must see that something is hidden
        cv2.fillConvexPoly(rgb, np.rint(corners / picture.scale).astype(np.int32), (0, 0, 0))
    copies = (simplejpeg.encode_jpeg(rgb, quality=quality, colorsubsampling="420") for quality in (92, 70, 30))
    jpeg: bytes = next(copy for copy in copies if len(copy) <= MAX_IMAGE_BYTES)
    return jpeg


def _retina_only(rgb: Image, outline: Field) -> Field:
    thumbnail, step = thumbnail_of(rgb, _SIDE)
    field = outline.scaled(1 / step)
    masks = masks_of(thumbnail, field)
    if cv2.countNonZero(masks.photographed) < 0.1 * field.diameter**2:  # too dark to tell retina from border
        masks = masks._replace(photographed=~masks.lit | masks.photographed)
    return without_strips(field, thumbnail, masks).scaled(step)
