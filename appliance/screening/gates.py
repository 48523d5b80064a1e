"""Is it a colour fundus photograph, and can it be read?"""

import math

from appliance.detectors.findings import Findings
from appliance.protocol.vocabulary import Reason, View

_MIN_RESOLUTION = 350  # pixels across the retina; the training sets start near 450
_DARK = 22  # mean of the brightest channel
_MIN_READABLE_SHARE = 0.6
_MIN_LOG_CONTRAST = -4.95
_MIN_SHARPNESS = 0.52
_MAX_LOG_CONTRAST = -2.85  # with no disc in sight; the busiest real retinas reach -3.0
_MAX_CANCELLED = 0.35
_MIN_FUNDUS = 0.6
_SURELY_FUNDUS = 0.95
_MACULA_REACH = 0.33  # of the field's diameter, from its centre


def nearly_black(findings: Findings) -> bool:
    """In such a picture colour says nothing, and noise passes for lesions."""
    return findings.features["brightness"] < _DARK


def not_a_fundus(findings: Findings) -> Reason | None:
    features = findings.features
    if nearly_black(findings):
        return None  # `fault` asks for a retake
    washed_out = features["brightness"] > 235
    # A retina reflects red best, but not red alone.
    if (features["colourfulness"] < 0.03 and not washed_out) or not -2.5 < features["green_to_red"] < 0.4:
        return Reason.NOT_COLOUR
    if features["blue_to_red"] > 0.5 or features["fundus"] < _MIN_FUNDUS or _of_many_hues(features):
        return Reason.NOT_FUNDUS
    busier_than_a_retina = features["log_contrast"] > _MAX_LOG_CONTRAST and findings.disc is None
    return Reason.NOT_FUNDUS if busier_than_a_retina else None


def _of_many_hues(features: dict[str, float]) -> bool:
    """Its pixels are far more colourful than their mean, in which opposite hues cancel."""
    logs = (0, features["green_to_red"], features["blue_to_red"])
    return features["colourfulness"] - (1 - math.exp(min(logs) - max(logs))) > _MAX_CANCELLED


def fault(findings: Findings, min_quality: float) -> Reason | None:
    """Why the photograph cannot clear an eye. Plain limits stand behind the learned quality."""
    features = findings.features
    if nearly_black(findings):
        return Reason.TOO_DARK
    if features["resolution"] < _MIN_RESOLUTION:
        return Reason.RETINA_TOO_SMALL
    if features["quality"] < min_quality:
        return findings.fault
    if features["readable_share"] < _MIN_READABLE_SHARE:
        return Reason.GLARE_OR_HAZE if features["brightness"] > 220 else Reason.PARTLY_COVERED
    if features["sharpness"] < _MIN_SHARPNESS:
        return Reason.BLURRED
    return Reason.GLARE_OR_HAZE if features["log_contrast"] < _MIN_LOG_CONTRAST else None


def barely_a_fundus(findings: Findings) -> bool:
    return findings.features["fundus"] < _SURELY_FUNDUS


def view(findings: Findings) -> View:
    """What the photograph is aimed at. Unknown if its landmarks do not make an eye."""
    if findings.disc is None:
        return View.UNKNOWN
    disc_offset = math.dist(findings.disc, (0.5, 0.5))
    if findings.fovea is not None and 0.15 < math.dist(findings.disc, findings.fovea) < 0.7:
        fovea_offset = math.dist(findings.fovea, (0.5, 0.5))
        return View.MACULA if fovea_offset < _MACULA_REACH and disc_offset > 0.08 else View.DISC
    return View.DISC if disc_offset < 0.25 else View.UNKNOWN
