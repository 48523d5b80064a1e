"""Pre-screening for severe disease, from the inhomogeneity of each tile of a disjoint grid."""

import cv2
import numpy as np

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina

_TILES = 16
_TOLERANCES = (-0.9, -0.45, 0.45, 0.9)  # of the flattened green channel; darker, then brighter
_RANKS = (50, 75, 90, 96, 99)


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    assert findings.vessels is not None
    side = len(findings.vessels)
    green = cv2.GaussianBlur(retina.flattened(side)[1], (0, 0), 0.8)
    green[cv2.dilate(findings.vessels, np.ones((5, 5), np.uint8)) > 0] = 0
    tiles = green.reshape(_TILES, side // _TILES, _TILES, -1).swapaxes(1, 2).reshape(_TILES**2, -1)
    deviations = tiles - np.median(tiles[:, ::5], axis=1, keepdims=True)
    inhomogeneity = [(deviations / tolerance > 1).mean(axis=1) for tolerance in _TOLERANCES]
    # Ranks, not places: a lesion means the same in any tile, and in either eye.
    findings.descriptors["prescreening"] = np.sqrt(np.percentile(inhomogeneity, _RANKS, axis=1)).ravel()
