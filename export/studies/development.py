"""The development split: out-of-fold figures, the ablation, and how well disputes find errors."""

import numpy as np
import pandas as pd

from appliance.common.arrays import Bools
from appliance.screening.bundle import Bundle
from appliance.screening.ensemble import Opinion, opine, stack
from appliance.screening.fusion import logit
from export import build, fitting, metrics, plots, recipes, training
from export.extraction import Detectors
from export.papers.tables import table
from export.public_data import graded_photos
from export.studies import Study


def _subsets(cases: pd.DataFrame) -> dict[str, Bools]:
    real = cases["variant"].to_numpy() == 0
    return {
        "IDRiD": real & (cases["camera"] == "idrid").to_numpy(),
        "DeepDRiD": real & (cases["camera"] == "deepdrid").to_numpy(),
        "Simulated cameras": ~real,
    }


def triage_table(cases: pd.DataFrame, opinion: Opinion) -> str:
    truth, grade, automatic = (
        fitting.referable(cases),
        cases["grade"].to_numpy(),
        ~opinion.disputed & ~opinion.unfamiliar,
    )
    statistics = {
        "Referable AUC": metrics.auc(truth, opinion.referable),
        "Any-DR AUC": metrics.auc(grade > 0, opinion.any_dr),
        "Referable called routine": metrics.share(automatic & ~opinion.positive, truth),
        "Healthy called refer": metrics.share(automatic & opinion.positive, grade == 0),
        "Share review": metrics.share(~automatic, grade >= 0),
    }
    rows = [
        [name, *(f"{statistic(own * 1.0):.3f}" for own in _subsets(cases).values())]
        for name, statistic in statistics.items()
    ]
    return table("Out of fold, before the quality gate", ["", *_subsets(cases)], rows)


def _ablation(study: Study, cases: pd.DataFrame) -> str:
    real = cases[cases["variant"] == 0].reset_index(drop=True)
    held_out = [photo.labelled() for photo in graded_photos(study.data) if photo.role == "held-out"]
    classical = pd.DataFrame(
        [found.features for found in training.examine_with(Bundle("paper"), held_out, study.workers)]
    )
    # The paper bundle's inner classifiers have seen these photographs, so their outputs are left out.
    real = real.join(np.log1p(classical[recipes.PAPER_FEATURES[2:-1]]))
    every = recipes.DEFAULT.grading_features
    choices = {
        "Lesion network": recipes.LESION_FEATURES,
        "Close look": recipes.CLOSE_FEATURES,
        "Grader": recipes.GRADER_FEATURES,
        "Lesion network and grader": recipes.LESION_FEATURES + recipes.GRADER_FEATURES,
        "All three": every,
        "All, and lesion counts": every + [name for name in real if name.endswith("_log_count")],
        "All, and classical microaneurysms": every + recipes.PAPER_FEATURES[2:8],
        "All, and classical exudates": every + recipes.PAPER_FEATURES[8:16],
        "All, and classical disc and macula": every + recipes.PAPER_FEATURES[16:18],
    }
    truth = fitting.referable(real)
    splits, rows = fitting.folds(truth, real["group"].to_numpy()), []
    for name, features in choices.items():
        statistic = metrics.auc(
            truth, fitting.out_of_fold("logistic", real[features].to_numpy(), truth, splits, real["weight"].to_numpy())
        )
        rows.append([name, *(f"{statistic(own * 1.0):.3f}" for own in _subsets(real).values() if own.any())])
    return table("Ablation: referable AUC of a logistic regression", ["Features", "IDRiD", "DeepDRiD"], rows)


def _disputes(study: Study, cases: pd.DataFrame, fitted: fitting.Fitted) -> str:
    opinion, weights, truth = fitted.held_out, cases["weight"].to_numpy(), fitting.referable(cases)
    wrong, shares = opinion.positive != truth, np.linspace(0, 0.4, 41)
    doubts = {
        "Committee": opinion.doubt,
        "Least certain": -np.abs(logit(opinion.referable) - logit(fitted.decision.threshold)),
    }
    curves, rows = {}, []
    for name, doubt in doubts.items():
        curves[name] = metrics.errors_left(wrong, doubt, shares, weights)
        rows.append(
            [name, f"{curves[name][15]:.1%}", f"{metrics.errors_left(wrong & truth, doubt, shares, weights)[15]:.1%}"]
        )
    curves["Random"] = curves["Committee"][0] * (1 - shares)
    rows.append(["Random", f"{curves['Random'][15]:.1%}", f"{0.85 * np.average(wrong & truth, weights=weights):.1%}"])
    (study.out / "disputes.svg").write_bytes(
        plots.lines(shares, curves, "Share reviewed", "Errors left, of all cases", "What review mends")
    )
    return table("With 15% reviewed", ["Chosen by", "Errors left", "Of which misses"], rows)


def _one_source_out(cases: pd.DataFrame, bundle: Bundle) -> str:
    """How well a threshold travels: the decision is fitted on one camera, and measured on the other."""
    rows = []
    for camera, away in cases.groupby("camera"):
        fitted = fitting.fit_decision(cases[cases["camera"] != camera], bundle.manifest.recipe)
        features, members = fitting.columns(away[away["variant"] == 0]), fitted.decision.members
        answers = {
            name: model.predict_proba(stack(features, members[name].features))[:, 1]
            for name, model in fitted.models.items()
        }
        truth = fitting.referable(away[away["variant"] == 0])
        statistics = metrics.opinion_statistics(opine(fitted.decision, answers, features), truth)
        rows.append([str(camera), *(f"{own(np.ones(len(truth))):.3f}" for own in statistics.values())])
    return table("The decision fitted without this source", ["", *statistics], rows)


def run(study: Study) -> str:
    bundle = Bundle(study.bundle)
    cases = build.default_table(study.data, Detectors.of(bundle), study.workers)
    fitted = fitting.fit_decision(cases, bundle.manifest.recipe)
    return (
        triage_table(cases, fitted.held_out)
        + _one_source_out(cases, bundle)
        + _ablation(study, cases)
        + _disputes(study, cases, fitted)
    )
