"""Ensembles of (preprocessing, candidate extractor) pairs. A candidate's confidence is the share that find it."""

import math
from collections.abc import Callable, Iterable, Mapping

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image
from appliance.detectors.findings import Findings, Spot
from appliance.detectors.paper.preprocessing import Prepared, prepare
from appliance.detectors.retina import SIDE, Retina

Extractor = Callable[[Prepared], Image]  # 1 on candidates, else 0


def candidates(
    pairs: Iterable[tuple[str, str]], extractors: Mapping[str, Extractor], retina: Retina, findings: Findings
) -> list[Image]:
    """Each pair's candidates, with the disc and the rim left out."""
    assert findings.vessels is not None and findings.disc is not None
    searched = cv2.erode(retina.mask(), np.ones((15, 15), np.uint8))
    centre = (round(findings.disc[0] * SIDE), round(findings.disc[1] * SIDE))
    cv2.circle(searched, centre, round((0.5 * findings.disc_diameter + 0.035) * SIDE), 0, cv2.FILLED)
    prepared: dict[str, Prepared] = {}
    found = []
    for preprocessing, extractor in pairs:
        if preprocessing not in prepared:
            prepared[preprocessing] = prepare(preprocessing, retina, findings.vessels)
        found.append(extractors[extractor](prepared[preprocessing]) & searched)
    return found


def spots(found: list[Image], least: float) -> list[Spot]:
    """Blobs on which at least the share `least` of the pairs agree."""
    votes: Image = np.add.reduce(found, dtype=np.uint8)
    agreed = votes >= least * len(found)
    count, labels, stats, centres = cv2.connectedComponentsWithStats(agreed.view(np.uint8))
    most: Floats = np.zeros(count)
    np.maximum.at(most, labels[agreed].astype(int), votes[agreed])
    blobs = zip(((centres + 0.5) / SIDE).tolist(), stats[:, cv2.CC_STAT_AREA].tolist(), most.tolist(), strict=True)
    return [Spot(x, y, math.sqrt(area / math.pi) / SIDE, top / len(found)) for (x, y), area, top in blobs if top]
