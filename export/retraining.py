"""Refits a bundle's decision with doctors' grades, and says whether the result may be released."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from appliance.common.arrays import Bools, Floats
from appliance.protocol.vocabulary import WhySent
from appliance.screening.bundle import Bundle
from appliance.screening.ensemble import Opinion, ask_members, opine
from export import fitting, metrics, training
from export.extraction import Workers
from export.metrics import Estimate
from export.sheets import Labelled

FEWEST_CASES = 20  # of each kind, referable and not, to measure on
_MEASURED_ONE_IN = 3
_SITE_SHARE = 0.5  # of the table's weight, once the new cases are plenty
_CASES_FOR_FULL_SHARE = 100
_WORSE_BY = 0.05


@dataclass(frozen=True)
class Comparison:
    trained_on: int
    measured_on: int
    rows: dict[str, tuple[Estimate, Estimate, Estimate]]  # old, new, and new less old
    withheld: str | None


def add_cases(table: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    """New cases keep their relative weights, and together come to weigh as much as the old table."""
    if cases.empty:
        return table
    part = _SITE_SHARE * min(1, len(cases) / _CASES_FOR_FULL_SHARE)
    weight = cases["weight"] / cases["weight"].sum() * table["weight"].sum() * part / (1 - part)
    joined = pd.concat(
        [table, cases.assign(weight=weight, group=cases["group"] + table["group"].max() + 1)[table.columns]],
        ignore_index=True,
    )
    return joined.assign(weight=joined["weight"] / joined["weight"].mean())


def _opinion(bundle: Bundle, table: pd.DataFrame) -> Opinion:
    features = fitting.columns(table)
    return opine(bundle.manifest.decision, ask_members(bundle.manifest.decision, bundle.models, features), features)


def _compare(old: Bundle, new: Bundle, measured: pd.DataFrame) -> dict[str, tuple[Estimate, Estimate, Estimate]]:
    if measured.empty:
        return {}
    truth, groups, weights = fitting.referable(measured), measured["group"].to_numpy(), measured["weight"].to_numpy()
    before, after = (metrics.opinion_statistics(_opinion(bundle, measured), truth) for bundle in (old, new))
    rows = {}
    for name in before:

        def change(weights: Floats, name: str = name) -> float:
            return after[name](weights) - before[name](weights)

        was, now, moved = (
            metrics.estimate(statistic, groups, weights) for statistic in (before[name], after[name], change)
        )
        rows[name] = (was, now, moved)
    return rows


def reason_to_withhold(
    rows: dict[str, tuple[Estimate, Estimate, Estimate]], truth: Bools, review_budget: float
) -> str | None:
    if min(truth.sum(), (~truth).sum()) < FEWEST_CASES:
        return (
            f"too little evidence: {truth.sum()} referable and {(~truth).sum()} other audit or shadow cases "
            f"to measure on, where {FEWEST_CASES} of each are needed"
        )
    if rows["Referable called routine"][2].value > 0:
        return "it misses more referable disease than the old bundle"
    # Referring or disputing everything would miss nothing.
    if rows["Not referable called refer"][2].low > _WORSE_BY:
        return "it makes clearly more false referrals than the old bundle"
    _, review, moved = rows["Share review"]
    return (
        "it asks doctors for more than twice the budget" if moved.low > 0 and review.low > 2 * review_budget else None
    )


def retrain(old: Bundle, cases: list[Labelled], out: Path, name: str, workers: Workers) -> Comparison:
    training.check_free(out)
    base, table = training.read_table(old), training.feature_table(cases, training.examine_with(old, cases, workers))
    # The table holds no identifier, so a case from an earlier round is known by its features.
    features = old.manifest.features
    distance, twin = KDTree(base[features]).query(table[features], p=np.inf, distance_upper_bound=1e-2)
    seen = np.isfinite(distance)
    # The same patients are set aside in every round.
    aside = np.array([zlib.crc32(case.patient.encode()) % _MEASURED_ONE_IN == 0 for case in cases])
    aside &= ~table["group"].isin(table["group"][seen]).to_numpy()
    measured = table[aside & np.array([case.why in (WhySent.AUDIT, WhySent.SHADOW) for case in cases])]
    learned = table[~aside]
    kept = base.drop(index=np.unique(twin[seen])) if seen.sum() < len(base) else base[:0]

    credits = [*old.manifest.training_data, f"{len(learned)} cases graded by doctors"]
    joined = add_cases(kept, learned) if len(kept) else learned
    training.write_bundle(
        out,
        name,
        training.Parts.of(old),
        joined,
        old.manifest.recipe,
        credits,
        old.manifest.serial,
        withheld="not yet measured",
    )
    new = Bundle(out)
    rows = _compare(old, new, measured)
    withheld = reason_to_withhold(rows, fitting.referable(measured), old.manifest.recipe.review_budget)
    results = {
        "against": old.manifest.version,
        "measured_on": len(measured),
        **{key: format(row[1], ".3f") for key, row in rows.items()},
    }
    training.write_manifest(out, new.manifest.model_copy(update={"withheld": withheld, "results": results}))
    return Comparison(len(learned), len(measured), rows, withheld)
