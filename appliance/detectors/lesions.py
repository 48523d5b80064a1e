"""The lesion network's four maps, read into spots and features."""

import math
from itertools import pairwise

import cv2
import numpy as np

from appliance.common.arrays import Bools, Floats
from appliance.detectors.findings import Findings, Spot, Toolkit
from appliance.detectors.retina import SIDE, Retina
from appliance.protocol.vocabulary import LesionKind

KINDS = tuple(LesionKind)  # the order of the maps
_FAINTEST = -4.0  # logit; weaker peaks are not looked at
_SURE = 1.0  # logit; a spot this strong is counted and drawn
_NOTHING = -12.0
_STRIDE = 16  # of the network's coarsest layer
_OVERLAP = 32


def lesion_logits(retina: Retina, toolkit: Toolkit) -> Floats:
    """(kind, 2, 2, row, column): each cell holds the logits of its four quarters. The network sets its size."""
    planes = retina.lesion_planes(SIDE)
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


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    maps = lesion_logits(retina, toolkit)
    cells = maps.shape[-1]
    inside = retina.mask(cells) > 0
    for kind, logits in zip(KINDS, maps, strict=True):
        peaks = _peaks(logits.reshape(4, cells, cells), inside)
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


def _peaks(logits: Floats, inside: Bools) -> Floats:
    """A row for each blob, strongest first: its peak's logit, its centre's x and y, and its area in pixels."""
    strongest, side = logits.max(axis=0), len(inside)
    if not np.isfinite(strongest.sum()):
        raise FloatingPointError("the lesion network gave a non-finite map")
    faint = (strongest > _FAINTEST) & inside
    count, labels = cv2.connectedComponents(faint.view(np.uint8))
    cells = np.flatnonzero(faint)
    blob, (rows, columns) = labels.ravel()[cells].astype(int) - 1, np.divmod(cells, side)
    peak = np.full(count - 1, _FAINTEST)
    np.maximum.at(peak, blob, strongest.ravel()[cells].astype(float))
    pixels = (logits.reshape(4, -1)[:, cells] > 0).sum(axis=0) * (SIDE / 2 / side) ** 2 + 1e-6
    area = np.bincount(blob, pixels)
    x, y = (np.bincount(blob, pixels * (place + 0.5) / side) / area for place in (columns, rows))
    return np.column_stack([peak, x, y, area])[np.argsort(-peak)]
