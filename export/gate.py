"""Whether a new bundle may replace the old, from what the appliance's own triage makes of graded cases with each."""

from typing import NamedTuple

import numpy as np

from appliance.common.arrays import Floats
from appliance.protocol.vocabulary import OUTCOME_OF, Outcome
from appliance.screening.triage import Triage
from export import metrics
from export.metrics import Estimate
from export.sheets import Labelled

FEWEST_CASES = 15  # of each kind, referable and not, to measure on
_TOLERATED_MISSES = 0.03  # a bundle that misses no more than this is not held to an old one that missed fewer still
_WORSE_BY = 0.05
_MISSED, _FALSE_REFERRALS, _REVIEW = "Referable called routine", "Not referable called refer", "Share review"


class Change(NamedTuple):
    old: Estimate
    new: Estimate
    difference: Estimate


def compare(cases: list[Labelled], before: list[Triage], after: list[Triage]) -> dict[str, Change]:
    """Each case is weighted by its chance of being sent, so disputed and audited ones together stand for all."""
    if not cases:
        return {}
    truth, patients = np.array([case.referable for case in cases]), np.array([case.patient for case in cases])
    weights = np.array([1 / case.chance for case in cases])

    def change(old: metrics.Statistic, new: metrics.Statistic) -> Estimate:
        return metrics.estimate(lambda drawn: new(drawn) - old(drawn), patients, weights)

    old_auc, new_auc = (metrics.auc(truth, _scores(side)) for side in (before, after))
    rows = {
        "Referable AUC": Change(
            metrics.estimate(old_auc, patients, weights),
            metrics.estimate(new_auc, patients, weights),
            change(old_auc, new_auc),
        )
    }
    for name, outcome, among in (
        (_MISSED, Outcome.ROUTINE, truth),
        (_FALSE_REFERRALS, Outcome.REFER, ~truth),
        (_REVIEW, Outcome.REVIEW, np.ones_like(truth)),
    ):
        old, new = (np.array([OUTCOME_OF[own.reason] == outcome for own in side]) for side in (before, after))
        rows[name] = Change(
            metrics.estimate_share(old, among, patients, weights),
            metrics.estimate_share(new, among, patients, weights),
            change(metrics.share(old, among), metrics.share(new, among)),
        )
    return rows


def _scores(results: list[Triage]) -> Floats:
    return np.array([result.scores.referable if result.scores else 0.5 for result in results])


def reason_to_withhold(rows: dict[str, Change], cases: list[Labelled], review_budget: float) -> str | None:
    referable = sum(case.referable for case in cases)
    if min(referable, len(cases) - referable) < FEWEST_CASES:
        return (
            f"too little evidence: {referable} referable and {len(cases) - referable} other cases to measure on, "
            f"where {FEWEST_CASES} of each are needed"
        )
    missed, review = rows[_MISSED], rows[_REVIEW]
    rules = (
        (
            missed.new.value > max(missed.old.value, _TOLERATED_MISSES),
            "it misses more referable disease than the old bundle",
        ),
        # Referring or disputing everything would miss nothing.
        (
            rows[_FALSE_REFERRALS].difference.low > _WORSE_BY,
            "it makes clearly more false referrals than the old bundle",
        ),
        (
            review.difference.low > 0 and review.new.low > 2 * review_budget,
            "it asks doctors for more than twice the budget",
        ),
    )
    return next((reason for holds, reason in rules if holds), None)
