"""The lesion network's four maps, read into spots and features."""

import math
from itertools import pairwise

import cv2
import numpy as np

from appliance.common.arrays import Floats
from appliance.detectors.close_look import close_ups, suspected_places
from appliance.detectors.findings import Findings, Spot, Toolkit
from appliance.detectors.retina import SIDE, Retina
from appliance.protocol.vocabulary import LesionKind

KINDS = tuple(LesionKind)  # the order of the maps
_FAINTEST = -4.0  # logit; weaker peaks are not looked at
_SURE = 1.0  # logit; a spot this strong is counted and drawn
_NOTHING = -12.0
_STRIDE = 16  # of the network's coarsest layer
_OVERLAP = 32


def lesion_logits(retina: Retina, planes: Floats, toolkit: Toolkit) -> Floats:
    """(kind, 2, 2, row, column): each cell holds the logits of its four quarters. The network sets its size."""
    # Two overlapping halves need half the memory, and the rows that the camera cut off cost nothing.
    _, top, _, height = cv2.boundingRect(retina.mask())
    edges = (
        top // _STRIDE * _STRIDE,
        (top + height // 2) // _STRIDE * _STRIDE,
        -(-(top + height) // _STRIDE) * _STRIDE,
    )
    halves = []
    for start, stop in pairwise(edges):
        first, last = max(edges[0], start - _OVERLAP), min(edges[2], stop + _OVERLAP)
        if start < stop:
            half = toolkit.models["lesions"](planes[None, :, first:last])[0]
            cell = SIDE // half.shape[2]
            halves.append(half[:, (start - first) // cell : (stop - first) // cell])
    cells = halves[0].shape[2] if halves else SIDE // _STRIDE
    above, below = (
        np.full((4 * len(KINDS), rows * cells // SIDE, cells), _NOTHING, np.float32)
        for rows in (edges[0], SIDE - edges[2])
    )
    return np.concatenate([above, *halves, below], axis=1).reshape(len(KINDS), 2, 2, cells, cells)


def strongest_inside(maps: Floats, retina: Retina) -> Floats:
    """(kind, row, column): each cell's best logit, where the retina shows."""
    if not np.isfinite(maps.sum()):
        raise FloatingPointError("the lesion network gave a non-finite map")
    return np.where(retina.mask(maps.shape[-1]) > 0, maps.max(axis=(1, 2)), np.float32(_NOTHING))


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    planes = retina.lesion_planes(SIDE)
    maps = lesion_logits(retina, planes, toolkit)
    strongest = strongest_inside(maps, retina)
    findings.close_ups = close_ups(planes, suspected_places(strongest))
    for kind, logits, best in zip(KINDS, maps, strongest, strict=True):
        peaks = _peaks(logits, best)
        strengths = np.pad(peaks[:, 0], (0, 12), constant_values=_FAINTEST)
        sure = peaks[peaks[:, 0] >= _SURE]
        # Counts follow a camera's sharpness; the strength of the few best lesions travels better.
        findings.features |= {f"{kind}_best_{count}": float(strengths[:count].mean()) for count in (1, 4, 12)}
        findings.features |= {
            f"{kind}_log_count": math.log1p(len(sure)),
            f"{kind}_log_area": math.log1p(sure[:, 3].sum()),
        }
        findings.spots[kind] = [
            Spot(x, y, math.sqrt(area / math.pi) / SIDE, 1 / (1 + math.exp(-strength)))
            for strength, x, y, area in sure.tolist()
        ]


def _peaks(logits: Floats, strongest: Floats) -> Floats:
    """A row for each blob, strongest first: its peak's logit, its centre's x and y, and its area in pixels."""
    faint, side = strongest > _FAINTEST, len(strongest)
    count, labels = cv2.connectedComponents(faint.view(np.uint8))
    cells = np.flatnonzero(faint)
    blob, (rows, columns) = labels.ravel()[cells].astype(int) - 1, np.divmod(cells, side)
    peak = np.full(count - 1, _FAINTEST)
    np.maximum.at(peak, blob, strongest.ravel()[cells].astype(float))
    pixels = (logits.reshape(4, -1)[:, cells] > 0).sum(axis=0) * (SIDE / 2 / side) ** 2 + 1e-6
    area = np.bincount(blob, pixels)
    x, y = (np.bincount(blob, pixels * (place + 0.5) / side) / area for place in (columns, rows))
    peaks: Floats = np.column_stack([peak, x, y, area])
    return peaks[np.argsort(-peak)]
