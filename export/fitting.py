"""Fits a bundle's decision on a feature table: members, ensemble, calibration, threshold and committee.

A table has a column for each feature, and `grade`, `oedema` (empty if unknown), `group` (a number for
each patient) and `weight`. Everything after the members is fitted on their out-of-fold answers.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline

from appliance.common.arrays import Bools, Floats, Ints
from appliance.common.errors import UserError
from appliance.protocol.manifest import Decision, Line, Linear, Member, Novelty, Recipe
from appliance.protocol.vocabulary import REFERABLE_GRADE
from appliance.screening import committee, ensemble
from appliance.screening.fusion import fuse, logit, sigmoid
from export import members, selection

LABEL_COLUMNS = ["grade", "oedema", "group", "weight"]
# Exudates near the fovea count only beside other signs of DR; alone, they are as likely drusen.
OEDEMA_FEATURES = ["log_exudates_near_fovea", "haemorrhages_best_4", "grader_at_least_2"]
MISS_COST = 4.0  # against a false referral
COMMITTEE_SHARE = 0.85  # of the budget; the rest is for unfamiliar photographs and missing landmarks
_TO_ROUTINE = (0.65, 0.8, 0.9)  # shares of the committee's budget that may go to healthy answers
_FOLDS = 5
_FEWEST_PATIENTS = 8
_NOVELTY_ALLOWANCE = 1.25  # a new camera is expected; only what lies well past the training set is unfamiliar


@dataclass(frozen=True)
class Fitted:
    decision: Decision
    models: dict[str, Pipeline]
    held_out: ensemble.Opinion


def columns(table: pd.DataFrame) -> dict[str, Floats]:
    return {name: table[name].to_numpy() for name in table.columns}


def referable(table: pd.DataFrame) -> Bools:
    truth: Bools = ((table["grade"] >= REFERABLE_GRADE) | (table["oedema"] == 1)).to_numpy()
    return truth


def folds(truth: Bools, groups: Ints) -> list[tuple[Ints, Ints]]:
    return list(StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=0).split(truth, truth, groups))


def out_of_fold(
    classifier: str, x: Floats, truth: Bools, splits: list[tuple[Ints, Ints]], weights: Floats | None = None
) -> Floats:
    answers = np.empty(len(x))
    for train, test in splits:
        model = members.fit(
            members.CLASSIFIERS[classifier](),
            x[train],
            truth[train].astype(int),
            None if weights is None else weights[train],
        )
        answers[test] = model.predict_proba(x[test])[:, 1]
    return answers


def fit_decision(table: pd.DataFrame, recipe: Recipe) -> Fitted:
    truth, weights = referable(table), table["weight"].to_numpy()
    patients = [table["group"][truth == side].nunique() for side in (True, False)]
    if min(patients) < _FEWEST_PATIENTS:
        raise UserError(
            f"training needs {_FEWEST_PATIENTS} patients with referable disease and {_FEWEST_PATIENTS} without; "
            f"there are {patients[0]} and {patients[1]}"
        )
    features, splits, names = columns(table), folds(truth, table["group"].to_numpy()), list(recipe.candidates)
    inputs = {
        name: ensemble.stack(features, own).astype(np.float32).astype(float)
        for name, (_, own) in recipe.candidates.items()
    }
    answers = {name: out_of_fold(recipe.candidates[name][0], inputs[name], truth, splits, weights) for name in names}
    matrix = ensemble.stack(answers, names)

    chosen = selection.search(
        recipe.search, len(names), selection.ensemble_energy(recipe.energy, recipe.fusion, matrix, truth, weights)
    )
    votes = selection.voting_weights(matrix, truth)
    fused = fuse(recipe.fusion, matrix[:, chosen], votes[chosen])
    calibration = _platt(fused, truth, weights)
    # On a calibrated score, the prevalence is the threshold that balances sensitivity and specificity.
    threshold = float(np.average(truth, weights=weights))
    positive = sigmoid(ensemble.calibrated_logit(fused, calibration)) >= threshold

    lines = [_platt(answers[name], truth, weights) for name in names]
    leanings = np.column_stack(
        [ensemble.calibrated_logit(answers[name], line) for name, line in zip(names, lines, strict=True)]
    )
    rule = _Disputes(leanings - logit(threshold), positive, truth, weights, COMMITTEE_SHARE * recipe.review_budget)
    seated = selection.search(
        "backward", len(names), lambda subset: -rule.best(subset)[0] if len(subset) >= 3 else -np.inf
    )
    _, quorum, margin_routine, margin_refer = rule.best(seated)

    kept = sorted({*chosen, *seated})
    grade, known = table["grade"].to_numpy(), table[table["oedema"].notna()]
    oedema = known["oedema"].to_numpy() == 1
    decision = Decision(
        members={
            names[i]: Member(features=recipe.candidates[names[i]][1], weight=votes[i], calibration=lines[i])
            for i in kept
        },
        ensemble=[names[i] for i in chosen],
        fusion=recipe.fusion,
        calibration=calibration,
        threshold=threshold,
        committee=[names[i] for i in seated],
        quorum=quorum,
        margin_routine=margin_routine,
        margin_refer=margin_refer,
        any_dr=linear(table, recipe.any_dr_features or recipe.grading_features, grade >= 1),
        any_dr_threshold=min(0.5, float(np.average(grade >= 1, weights=weights))),
        severe=linear(table, recipe.grading_features, grade >= 3),
        proliferative=_proliferative(table[grade >= 3], recipe.grading_features),
        oedema=linear(known, OEDEMA_FEATURES, oedema)
        if OEDEMA_FEATURES[0] in table and len(set(oedema)) == 2
        else None,
        novelty=_novelty(table, recipe.novelty_features),
    )
    models = {
        name: members.fit(members.CLASSIFIERS[recipe.candidates[name][0]](), inputs[name], truth.astype(int), weights)
        for name in decision.members
    }
    return Fitted(decision, models, ensemble.opine(decision, answers, features))


@dataclass(frozen=True)
class _Disputes:
    """Spends the doctor's budget where it removes the most harm."""

    leanings: Floats
    positive: Bools
    truth: Bools
    weights: Floats
    budget: float

    def best(self, seated: list[int]) -> tuple[float, int, float, float]:
        """Harm left, quorum, and the margins for healthy and for diseased answers."""
        harm = self.weights * np.where(self.truth, MISS_COST, 1) * (self.positive != self.truth)
        options = []
        for quorum, to_routine in product(range(1, len(seated) // 2 + 2), _TO_ROUTINE):
            agreement = committee.agreement(self.leanings[:, seated], self.positive, quorum)
            routine, refer = (
                self._margin(agreement, side, share)
                for side, share in ((~self.positive, to_routine), (self.positive, 1 - to_routine))
            )
            options.append(
                (float(harm[agreement >= np.where(self.positive, refer, routine)].sum()), quorum, routine, refer)
            )
        return min(options)

    def _margin(self, agreement: Floats, side: Bools, share: float) -> float:
        if not side.any():
            return 0.0
        wanted = min(1, self.budget * share * self.weights.sum() / self.weights[side].sum())
        return float(np.quantile(agreement[side], wanted, weights=self.weights[side], method="inverted_cdf"))


def _platt(probability: Floats, truth: Bools, weights: Floats) -> Line:
    model = LogisticRegression(C=100).fit(logit(probability)[:, None], truth, sample_weight=weights)
    return float(model.coef_[0, 0]), float(model.intercept_[0])


def linear(table: pd.DataFrame, features: list[str], truth: Bools) -> Linear:
    if truth.all() or not truth.any():
        return Linear(weights=dict.fromkeys(features, 0.0), intercept=float(logit(float(truth.any()))))
    model = members.fit(
        members.CLASSIFIERS["logistic"](), table[features].to_numpy(), truth.astype(int), table["weight"].to_numpy()
    )
    slopes = model[-1].coef_[0] / model[0].scale_
    return Linear(
        weights=dict(zip(features, slopes.tolist(), strict=True)),
        intercept=model[-1].intercept_[0] - slopes @ model[0].mean_,
    )


def _proliferative(severe: pd.DataFrame, features: list[str]) -> Linear:
    """Among severe eyes, which is where it is asked. The two grades weigh the same, so that the rarer is given."""
    worst = severe["grade"].to_numpy() >= 4
    weight = severe["weight"] / severe["weight"].groupby(worst).transform("sum")
    return linear(severe.assign(weight=weight / weight.mean()), features, worst)


def _novelty(table: pd.DataFrame, features: list[str]) -> Novelty:
    x = table[features].to_numpy()
    mean, scale = x.mean(axis=0), x.std(axis=0) + 1e-6
    whitening = np.linalg.cholesky(LedoitWolf().fit((x - mean) / scale).precision_) / scale[:, None]
    limit = _NOVELTY_ALLOWANCE * np.quantile(np.linalg.norm((x - mean) @ whitening, axis=1), 0.995)
    return Novelty(features=features, mean=mean.tolist(), whitening=whitening.tolist(), limit=limit)
