"""The copy of each photograph that the operator's pages and the letter show."""

import cv2
import simplejpeg

from appliance.common.arrays import Image

_SHORTER_SIDE = 800  # enough for a letter, and for a doctor once the camera's own file is gone


def small_copy(rgb: Image) -> bytes:
    while (scale := _SHORTER_SIDE / min(rgb.shape[:2])) < 1:
        rgb = cv2.resize(rgb, None, fx=max(scale, 0.5), fy=max(scale, 0.5))  # by halves at most, against aliasing
    jpeg: bytes = simplejpeg.encode_jpeg(rgb, quality=85, colorsubsampling="420", fastdct=True)
    return jpeg
