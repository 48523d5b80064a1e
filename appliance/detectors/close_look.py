"""A second look, by a network of its own, at the few places that the lesion network suspects most.

The lesion network marks as much on a healthy eye as on one with two small haemorrhages. This tells them apart.
"""

import cv2
import numpy as np

from appliance.common.arrays import Floats, Ints
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import SIDE, Retina

CROP = 48
RED, BRIGHT = 12, 4  # places of each colour
FEATURES = ("close_any_best_4", "close_referable_best_4")  # in the order of the network's logits
_BEST = 4  # crops are averaged, since one speck of dust can have the very colour of blood
_APART = 16  # pixels


def suspected_places(strongest: Floats) -> Ints:
    """Rows and columns, from the lesion network's best logit for each kind and cell."""
    cell, places = SIDE // strongest.shape[-1], []
    reach = _APART // cell
    for strength, count in ((strongest[:2].max(axis=0), RED), (strongest[2:].max(axis=0), BRIGHT)):
        for _ in range(count):
            column, row = cv2.minMaxLoc(strength)[3]
            places.append((row, column))
            strength[max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1] = -99
    return np.asarray(np.array(places) * cell + cell // 2)


def close_ups(planes: Floats, places: Ints) -> Floats:
    corners = np.clip(places - CROP // 2, 0, SIDE - CROP)
    return np.stack([planes[:, row : row + CROP, column : column + CROP] for row, column in corners])


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    best = np.sort(toolkit.models["close_look"](findings.close_ups), axis=0)[-_BEST:].mean(axis=0)
    findings.features |= zip(FEATURES, best.tolist(), strict=True)
