"""Vessel segmentation: a hidden Markov random field that favours continuity along the vessel."""

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina

SIDE = 512
_SCALES = (1.2, 2.0, 3.0)
_COUPLING = 3.0
_PRIOR = -0.7  # log odds of vessel, for a pixel whose neighbours are undecided
_ROUNDS = 4
_NOISE_FLOOR = 0.02  # of the response: a blank picture must not be split into two classes
# Each pixel's neighbours along a tangent of 0, 45, 90 and 135 degrees.
_ALONG = [
    (kernel / 4).astype(np.float32)
    for line in [np.array([1, 1, 0, 1, 1])]
    for kernel in (line[None], np.diag(line), line[:, None], np.diag(line)[::-1])
]


def _ridges(green: Floats) -> tuple[Floats, Floats]:
    """The strongest dark ridge across scales, from the Hessian, and its tangent's angle."""
    best, best_cos, best_sin = (np.zeros_like(green) for _ in range(3))
    for sigma in _SCALES:
        smooth = cv2.GaussianBlur(green, (0, 0), sigma) * np.float32(sigma**1.5 / 4)
        xx, yy, xy = (cv2.Sobel(smooth, cv2.CV_32F, *order) for order in ((2, 0), (0, 2), (1, 1)))
        spread, mean = cv2.magnitude((xx - yy) / 2, xy), (xx + yy) / 2
        ridge = mean + spread - np.abs(mean - spread)  # a blob bends both ways, and is no ridge
        stronger = ridge > best
        best, best_cos, best_sin = (
            np.maximum(ridge, best),
            np.where(stronger, yy - xx, best_cos),
            np.where(stronger, -2 * xy, best_sin),
        )
    return best, cv2.phase(best_cos, best_sin) / 2


def segment(retina: Retina) -> Image:
    """Expectation-maximisation: two Gaussians over the response, with mean-field updates of the labels."""
    inside = cv2.erode(retina.mask(SIDE), np.ones((5, 5), np.uint8)) > 0
    if not inside.any():
        return inside.view(np.uint8)
    ridge, tangent = _ridges(retina.flattened(SIDE)[1])
    response = np.sqrt(ridge) * inside
    direction = np.rint(tangent / (np.pi / 4)).astype(np.uint8) % 4
    selectors = [direction == index for index in range(4)]
    vessel = (response > np.percentile(response[inside][::7], 90)).astype(np.float32)
    for _ in range(_ROUNDS):
        values, weights = response[inside][::7], vessel[inside][::7] + 1e-6
        low, high = np.average(values, weights=1.001 - weights), np.average(values, weights=weights)
        high = max(high, low + np.sqrt(_NOISE_FLOOR))
        variance = np.mean((values - np.where(weights > 0.5, high, low)) ** 2) + 1e-5
        evidence = (response - np.float32((low + high) / 2)) * np.float32((high - low) / variance)
        neighbours = sum(
            cv2.filter2D(vessel, -1, kernel) * chosen for kernel, chosen in zip(_ALONG, selectors, strict=True)
        )
        vessel = 0.5 + 0.5 * np.tanh((evidence + _PRIOR + _COUPLING * (2 * neighbours - 1)) / 2)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((vessel > 0.5).view(np.uint8))
    long_enough = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) >= 16
    long_enough[0] = False
    segmented: Image = long_enough.view(np.uint8)[labels]
    return segmented


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    findings.vessels = segment(retina)
