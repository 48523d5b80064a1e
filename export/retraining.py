"""Refits a bundle's decision with doctors' grades, and says whether the result may be released."""

import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from appliance.common.arrays import Bools
from appliance.protocol.vocabulary import WhySent
from appliance.screening.bundle import Bundle
from appliance.screening.triage import Triage, triage
from export import fitting, gate, training
from export.extraction import Workers
from export.sheets import Labelled

_FOLDS = 3
_SITE_SHARE = 0.5  # of the table's weight, once the new cases are plenty
_CASES_FOR_FULL_SHARE = 50  # of the rarer kind, referable or not
_UNKNOWN_CHANCE = (WhySent.FELLOW, WhySent.REQUESTED)  # these train, but cannot stand for the rest


@dataclass(frozen=True)
class Comparison:
    trained_on: int
    measured_on: int
    rows: dict[str, gate.Change]
    withheld: str | None


def add_cases(table: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    """New cases come to weigh as much as the old table, and at its prevalence.

    At the site's own prevalence, whatever marks its camera would pass for a sign of health or of disease.
    """
    ill = fitting.referable(cases)
    part = _SITE_SHARE * min(1, min(ill.sum(), (~ill).sum()) / _CASES_FOR_FULL_SHARE)
    if not part:
        return table
    prevalence = np.average(fitting.referable(table), weights=table["weight"])
    shares = cases["weight"] / cases["weight"].groupby(ill).transform("sum") * np.where(ill, prevalence, 1 - prevalence)
    added = cases.assign(
        weight=shares * table["weight"].sum() * part / (1 - part), group=cases["group"] + table["group"].max() + 1
    )
    joined = pd.concat([table, added[table.columns]], ignore_index=True)
    return joined.assign(weight=joined["weight"] / joined["weight"].mean())


def retrain(old: Bundle, cases: list[Labelled], out: Path, name: str, workers: Workers) -> Comparison:
    """The new bundle learns from every case. Each is measured by a trial bundle that never saw its patient."""
    training.check_free(out)
    base, findings = training.read_table(old), training.examine_with(old, cases, workers)
    table, features = training.feature_table(cases, findings), old.manifest.features
    # The table holds no identifier, so a case from an earlier round is known by its features.
    distance, twin = KDTree(base[features]).query(table[features], p=np.inf, distance_upper_bound=1e-2)
    seen = np.isfinite(distance)
    kept = base.drop(index=np.unique(twin[seen]))

    def refit(learned: Bools, folder: Path) -> Bundle:
        credits = [*old.manifest.training_data, f"{learned.sum()} cases graded by doctors"]
        joined = add_cases(kept, table[learned]) if len(kept) else table[learned]
        recipe, serial = old.manifest.recipe, old.manifest.serial
        training.write_bundle(folder, name, training.Parts.of(old), joined, recipe, credits, serial, "not yet measured")
        return Bundle(folder)

    # The old bundle would flatter itself on the patients that it learned from.
    fair = ~table["group"].isin(table["group"][seen]).to_numpy() & [case.why not in _UNKNOWN_CHANCE for case in cases]
    folds = np.array([zlib.crc32(case.patient.encode()) % _FOLDS for case in cases])
    after: dict[int, Triage] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for fold in np.unique(folds[fair]):
            trial = refit(folds != fold, Path(scratch, str(fold)))
            after |= {int(index): triage(trial, findings[index]) for index in np.flatnonzero(fair & (folds == fold))}
    measured = [cases[index] for index in after]
    rows = gate.compare(measured, [triage(old, findings[index]) for index in after], list(after.values()))
    withheld = gate.reason_to_withhold(rows, measured, old.manifest.recipe.review_budget)

    new = refit(np.ones(len(cases), bool), out)
    results = {
        "against": old.manifest.version,
        "measured_on": len(measured),
        **{key: format(row.new, ".3f") for key, row in rows.items()},
    }
    training.write_manifest(out, new.manifest.model_copy(update={"withheld": withheld, "results": results}))
    return Comparison(len(cases), len(measured), rows, withheld)
