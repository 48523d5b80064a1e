"""The macula: the largest component that is darker than its surroundings, beside the disc."""

import math

import cv2
import numpy as np

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import Eye

_SIDE = 128
_FROM_DISC = 0.36  # of the field's diameter, on a 45 to 50 degree camera


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    assert findings.disc is not None
    inside = retina.mask(_SIDE) > 0
    grey = np.where(inside[..., None], retina.rgb(_SIDE), retina.background)[..., :2].mean(axis=2, dtype=np.float32)
    # Opening takes exudates away, which would hide the dark macula under them.
    grey = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    darkness = 1 - cv2.GaussianBlur(grey, (0, 0), 2.5) / (cv2.GaussianBlur(grey, (0, 0), 10) + 1)
    y, x = (np.indices(grey.shape) + 0.5) / _SIDE
    beside_disc = np.exp(
        -(((np.abs(x - findings.disc[0]) - _FROM_DISC) / 0.12) ** 2) - ((y - findings.disc[1] - 0.03) / 0.14) ** 2
    )
    score = (darkness + 0.02) * beside_disc * (np.hypot(x - 0.5, y - 0.5) < 0.42) * inside
    count, _, stats, centres = cv2.connectedComponentsWithStats((score > max(1e-3, 0.7 * score.max())).view(np.uint8))
    findings.features["macula_disc_distance"] = 0.0
    if count > 1:
        findings.fovea = tuple(((centres[1 + stats[1:, cv2.CC_STAT_AREA].argmax()] + 0.5) / _SIDE).tolist())
        findings.features["macula_disc_distance"] = math.dist(findings.disc, findings.fovea)
        if abs(findings.disc[0] - 0.5) > 0.15:  # beside a central disc, a shadow passes for the macula too easily
            findings.eye = Eye.LEFT if findings.disc[0] < findings.fovea[0] else Eye.RIGHT
