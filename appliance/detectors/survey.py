"""A small network's first look: is it a fundus, can it be read, which eye, and where are disc and fovea."""

import math

import numpy as np

from appliance.common.arrays import Floats
from appliance.detectors.findings import Findings, Point, Toolkit
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import Eye, Reason

SIDE = 256
CELLS = 32
FAULTS = (Reason.BLURRED, Reason.TOO_DARK, Reason.GLARE_OR_HAZE, Reason.PARTLY_COVERED)
# The network's output is these logits, then the disc's map, then the fovea's. A format 1 bundle has no "other".
ANSWERS = ("fundus", "poor", "left", *FAULTS, "other")
_FOUND = 0.2
_SURE_OF_EYE = 0.75
_DISC_DIAMETERS_TO_FOVEA = 2.5


def planes(retina: Retina) -> Floats:
    """The picture itself, which shows exposure and haze, with its fine structure raised."""
    picture = retina.rgb(SIDE).transpose(2, 0, 1).astype(np.float32) / 64 - 1.5
    both: Floats = picture * (retina.mask(SIDE) > 0) + 1.5 * retina.flattened(SIDE)
    return both


def locate(heat: Floats) -> tuple[Point, float]:
    """The peak of a map of probabilities, to a fraction of a cell, and its height."""
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    rows, columns = np.indices(heat.shape)
    near = heat**2 * (np.hypot(rows - row, columns - column) < 2.5) + 1e-12
    x, y = (float((np.average(axis, weights=near) + 0.5) / CELLS) for axis in (columns, rows))
    return (x, y), float(heat.max())


def _sigmoid(logits: Floats) -> Floats:
    chances: Floats = 0.5 + 0.5 * np.tanh(logits / 2)
    return chances


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    logits, maps = np.split(toolkit.models["survey"](planes(retina)[None])[0], [-2 * CELLS**2])
    answers = dict(zip(ANSWERS, _sigmoid(logits).tolist(), strict=False))
    if "other" in answers:
        findings.features["survey_other"] = float(logits[-1])
    findings.features |= {"fundus": answers["fundus"], "quality": 1 - answers["poor"]}
    findings.fault = max(FAULTS, key=answers.__getitem__)
    if max(answers["left"], 1 - answers["left"]) >= _SURE_OF_EYE:
        findings.eye = Eye.LEFT if answers["left"] > 0.5 else Eye.RIGHT
    landmarks = map(locate, _sigmoid(maps).reshape(2, CELLS, CELLS))
    findings.disc, findings.fovea = (point if height >= _FOUND else None for point, height in landmarks)
    if findings.disc and findings.fovea:
        findings.disc_diameter = max(0.08, math.dist(findings.disc, findings.fovea) / _DISC_DIAMETERS_TO_FOVEA)
