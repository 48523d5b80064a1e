"""Hard exudates near the fovea, the sign of macular oedema that a colour photograph can show."""

import math

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import SIDE, Retina
from appliance.protocol.vocabulary import LesionKind


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    """The area of exudates within one disc diameter of the fovea, as IDRiD defines the risk."""
    fovea, area = findings.fovea, 0.0
    for spot in findings.spots[LesionKind.HARD_EXUDATE]:
        if fovea:
            gap = (math.dist(fovea, (spot.x, spot.y)) - spot.radius) / findings.disc_diameter
            nearness = min(1.0, max(0.0, 3 - 2 * gap))  # fades out by 1.5 diameters, as the fovea's place is inexact
            area += nearness * spot.confidence * math.pi * (spot.radius * SIDE) ** 2
    findings.features["log_exudates_near_fovea"] = math.log1p(area)
