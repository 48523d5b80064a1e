"""Exudates: three candidate extractors for bright, sharp-edged patches."""

import cv2
import numpy as np

from appliance.common.arrays import Bools, Image
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.paper import pairs
from appliance.detectors.paper.preprocessing import Prepared
from appliance.detectors.retina import SIDE, Retina
from appliance.protocol.vocabulary import LesionKind

LEVELS = (12, 25, 37, 50, 62, 75, 87, 100)  # per cent of the pairs
_SMALL = np.ones((3, 3), np.uint8)


def _above_background(image: Prepared) -> Image:
    small = cv2.resize(image.green, (SIDE // 4,) * 2, interpolation=cv2.INTER_AREA)
    # Closing first keeps vessels from pulling the background down, which would light up their banks.
    background = cv2.medianBlur(cv2.morphologyEx(small, cv2.MORPH_CLOSE, _SMALL), 15)
    return cv2.subtract(image.green, cv2.resize(background, (SIDE, SIDE)))


def _grown(seeds: Bools, allowed: Bools) -> Image:
    """Morphological reconstruction: the components of `allowed` that hold a seed."""
    count, found = cv2.connectedComponents(allowed.view(np.uint8))
    labels = np.asarray(found, np.int32)
    seeded = np.zeros(count, np.uint8)
    seeded[labels[seeds & allowed]] = 1
    grown: Image = seeded[labels]
    return grown


def _top_hat(image: Prepared) -> Image:
    hat = cv2.morphologyEx(image.green, cv2.MORPH_TOPHAT, np.ones((13, 13), np.uint8))
    return (cv2.min(hat, _above_background(image)) > 5 * image.unit).view(np.uint8)


def _local_variation(image: Prepared) -> Image:
    """Bright regions that vary strongly once the vessels are closed over."""
    closed = cv2.morphologyEx(image.green, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8)).astype(np.float32)
    variance = cv2.sqrBoxFilter(closed, cv2.CV_32F, (7, 7)) - cv2.blur(closed, (7, 7)) ** 2
    return _grown(variance > (2.2 * image.unit) ** 2, _above_background(image) > 4 * image.unit)


def _edge_strength(image: Prepared) -> Image:
    """Bright regions with a steep edge, which reflections and drusen lack."""
    height = _above_background(image)
    return _grown(cv2.morphologyEx(height, cv2.MORPH_GRADIENT, _SMALL) > 4.5 * image.unit, height > 3.5 * image.unit)


EXTRACTORS: dict[str, pairs.Extractor] = {
    "top_hat": _top_hat,
    "local_variation": _local_variation,
    "edge_strength": _edge_strength,
}


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    found = pairs.candidates(toolkit.pairs["exudates"], EXTRACTORS, retina, findings)
    votes = np.sum(found, axis=0, dtype=np.uint8)
    # Pixels over the field's diameter, as in the paper.
    findings.features |= {
        f"exudates_at_{level}": np.count_nonzero(100 * votes.astype(np.uint16) >= level * len(found)) / SIDE
        for level in LEVELS
    }
    findings.spots[LesionKind.HARD_EXUDATE] = pairs.spots(found, 0.75)
