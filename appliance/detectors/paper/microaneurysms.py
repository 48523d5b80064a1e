"""Microaneurysms: four candidate extractors for small, round, dark spots."""

import cv2
import numpy as np

from appliance.common.arrays import Bools, Image
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.paper import pairs
from appliance.detectors.paper.preprocessing import Prepared
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import LesionKind

LEVELS = (50, 60, 70, 80, 90, 100)  # per cent of the pairs
_LARGEST = 13  # pixels across
_STEPS = [np.array([np.cos(angle), np.sin(angle)]) for angle in np.arange(10) * np.pi / 10]
_LINES = [
    cv2.line(
        np.zeros((21, 21), np.uint8),
        np.rint(10 - 10 * step).astype(int).tolist(),
        np.rint(10 + 10 * step).astype(int).tolist(),
        1,
    )
    for step in _STEPS
]


def _widened(found: Bools) -> Image:
    """Pairs place one spot a pixel or two apart; this lets their votes meet."""
    return cv2.dilate(found.view(np.uint8), np.ones((5, 5), np.uint8))


def _diameter_closing(image: Prepared) -> Image:
    """Dark components that a diameter closing would fill: at some grey level they are small and cut off."""
    depth = cv2.subtract(cv2.medianBlur(image.green, 21), image.green)
    found = np.zeros(depth.shape, bool)
    for level in (1.0, 2.0, 3.5):
        dark = depth > level * image.unit
        _, labels, stats, _ = cv2.connectedComponentsWithStats(dark.view(np.uint8))
        width, height, area = stats[:, 2:].T
        compact = (np.maximum(width, height) <= _LARGEST) & (area >= 0.45 * np.maximum(width, height) ** 2)
        deep = depth > (level + 2.2) * image.unit
        found[deep] |= compact[labels[deep]]
    return _widened(found)


def _top_hat_matched(image: Prepared) -> Image:
    """A line fits inside a vessel but not inside a spot. What every line closes meets a Gaussian filter."""
    closed = np.minimum.reduce([cv2.morphologyEx(image.green, cv2.MORPH_CLOSE, line) for line in _LINES])
    return _widened(
        cv2.GaussianBlur(cv2.subtract(closed, image.green).astype(np.float32), (0, 0), 1.0) > 2.6 * image.unit
    )


def _gaussian_correlation(image: Prepared) -> Image:
    """The correlation coefficient with an inverted Gaussian, at three scales."""
    green = image.green.astype(np.float32) - np.float32(image.green.mean())
    found = np.zeros(green.shape, bool)
    for sigma, size in ((1.3, 11), (1.9, 15), (2.7, 19)):
        profile = cv2.getGaussianKernel(size, sigma)
        mean = cv2.blur(green, (size, size))
        depth = mean - cv2.GaussianBlur(green, (size, size), sigma)
        variance = cv2.sqrBoxFilter(green, cv2.CV_32F, (size, size)) - mean * mean
        full_match = float(size**2 * np.outer(profile, profile).std())
        found |= (depth > 1.7 * image.unit) & (depth * depth > (0.68 * full_match) ** 2 * variance)
    return _widened(found)


def _cross_section(image: Prepared) -> Image:
    """A spot's profile rises on both sides, in every direction."""
    lowest_rim = []
    for radius in (4, 7):
        ring = cv2.circle(np.zeros((2 * radius + 1,) * 2, np.uint8), (radius, radius), radius, 1)
        lowest_rim.append(cv2.erode(image.green, ring))
    return _widened(cv2.subtract(cv2.max(*lowest_rim), image.green) > 2.3 * image.unit)


EXTRACTORS: dict[str, pairs.Extractor] = {
    "diameter_closing": _diameter_closing,
    "top_hat_matched": _top_hat_matched,
    "gaussian_correlation": _gaussian_correlation,
    "cross_section": _cross_section,
}


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    found = pairs.candidates(toolkit.pairs["microaneurysms"], EXTRACTORS, retina, findings)
    spots = pairs.spots(found, LEVELS[0] / 100)
    findings.features |= {
        f"microaneurysms_at_{level}": sum(spot.confidence >= level / 100 for spot in spots) for level in LEVELS
    }
    findings.spots[LesionKind.MICROANEURYSM] = [spot for spot in spots if spot.confidence >= 0.7]
