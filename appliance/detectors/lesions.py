"""The lesion network's four maps, read into spots and features."""

import math

import cv2
import numpy as np

from appliance.arrays import Floats
from appliance.detectors.findings import Findings, Spot, Toolkit
from appliance.detectors.retina import SIDE, Retina
from appliance.vocabulary import LesionKind

KINDS = tuple(LesionKind)  # the order of the maps
_FAINTEST = -4.0  # logit; weaker peaks are not looked at
_SURE = 1.0  # logit; a spot this strong is counted and drawn
_MOST_SPOTS = 2000


def lesion_logits(retina: Retina, toolkit: Toolkit) -> Floats:
    logits: Floats = toolkit.models["lesions"](retina.flattened(SIDE)[None])[0]
    return logits


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    maps = lesion_logits(retina, toolkit)
    if not np.isfinite(maps.sum()):
        raise FloatingPointError("the lesion network gave a non-finite map")
    for kind, logits in zip(KINDS, maps, strict=True):
        peaks = _peaks(logits, retina)
        strengths = np.pad(peaks[:, 0], (0, 12), constant_values=_FAINTEST)
        sure = peaks[peaks[:, 0] >= _SURE]
        # Counts follow a camera's sharpness; the strength of the few best lesions travels better.
        findings.features |= {f"{kind}_best_{count}": float(strengths[:count].mean()) for count in (1, 4, 12)}
        findings.features |= {
            f"{kind}_log_count": math.log1p(len(sure)),
            f"{kind}_log_area": math.log1p(sure[:, 3].sum()),
        }
        findings.spots += [
            Spot(kind, x, y, math.sqrt(area / math.pi) / SIDE, 1 / (1 + math.exp(-strength)))
            for strength, x, y, area in sure.tolist()
        ]


def _peaks(logits: Floats, retina: Retina) -> Floats:
    """A row for each blob, strongest first: its peak's logit, x and y, and its area in pixels."""
    faint = cv2.bitwise_and((logits > _FAINTEST).view(np.uint8), retina.mask())
    rows = []
    contours = cv2.findContours(faint, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    for contour in sorted(contours, key=len, reverse=True)[:_MOST_SPOTS]:
        left, top, width, height = cv2.boundingRect(contour)
        window = logits[top : top + height, left : left + width]
        own = cv2.drawContours(np.zeros(window.shape, np.uint8), [contour], 0, 1, cv2.FILLED, offset=(-left, -top))
        _, strength, _, (x, y) = cv2.minMaxLoc(window, own)
        rows.append((strength, (left + x + 0.5) / SIDE, (top + y + 0.5) / SIDE, np.count_nonzero(own[window > 0])))
    return np.array(sorted(rows, reverse=True)).reshape(-1, 4)
