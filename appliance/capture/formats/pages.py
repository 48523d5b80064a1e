"""Tells a file's second photograph from a thumbnail, a pyramid level or a page of text."""

from collections.abc import Iterable

import cv2
import numpy as np

from appliance.capture.picture import BadFile
from appliance.common.arrays import Floats, Image
from appliance.protocol.vocabulary import Reason

MOST_PAGES = 16
THUMBNAIL_SIDE = 256  # a page whose shorter side is no longer is not looked at
_SIDE = 128
_ALIKE = 0.8  # correlation; two shots of one eye reach about half


def refuse_others(first: Image, others: Iterable[Image]) -> None:
    for other in others:
        small = _small(other)
        coloured = (np.ptp(small, axis=2) > 8).mean() > 0.15
        if coloured and np.vdot(_vessels(small), _vessels(_small(first))) < _ALIKE:
            raise BadFile(Reason.SEVERAL_PHOTOGRAPHS)


def _small(rgb: Image) -> Image:
    return cv2.resize(rgb, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _vessels(rgb: Image) -> Floats:
    """Fine structure, as a unit vector. The rim is left out, since it is the same in all of a camera's photographs."""
    green = rgb[..., 1].astype(np.float32)
    inside = cv2.erode(
        (rgb[..., 0] > 0.25 * np.percentile(rgb[..., 0], 90)).astype(np.uint8), np.ones((11, 11), np.uint8)
    )
    detail: Floats = (cv2.GaussianBlur(green, (0, 0), 1) - cv2.blur(green, (9, 9))) * inside
    detail /= np.linalg.norm(detail) + 1e-6
    return detail
