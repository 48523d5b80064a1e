"""The learning loop, replayed: fit on IDRiD, then stream DeepDRiD as a new clinic whose labels are the doctor.

The features come from the lesion network as it stood before it saw any DeepDRiD photograph. The
grader learned from both cameras, so it is left out.
"""

import numpy as np
import pandas as pd

from appliance.common.arrays import Floats
from appliance.common.errors import UserError
from appliance.protocol.manifest import Recipe
from appliance.screening.ensemble import Opinion, opine, stack
from export import build, fitting, metrics, plots, recipes, training
from export.extraction import Detectors, extract
from export.papers.tables import table
from export.public_data import graded_photos
from export.retraining import add_cases
from export.studies import Study

_GRADES = np.arange(0, 201, 25)
_RUNS = 6
_REVIEWED = np.array([0.15])
_FEATURES = recipes.LESION_FEATURES
_RECIPE = Recipe(
    candidates={name: (name, _FEATURES) for name in ("logistic", "knn", "naive_bayes", "svm", "mlp", "bagged_kelm")},
    grading_features=_FEATURES,
    novelty_features=_FEATURES,
)


def _opinion(fitted: fitting.Fitted, cases: pd.DataFrame) -> Opinion:
    features = fitting.columns(cases)
    answers = {name: model.predict_proba(stack(features, _FEATURES))[:, 1] for name, model in fitted.models.items()}
    return opine(fitted.decision, answers, features)


def _replay(base: pd.DataFrame, clinic: pd.DataFrame, seed: int, by_committee: bool) -> Floats:
    """Errors left on held-out patients with 15% reviewed, after each number of grades."""
    rng = np.random.default_rng(seed)
    held_out = clinic["group"].isin(rng.permutation(clinic["group"].unique())[::3]).to_numpy()
    scored, stream = clinic[held_out], clinic[~held_out].sample(frac=1, random_state=rng)
    graded, errors = stream[:0], []
    for _ in _GRADES:
        fitted = fitting.fit_decision(add_cases(base, graded), _RECIPE)
        opinion = _opinion(fitted, scored)
        errors.append(metrics.errors_left(opinion.positive != fitting.referable(scored), opinion.doubt, _REVIEWED)[0])
        # The next disputed cases in the stream; if it has too few, the nearest to being disputed.
        order = (
            np.argsort(-np.minimum(_opinion(fitted, stream).doubt, 0), kind="stable")
            if by_committee
            else np.arange(len(stream))
        )
        asked = stream.iloc[order[: _GRADES[1]]]
        graded, stream = pd.concat([graded, asked]), stream.drop(index=asked.index)
    return np.array(errors)


def run(study: Study) -> str:
    network = study.work.resolve() / "lesions-idrid-only.onnx"
    if not network.exists():
        raise UserError(f"{network} is missing; `fundusbox-export build default` writes it")
    detectors, photos = Detectors(["lesions"], {"lesions": network}), graded_photos(study.data)
    home = [photo for photo in photos if (photo.camera, photo.role) == ("idrid", "held-out")]
    views = [(photo, variant) for photo in home for variant in range(3)]
    away = [(photo, 0) for photo in photos if photo.camera == "deepdrid" and photo.role != "test"]
    base, clinic = (
        training.feature_table(
            [photo.labelled() for photo, _ in own],
            extract(detectors, [(photo.path, variant) for photo, variant in own], study.workers),
        ).assign(oedema=np.nan)
        for own in (views, away)
    )
    base = build.weighed_evenly(base, [photo for photo, _ in views])
    curves = {
        name: np.array(study.workers.map(_replay, [(base, clinic, seed, by_committee) for seed in range(_RUNS)], name))
        for name, by_committee in (("Committee's queries", True), ("Random queries", False))
    }
    means = {name: runs.mean(axis=0) for name, runs in curves.items()}
    (study.out / "new-clinic.svg").write_bytes(
        plots.lines(_GRADES, means, "Doctor's grades", "Errors left with 15% reviewed", "A new clinic")
    )
    rows = [
        [
            name,
            *(
                f"{mean:.1%} ± {spread:.1%}"
                for mean, spread in zip(means[name][::2], runs.std(axis=0)[::2], strict=True)
            ),
        ]
        for name, runs in curves.items()
    ]
    return table(f"Errors left, mean and deviation of {_RUNS} runs", ["Grades", *map(str, _GRADES[::2])], rows)
