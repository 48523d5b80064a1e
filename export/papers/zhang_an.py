"""Zhang and An's experiment: a bagged KELM that learns from the cases its committee disputes."""

from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from appliance.common.arrays import Bools, Floats, Ints
from appliance.screening.committee import agreement
from export import plots
from export.estimators.elm import ACTIVATIONS, ELM
from export.estimators.kelm import KELM, KERNELS, BaggedKELM
from export.extraction import Workers
from export.papers import printed
from export.papers.tables import table, triple
from export.selection import rates

RUNS = 10
_BATCH = 12  # queries between refits
_QUORUM = 3  # of the committee's seven
GRIDS: dict[str, tuple[Any, dict[str, Any]]] = {
    "CART": (DecisionTreeClassifier(random_state=0), {"max_depth": [3, 5, 8]}),
    "RBF": (SVC(), {"C": [10, 100], "gamma": [0.01, 0.05]}),
    "MLP": (SVC(kernel="sigmoid", coef0=-0.5), {"C": [10, 100], "gamma": [0.003, 0.01]}),
    "Lin": (SVC(kernel="linear"), {"C": [1, 10]}),
    "KNN": (KNeighborsClassifier(), {"n_neighbors": [5, 11, 21]}),
    "KELM": (KELM(gamma=0.1), {"kernel": KERNELS, "C": [10, 100]}),
    "ELM": (ELM(hidden=40, C=100), {"activation": ACTIVATIONS}),
}


def grid_search(name: str, x: Floats, y: Bools) -> Any:
    """The best of the classifier's grid by 3-fold accuracy, fitted on all of `x`."""
    model, grid = GRIDS[name]
    splits = list(StratifiedKFold(3).split(x, y))
    candidates = [clone(model).set_params(**parameters) for parameters in ParameterGrid(grid)]
    return max(
        candidates, key=lambda own: sum((own.fit(x[a], y[a]).predict(x[b]) == y[b]).sum() for a, b in splits)
    ).fit(x, y)


def _learner(x: Floats, y: Bools) -> BaggedKELM:
    return BaggedKELM(C=100).fit(x, y)


def query_by_committee(x: Floats, y: Bools, given: Ints, stream: Ints, budget: int) -> Ints:
    """The cases asked for, in order. A disputed case goes to the doctor, and its label joins the training set."""
    committee = [grid_search(name, x[given], y[given]) for name in GRIDS]
    asked = stream[:0]
    while len(asked) < budget and len(stream):
        known = np.concatenate([given, asked])
        votes = np.column_stack(
            [np.where(member.fit(x[known], y[known]).predict(x[stream]), 1, -1) for member in committee]
        )
        disputed = np.flatnonzero(agreement(votes, _learner(x[known], y[known]).predict(x[stream]), _QUORUM) < 0)
        chosen = disputed[: min(_BATCH, budget - len(asked))]
        if not len(chosen):
            break
        # What the committee approved on the way comes round again, should the budget outlast the stream.
        asked, stream = (
            np.concatenate([asked, stream[chosen]]),
            np.roll(np.delete(stream, chosen), len(chosen) - chosen[-1] - 1),
        )
    return asked


def _one_run(x: Floats, y: Bools, seed: int) -> dict[tuple[Any, ...], dict[str, float]]:
    pool, held_out = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=seed)
    x = StandardScaler().fit(x[pool]).transform(x)

    def scored(model: Any, cases: Ints) -> dict[str, float]:
        return rates(y[cases], model.predict(x[cases]))

    results: dict[tuple[Any, ...], dict[str, float]] = {
        (name,): scored(grid_search(name, x[pool], y[pool]), held_out) for name in printed.COMPARISONS
    }
    for first in sorted({first for first, _ in printed.ACTIVE}):
        given, stream = np.split(pool, [len(y) * first // 100])
        queried = query_by_committee(x, y, given, stream, len(y) * 15 // 100)
        for budget in (10, 15):
            asked = queried[: len(y) * budget // 100]
            by_committee, at_random = np.concatenate([given, asked]), pool[: len(given) + len(asked)]
            models = {
                "committee": (_learner(x[by_committee], y[by_committee]), by_committee),
                "random": (_learner(x[at_random], y[at_random]), at_random),
                **{name: (grid_search(name, x[at_random], y[at_random]), at_random) for name in ("KELM", "ELM")},
            }
            for name, (model, known) in models.items():
                results[first, budget, name, "paper"] = scored(model, np.setdiff1d(pool, known)) | {"asked": len(asked)}
                results[first, budget, name, "held-out"] = scored(model, held_out)
    return results


def run(x: Floats, y: Bools, workers: Workers, runs: int = RUNS) -> tuple[str, bytes]:
    """The tables as Markdown, and the plot of accuracies."""
    results = defaultdict(list)
    for one in workers.map(_one_run, [(x, y, seed) for seed in range(runs)], "Active learning"):
        for key, value in one.items():
            results[key].append(value)

    def accuracies(*key: Any) -> list[float]:
        return [one["accuracy"] for one in results[key]]

    def cell(*key: Any) -> str:
        own = accuracies(*key)
        return f"{triple(results[key])} ({min(own):.3f}, {np.mean(own):.3f}, {max(own):.3f})"

    text = f"## Zhang and An\n\n{runs} runs. "
    text += "Cells are mean sensitivity/specificity/accuracy (least, mean and greatest accuracy).\n\n"
    text += table(
        "Comparison classifiers, trained on 80%",
        ["Classifier", "Printed", "Ours"],
        [[name, theirs, cell(name)] for name, theirs in printed.COMPARISONS.items()],
    )
    rows = []
    for setting, (active, kelm, elm) in printed.ACTIVE.items():
        asked = np.mean([one["asked"] for one in results[(*setting, "committee", "paper")]])
        for name, theirs in (("committee", active), ("random", "-"), ("KELM", kelm), ("ELM", elm)):
            rows.append(
                [
                    "AL_{}_{}".format(*setting),
                    f"{asked:.0f}",
                    name,
                    theirs,
                    cell(*setting, name, "paper"),
                    cell(*setting, name, "held-out"),
                ]
            )
    note = (
        "`committee` and `random` are the bagged KELM with queries of each kind; "
        "KELM and ELM get as many random labels. "
        "The paper scores only the cases that were not queried, which leaves out the hard ones."
    )
    text += table(
        "Active learning",
        ["Setting", "Queries", "Learner", "Printed", "Paper's scoring", "Fixed held-out set"],
        rows,
        note,
    )

    axes = plots.new_axes("Per cent given, and queried", "Accuracy", "Active learning")
    for shift, (name, scoring) in enumerate(
        [("committee", "paper"), ("committee", "held-out"), ("random", "held-out")]
    ):
        values = np.array([accuracies(*setting, name, scoring) for setting in printed.ACTIVE])
        axes.errorbar(
            np.arange(len(values)) + 0.15 * (shift - 1),
            values.mean(axis=1),
            values.std(axis=1),
            fmt="o",
            label=f"{name} queries, {scoring} scoring",
        )
    axes.plot(
        [int(active[-2:]) / 100 for active, _, _ in printed.ACTIVE.values()], "k_", markersize=18, label="printed"
    )
    axes.set_xticks(range(len(printed.ACTIVE)), ["{}+{}".format(*setting) for setting in printed.ACTIVE])
    return text, plots.svg(axes)
