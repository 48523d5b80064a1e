"""Finds labels that were pasted over the retina: boxes of another colour, which hide their text from `burned_text`.

Nothing in an eye has a long, sharp, exactly level edge that meets an exactly upright one.
"""

import cv2
import numpy as np

from appliance.common.arrays import Image

Box = tuple[float, float, float, float]  # left, top, right, bottom
_STEP = 45  # across two pixels, in any channel
_LONG_SIDE, _SHORT_SIDE, _ROUNDING = 0.05, 0.015, 0.012  # as shares of the diameter
_LARGEST = 0.2  # of the diameter squared; larger is a grid or cross-hair, under which the doctor must still see


def label_boxes(rgb: Image, inside: Image, diameter: float) -> list[Box]:
    long, short, rounding = (max(13, int(share * diameter) | 1) for share in (_LONG_SIDE, _SHORT_SIDE, _ROUNDING))
    level, upright = (_edges(rgb, shape) & inside for shape in ((3, 1), (1, 3)))
    boxes: list[Box] = []
    for across, down in ((long, short), (short, long)):
        rows, columns = _straight(level, (1, across)), _straight(upright, (down, 1))
        if not (rows.any() and columns.any()):
            continue
        joined = cv2.dilate(cv2.bitwise_or(rows, columns), np.ones((rounding, rounding), np.uint8))
        for contour in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(contour)
            place = np.s_[top : top + height, left : left + width]
            if rows[place].any() and columns[place].any() and width * height < _LARGEST * diameter**2:
                boxes.append((left, top, left + width, top + height))
    return boxes


def _edges(rgb: Image, shape: tuple[int, int]) -> Image:
    red, green, blue = cv2.split(cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones(shape, np.uint8)))
    return cv2.threshold(cv2.max(cv2.max(red, green), blue), _STEP, 255, cv2.THRESH_BINARY)[1]


def _straight(edges: Image, shape: tuple[int, int]) -> Image:
    return cv2.morphologyEx(edges, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
