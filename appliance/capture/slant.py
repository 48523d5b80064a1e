"""Turns level each cluster of crisp marks that lies at a slant, so that it can be tested as a line of text."""

from collections.abc import Iterator

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image

_CRISP = 50  # the change within three pixels
_REACH = 0.025  # of the diameter; marks this close are one cluster
_LEAST_POINTS, _MOST_POINTS, _MOST_CLUSTERS = 100, 3000, 12
_ANGLES = np.radians(np.arange(180))


def slanted_patches(ink: Image, diameter: float) -> Iterator[tuple[Image, Floats]]:
    """Each with the affine map from its pixels to those of `ink`."""
    crisp = cv2.inRange(cv2.morphologyEx(ink, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), _CRISP, 255)
    reach = int(_REACH * diameter) | 1
    clusters = cv2.connectedComponents(cv2.dilate(crisp, np.ones((reach, reach), np.uint8)))[1]
    rows, columns = np.nonzero(crisp)
    owners = clusters[rows, columns].astype(int)
    sizes = np.bincount(owners)
    for owner in np.argsort(-sizes)[: min(_MOST_CLUSTERS, np.count_nonzero(sizes >= _LEAST_POINTS))]:
        points = np.column_stack([columns, rows])[owners == owner]
        angle = _slant(points[:: 1 + len(points) // _MOST_POINTS])
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        level = points @ turn
        start, end = level.min(axis=0) - 2 * reach, level.max(axis=0) + 2 * reach
        to_frame, size = np.column_stack([turn, turn @ start]), (end - start).astype(int).tolist()
        yield cv2.warpAffine(ink, to_frame, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP), to_frame


def _slant(points: Image) -> float:
    """The direction along which the points crowd into the fewest lines."""
    across = np.outer(np.cos(_ANGLES), points[:, 1]) - np.outer(np.sin(_ANGLES), points[:, 0])
    lines = ((across - across.min(axis=1, keepdims=True)) / 2).astype(int)
    return float(_ANGLES[np.argmax([np.square(np.bincount(line)).sum() for line in lines])])
