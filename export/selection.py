"""Antal and Hajdu's ensemble selection: three energy functions and four searches (section 3.2)."""

from collections.abc import Callable

import numpy as np

from appliance.common.arrays import Bools, Floats
from appliance.protocol.manifest import Rule
from appliance.screening.fusion import fuse, logit

Energy = Callable[[list[int]], float]  # of a subset of the classifiers
ENERGIES = ("sensitivity", "accuracy", "f_score")
SEARCHES = ("forward", "backward", "all", "single_best")


def rates(truth: Bools, called: Bools, weights: Floats | None = None) -> dict[str, float]:
    """Equations 8 to 11."""
    tn, fp, fn, tp = np.bincount(2 * truth.astype(int) + called, weights, minlength=4).tolist()
    ratios = {
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "accuracy": (tp + tn, tp + tn + fp + fn),
        "f_score": (2 * tp, 2 * tp + fn + fp),
    }
    return {name: part / whole if whole else float("nan") for name, (part, whole) in ratios.items()}


def voting_weights(probabilities: Floats, truth: Bools) -> Floats:
    """The log odds of each classifier's accuracy, which is optimal for independent voters."""
    return np.maximum(logit(((probabilities >= 0.5) == truth[:, None]).mean(axis=0)), 1e-3)


def ensemble_energy(
    name: str, rule: Rule, probabilities: Floats, truth: Bools, weights: Floats | None = None
) -> Energy:
    votes = voting_weights(probabilities, truth)
    return lambda subset: rates(truth, fuse(rule, probabilities[:, subset], votes[subset]) >= 0.5, weights)[name]


def search(method: str, count: int, energy: Energy) -> list[int]:
    """Algorithms 1 and 2: one pass over the classifiers, keeping each change that raises the energy."""
    everyone = list(range(count))
    chosen = everyone if method in ("backward", "all") else [max(everyone, key=lambda index: energy([index]))]
    if method in ("all", "single_best"):
        return chosen
    best = energy(chosen)
    for index in everyone:
        changed = sorted({*chosen, index}) if method == "forward" else [other for other in chosen if other != index]
        if changed and (value := energy(changed)) > best:
            chosen, best = changed, value
    return chosen
