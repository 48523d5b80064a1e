"""Screening figures, with 95% intervals from resampling patients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from appliance.common.arrays import Bools, Floats, Ints
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome
from appliance.screening.ensemble import Opinion
from export.sheets import Labelled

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
    names, index = np.unique(patients, return_inverse=True)
    value = statistic(weights * np.ones(len(index)))
    if np.isnan(value):
        return Estimate(value, value, value)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    return Estimate(
        value, *np.nanpercentile([statistic(weights * draw[index]) for draw in draws], (2.5, 97.5)).tolist()
    )


def estimate_share(hit: Bools, among: Bools, patients: Ints) -> Estimate:
    """Resampling gives no width to 0 of n or n of n; there the exact binomial limit stands in."""
    result = estimate(share(hit, among), patients)
    if result.value in (0, 1):
        limit = 0.025 ** (1 / len(np.unique(patients[among])))
        return Estimate(1, limit, 1) if result.value else Estimate(0, 0, 1 - limit)
    return result


class Scored:
    """Verdicts beside their labels. A `rejected` photograph has no score, and counts as 0.5."""

    def __init__(self, cases: list[Labelled], verdicts: list[Verdict]) -> None:
        self.cases, self.verdicts = cases, verdicts
        self.patients = np.array([case.patient for case in cases])
        self.grades = np.array([case.grade for case in cases])
        self.truth = np.array([case.referable for case in cases])
        self.outcomes = np.array([verdict.outcome for verdict in verdicts])
        self.referable = np.array([verdict.scores.referable if verdict.scores else 0.5 for verdict in verdicts])
        self.any_dr = np.array([verdict.scores.any_dr if verdict.scores else 0.5 for verdict in verdicts])
        self.called = np.array([not verdict.committee or verdict.committee.ensemble for verdict in verdicts])

    def figures(self) -> dict[str, Estimate]:
        everyone = np.ones_like(self.truth)
        shares = {
            "Sensitivity, forced decision": (self.called, self.truth),
            "Specificity, forced decision": (~self.called, ~self.truth),
            "Referable called routine": (self.outcomes == Outcome.ROUTINE, self.truth),
            "Healthy called refer": (self.outcomes == Outcome.REFER, self.grades == 0),
            "Not referable called refer": (self.outcomes == Outcome.REFER, ~self.truth),
            **{
                f"Share {outcome}": (self.outcomes == outcome, everyone)
                for outcome in (Outcome.REVIEW, Outcome.RETAKE, Outcome.REJECTED)
            },
        }
        return {
            "Referable AUC": estimate(auc(self.truth, self.referable), self.patients),
            "Any-DR AUC": estimate(auc(self.grades > 0, self.any_dr), self.patients),
            **{name: estimate_share(hit, among, self.patients) for name, (hit, among) in shares.items()},
        }


def errors_left(wrong: Floats | Bools, doubt: Floats, shares: Floats, weights: Floats | None = None) -> Floats:
    """Errors, as a share of all cases, after a doctor has corrected the most doubtful `shares` of them."""
    order = np.argsort(-doubt, kind="stable")
    ordered = (np.ones(len(doubt)) if weights is None else weights)[order]
    reviewed, mended = (
        np.concatenate([[0], np.cumsum(values)]) / ordered.sum() for values in (ordered, ordered * wrong[order])
    )
    left: Floats = mended[-1] - np.interp(shares, reviewed, mended)
    return left
