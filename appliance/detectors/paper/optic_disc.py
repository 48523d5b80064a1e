"""The optic disc, by a vote of five detectors."""

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina, resize

_SIDE = 128
_RADIUS = 9  # of a typical disc, at this size


def _blur(image: Floats, sigma: float, sigma_y: float = 0) -> Floats:
    return cv2.GaussianBlur(image, (0, 0), sigma, sigmaY=sigma_y)


def _likelihoods(grey: Floats, vessels: Image) -> list[Floats]:
    upright = resize(255 * cv2.morphologyEx(vessels, cv2.MORPH_OPEN, np.ones((11, 2), np.uint8)), _SIDE).astype(
        np.float32
    )
    smooth = _blur(grey, 4) - _blur(grey, 12)
    template = cv2.circle(np.zeros((4 * _RADIUS + 1,) * 2, np.float32), (2 * _RADIUS,) * 2, _RADIUS, 1.0, cv2.FILLED)
    return [
        smooth,  # the brightest blob
        _blur(np.abs(grey - _blur(grey, 2)), 5),  # the busiest texture
        cv2.matchTemplate(np.pad(grey, 2 * _RADIUS, mode="edge"), template, cv2.TM_CCOEFF_NORMED),  # a round outline
        _blur(upright, 4, 10),  # vessels leave the disc upwards and downwards
        _blur(upright, 5, 8) * np.maximum(smooth, 0),  # and they cross a bright ground there
    ]


def _diameter(grey: Floats, centre: Floats) -> float:
    """Where brightness falls most steeply, going outwards."""
    rings = cv2.warpPolar(grey, (32, 48), centre.tolist(), 16, cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS)
    fall = -np.gradient(np.median(rings, axis=0))
    return float(12 + fall[12:26].argmax()) / _SIDE


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    assert findings.vessels is not None
    inside = retina.mask(_SIDE) > 0
    grey = np.where(inside[..., None], retina.rgb(_SIDE), retina.background)[..., :2].mean(axis=2, dtype=np.float32)
    maps: Floats = np.maximum(_likelihoods(grey, findings.vessels), 0) * inside
    maps /= maps.max(axis=(1, 2), keepdims=True) + 1e-6
    ballots = np.array([cv2.minMaxLoc(likelihood)[3] for likelihood in maps])
    agree = np.linalg.norm(ballots[:, None] - ballots, axis=2) <= 1.5 * _RADIUS
    total = maps.sum(axis=0)
    winner = (0.25 * agree.sum(axis=1) + total[ballots[:, 1], ballots[:, 0]]).argmax()
    near = cv2.circle(np.zeros_like(inside, np.uint8), ballots[winner].tolist(), _RADIUS, 1, cv2.FILLED)
    centre = np.array(cv2.minMaxLoc(total + maps[2], near)[3], float)
    findings.disc = tuple(((centre + 0.5) / _SIDE).tolist())
    findings.disc_diameter = findings.features["disc_diameter"] = _diameter(grey, centre)
