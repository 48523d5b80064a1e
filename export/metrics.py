"""Screening figures, with 95% intervals that allow for several photographs of one patient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import beta

from appliance.common.arrays import Bools, Floats, Ints
from appliance.screening.ensemble import Opinion

Statistic = Callable[[Floats], float]  # of the cases' weights
_RESAMPLES = 1000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return "no cases" if np.isnan(self.value) else f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def share(hit: Bools | Floats, among: Bools) -> Statistic:
    return lambda weights: float(weights @ (hit * among) / total) if (total := weights @ among) else np.nan


def auc(truth: Bools, scores: Floats) -> Statistic:
    ranks = np.unique(scores, return_inverse=True)[1]

    def statistic(weights: Floats) -> float:
        ill, well = np.bincount(ranks, weights * truth), np.bincount(ranks, weights * ~truth)
        pairs = ill.sum() * well.sum()
        return float(ill @ (np.cumsum(well) - well / 2) / pairs) if pairs else np.nan

    return statistic


def opinion_statistics(opinion: Opinion, truth: Bools) -> dict[str, Statistic]:
    automatic = ~opinion.disputed & ~opinion.unfamiliar
    return {
        "Referable AUC": auc(truth, opinion.referable),
        "Referable called routine": share(automatic & ~opinion.positive, truth),
        "Not referable called refer": share(automatic & opinion.positive, ~truth),
        "Share review": share(~automatic, np.ones_like(truth)),
    }


def estimate(statistic: Statistic, patients: Ints, weights: Floats | float = 1.0) -> Estimate:
    """By resampling patients. Where every resample agrees, the exact limit for no event in so many stands in."""
    names, index = np.unique(patients, return_inverse=True)
    value = statistic(weights * np.ones(len(index)))
    if np.isnan(value):
        return Estimate(value, value, value)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    low, high = np.nanpercentile([statistic(weights * draw[index]) for draw in draws], (2.5, 97.5)).tolist()
    unseen = exact_interval(0, len(names))[1] if np.isclose(low, high) else 0
    return Estimate(value, low - unseen, min(high + unseen, 1))


def exact_interval(share: float, count: float) -> tuple[float, float]:
    """Clopper and Pearson's."""
    hits = share * count
    return (
        float(beta.ppf(0.025, hits, count - hits + 1)) if share > 0 else 0.0,
        float(beta.ppf(0.975, hits + 1, count - hits)) if share < 1 else 1.0,
    )


def estimate_share(hit: Bools, among: Bools, patients: Ints, weights: Floats | float = 1.0) -> Estimate:
    """An exact interval, on as many independent cases as these are worth (Korn and Graubard's method)."""
    if not among.any():
        return Estimate(np.nan, np.nan, np.nan)
    own, index = (weights * np.ones(len(hit)))[among], np.unique(patients[among], return_inverse=True)[1]
    sizes, hits = np.bincount(index, own), np.bincount(index, own * hit[among])
    value = float(hits.sum() / sizes.sum())
    variance = ((hits - value * sizes) ** 2).sum() / sizes.sum() ** 2
    worth = value * (1 - value) / variance if variance > 1e-12 else sizes.sum() ** 2 / (sizes**2).sum()
    return Estimate(value, *exact_interval(value, min(worth, own.sum() ** 2 / (own**2).sum())))


def errors_left(wrong: Floats | Bools, doubt: Floats, shares: Floats, weights: Floats | None = None) -> Floats:
    """Errors, as a share of all cases, after a doctor has corrected the most doubtful `shares` of them."""
    order = np.argsort(-doubt, kind="stable")
    ordered = (np.ones(len(doubt)) if weights is None else weights)[order]
    reviewed, mended = (
        np.concatenate([[0], np.cumsum(values)]) / ordered.sum() for values in (ordered, ordered * wrong[order])
    )
    left: Floats = mended[-1] - np.interp(shares, reviewed, mended)
    return left
