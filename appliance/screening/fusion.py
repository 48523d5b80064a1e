"""Antal and Hajdu's six fusion rules (equations 2 to 7), for two classes."""

from typing import get_args

import numpy as np

from appliance.common.arrays import Floats
from appliance.protocol.manifest import Rule

RULES: tuple[Rule, ...] = get_args(Rule)
_TINY = 1e-6  # keeps one certain member from silencing the rest, and logits finite


def logit(probability: Floats | float) -> Floats:
    clipped = np.clip(probability, _TINY, 1 - _TINY)
    logits: Floats = np.log(clipped / (1 - clipped))
    return logits


def sigmoid(logits: Floats | float) -> Floats:
    probability: Floats = 0.5 + 0.5 * np.tanh(np.divide(logits, 2))
    return probability


def fuse(rule: Rule, probabilities: Floats, weights: Floats) -> Floats:
    """The disease class's share of the fused support. The paper's decision is `share >= 0.5`.

    The last axis of `probabilities` runs over the members. A tie goes to disease.
    """
    fused: Floats
    if rule == "majority":
        fused = (probabilities >= 0.5).mean(axis=-1)
    elif rule == "weighted_majority":
        fused = np.average(probabilities >= 0.5, axis=-1, weights=weights)
    elif rule == "average":
        fused = probabilities.mean(axis=-1)
    elif rule == "product":
        fused = sigmoid(logit(probabilities).sum(axis=-1))
    else:
        clipped = np.clip(probabilities, _TINY, 1 - _TINY)
        extreme = np.min if rule == "min" else np.max
        disease, health = extreme(clipped, axis=-1), extreme(1 - clipped, axis=-1)
        fused = disease / (disease + health)
    return fused
