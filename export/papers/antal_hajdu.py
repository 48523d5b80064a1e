"""Antal and Hajdu's experiment: every search, fusion rule and energy, under 10-fold cross-validation."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import StratifiedGroupKFold

from appliance.common.arrays import Bools, Floats, Ints
from appliance.protocol.manifest import Rule
from appliance.screening.fusion import RULES, fuse
from export import fitting, members, plots, selection
from export.extraction import Workers
from export.papers import printed
from export.papers.tables import table, triple
from export.selection import ENERGIES, SEARCHES

Setting = tuple[str, Rule, str]  # search, fusion rule, energy
RECOMMENDED: Setting = ("backward", "average", "accuracy")
_EXTENDED = ("logistic", "mlp", "svm", "bagged_kelm")


@dataclass(frozen=True)
class Fold:
    train: Ints
    test: Ints
    inner: Floats  # each classifier's out-of-fold answers within the training part
    outer: Floats  # and its answers on the test part


def derived_features(x: Floats) -> Floats:
    """Logs of the counts, and the steps between confidence levels, which are less alike than the counts."""
    counts, areas = x[:, 2:8], x[:, 8:16]
    steps = np.log1p(np.abs(np.diff(counts)))
    return np.column_stack(
        [x[:, :2], x[:, 16:], np.log1p(counts), np.log(areas + 0.01), steps, np.diff(np.log1p(counts))]
    )


def _fold(names: tuple[str, ...], x: Floats, truth: Bools, groups: Ints, train: Ints, test: Ints) -> Fold:
    splits = fitting.folds(truth[train], groups[train])
    inner = [fitting.out_of_fold(name, x[train], truth[train], splits) for name in names]
    outer = [
        members.fit(members.CLASSIFIERS[name](), x[train], truth[train].astype(int)).predict_proba(x[test])[:, 1]
        for name in names
    ]
    return Fold(train, test, np.column_stack(inner), np.column_stack(outer))


def _cross_validate(names: tuple[str, ...], x: Floats, truth: Bools, groups: Ints, workers: Workers) -> list[Fold]:
    splits = StratifiedGroupKFold(10, shuffle=True, random_state=0).split(x, truth, groups)
    return workers.map(_fold, [(names, x, truth, groups, *split) for split in splits], "Cross-validating")


def _select_and_fuse(setting: Setting, chosen_on: Floats, truth: Bools, applied_to: Floats) -> Floats:
    method, rule, energy = setting
    subset = selection.search(method, chosen_on.shape[1], selection.ensemble_energy(energy, rule, chosen_on, truth))
    return fuse(rule, applied_to[:, subset], selection.voting_weights(chosen_on, truth)[subset])


def _gather(folds: list[Fold], parts: list[Floats]) -> Floats:
    gathered: Floats = np.concatenate(parts)[np.argsort(np.concatenate([fold.test for fold in folds]))]
    return gathered


def _as_published(setting: Setting, folds: list[Fold], truth: Bools) -> Floats:
    """The ensemble is chosen on the very answers that it is scored on."""
    answers = _gather(folds, [fold.outer for fold in folds])
    return _select_and_fuse(setting, answers, truth, answers)


def _nested(setting: Setting, folds: list[Fold], truth: Bools) -> Floats:
    return _gather(folds, [_select_and_fuse(setting, fold.inner, truth[fold.train], fold.outer) for fold in folds])


def _headline(name: str, truth: Bools, scores: Floats) -> list[str]:
    false_alarms, sensitivity, _ = roc_curve(truth, scores)
    at_95 = sensitivity[false_alarms <= 0.05].max()
    figures = [triple([selection.rates(truth, scores >= 0.5)]), f"{roc_auc_score(truth, scores):.3f}", f"{at_95:.0%}"]
    return [name, *figures, "yes" if at_95 >= 0.8 else "no"]


def run(scenario: str, x: Floats, truth: Bools, groups: Ints, workers: Workers) -> tuple[str, bytes]:
    """The tables as Markdown, and the ROC plot."""
    folds = _cross_validate(members.ANTAL_HAJDU, x, truth, groups, workers)
    extended = _cross_validate(_EXTENDED, derived_features(x), truth, groups, workers)
    settings = list(product(SEARCHES, RULES, ENERGIES))
    published, nested = (
        {setting: selection.rates(truth, protocol(setting, folds, truth) >= 0.5) for setting in settings}
        for protocol in (_as_published, _nested)
    )
    best = max(settings, key=lambda setting: published[setting]["accuracy"])
    curves = {
        f"Paper's protocol, best cell ({', '.join(best)})": _as_published(best, folds, truth),
        "Paper's protocol, recommended setting": _as_published(RECOMMENDED, folds, truth),
        "Nested, recommended setting": _nested(RECOMMENDED, folds, truth),
        "Nested, derived features and other members": _nested(RECOMMENDED, extended, truth),
    }
    text = f"## Antal and Hajdu: {scenario}\n\n{len(truth)} cases, {truth.sum()} with disease. "
    text += "Cells are sensitivity/specificity/accuracy.\n\n"
    head = ["Protocol", "At 0.5", "AUC", "Sensitivity at 95% specificity", "Meets 80% and 95%"]
    note = f"Printed: {printed.BEST[scenario]}. The recommended setting is backward search, average, accuracy."
    text += table("Headline", head, [_headline(name, truth, scores) for name, scores in curves.items()], note)
    singles = zip(members.ANTAL_HAJDU, _gather(folds, [fold.outer for fold in folds]).T, strict=True)
    text += table(
        "Single classifiers", ["Classifier", *head[1:]], [_headline(name, truth, scores) for name, scores in singles]
    )
    for method in SEARCHES:
        theirs = [line.split() for line in printed.ENSEMBLES.get((scenario, method), "-\n" * len(RULES)).splitlines()]
        rows = [
            [
                rule,
                energy if method != "all" else "-",
                cells[min(column, len(cells) - 1)],
                triple([published[method, rule, energy]]),
                triple([nested[method, rule, energy]]),
            ]
            for rule, cells in zip(RULES, theirs, strict=True)
            for column, energy in enumerate(ENERGIES[:1] if method == "all" else ENERGIES)
        ]
        text += table(f"Search: {method}", ["Fusion", "Energy", "Printed", "Paper's protocol", "Nested"], rows)
    means = [
        [
            key,
            value,
            *(triple(results[setting] for setting in settings if key in setting) for results in (published, nested)),
        ]
        for key, value in printed.MEANS[scenario].items()
    ]
    everyone = triple([selection.rates(truth, np.ones_like(truth))])
    note = f"Calling every case disease scores {everyone}: the best possible energy, if the energy is sensitivity."
    text += table(
        "Means by energy, search and fusion", ["Setting", "Printed", "Paper's protocol", "Nested"], means, note
    )
    return text, plots.roc({name: (truth, scores) for name, scores in curves.items()}, scenario)
