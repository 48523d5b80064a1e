"""Quality from box counts of the vessel map: a readable photograph shows vessels everywhere."""

import math

import numpy as np

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import Reason

_BOXES = (4, 8, 16, 32, 64)
_BUSIEST_RETINA = 0.058  # contrast; ordinary pictures have harder edges than any retina


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    assert findings.vessels is not None
    side, counts = len(findings.vessels), []
    for box in _BOXES:
        cells = side // box
        filled = findings.vessels.reshape(cells, box, cells, box).max(axis=1).max(axis=2)
        by_quadrant = filled.reshape(2, cells // 2, 2, cells // 2).mean(axis=(1, 3))
        counts += [filled.mean(), by_quadrant.min(), by_quadrant.max()]
    features = findings.features
    findings.descriptors["quality"] = np.array([*counts, features["sharpness"], features["log_contrast"]])
    features["fundus"] = 1 / (1 + math.exp(300 * (retina.contrast - _BUSIEST_RETINA)))
    if features["brightness"] < 50:
        findings.fault = Reason.TOO_DARK
    elif features["readable_share"] < 0.75 and features["brightness"] < 220:
        findings.fault = Reason.PARTLY_COVERED
    else:
        findings.fault = Reason.BLURRED if features["sharpness"] < 0.7 else Reason.GLARE_OR_HAZE
