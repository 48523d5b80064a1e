"""Builds the two shipped bundles from the public data."""

from pathlib import Path

import numpy as np
import pandas as pd

from appliance.protocol.manifest import Linear, Manifest, OtherDisease
from appliance.screening.ensemble import linear_score
from export import fitting, members, recipes, training
from export.extraction import Detectors, Workers, extract
from export.papers.pair_search import choose_pairs
from export.public_data import PublicPhoto, graded_photos, hospital_photos, masked_photos

CREDITS = [
    "IDRiD (CC BY 4.0): Porwal et al., Data 3(3):25, 2018",
    "DeepDRiD (CC BY-SA 4.0): Liu et al., Patterns 3:100512, 2022",
    "CHASE_DB1 (CC BY 4.0): Fraz et al., IEEE TBME 59(9), 2012",
    "JSIEC (Zenodo record 3477553): Cen et al., Nat Commun 12:4828, 2021",
]
# Each held-out photograph is also seen through this many simulated cameras.
SIMULATED_CAMERAS = {"idrid": 4, "deepdrid": 1, "jsiec": 1}
_FALSE_ALARMS = 0.02  # of held-out healthy eyes, sent to a doctor for other disease


def weighed_evenly(table: pd.DataFrame, photos: list[PublicPhoto]) -> pd.DataFrame:
    """Each camera weighs the same, half of it referable, so that a camera's look says nothing of the grade."""
    cells = pd.Series([(photo.camera, photo.labelled().referable) for photo in photos])
    weight = 1 / cells.map(cells.value_counts())
    return table.assign(weight=weight / weight.mean())


def _views(photos: list[PublicPhoto]) -> list[tuple[PublicPhoto, int]]:
    held_out = [photo for photo in photos if photo.role == "held-out"]
    return [(photo, variant) for photo in held_out for variant in range(SIMULATED_CAMERAS[photo.camera] + 1)]


def _table(views: list[tuple[PublicPhoto, int]], detectors: Detectors, workers: Workers) -> pd.DataFrame:
    findings = extract(detectors, [(photo.path, variant) for photo, variant in views], workers)
    table = training.feature_table([photo.labelled() for photo, _ in views], findings)
    return table.assign(camera=[photo.camera for photo, _ in views], variant=[variant for _, variant in views])


def default_table(data: Path, detectors: Detectors, workers: Workers) -> pd.DataFrame:
    views = _views(graded_photos(data))
    return weighed_evenly(_table(views, detectors, workers), [photo for photo, _ in views])


def fit_other_disease(data: Path, detectors: Detectors, workers: Workers) -> OtherDisease:
    """A weighted mean of two networks' logits: the survey sees colour, and the grader detail."""
    photos = [photo for photo in graded_photos(data) + hospital_photos(data) if photo.poor < 0.5]
    views = _views([photo for photo in photos if photo.other is False and photo.grades == (0, 0)])
    score = Linear(weights=recipes.OTHER_DISEASE_WEIGHTS, intercept=0)
    healthy = linear_score(score, fitting.columns(_table(views, detectors, workers)))
    return OtherDisease(score=score, threshold=float(np.quantile(healthy, 1 - _FALSE_ALARMS)))


def build_default(data: Path, work: Path, out: Path, workers: Workers) -> Manifest:
    from export.nets import train_all  # torch is an extra

    training.check_free(out)
    detectors = Detectors(recipes.DEFAULT_DETECTORS, train_all(data, work))
    parts = training.Parts(detectors, fit_other_disease(data, detectors, workers))
    return training.write_bundle(
        out, "default", parts, default_table(data, detectors, workers), recipes.DEFAULT, CREDITS
    )


def paper_photos(data: Path) -> list[PublicPhoto]:
    """IDRiD's training set, and DeepDRiD's held-out quarter: at 512 pixels it gives these detectors little."""
    return [
        photo
        for photo in graded_photos(data)
        if photo.role == "held-out" or (photo.role, photo.camera) == ("nets", "idrid")
    ]


def build_paper(data: Path, out: Path, workers: Workers) -> Manifest:
    training.check_free(out)
    pairs = choose_pairs([photo for photo in masked_photos(data) if photo.role == "nets"], workers)
    parts, photos = training.Parts(Detectors(recipes.PAPER_DETECTORS, pairs=pairs)), paper_photos(data)
    cases, findings = (
        [photo.labelled() for photo in photos],
        extract(parts.detectors, [(photo.path, 0) for photo in photos], workers),
    )

    spoiled = extract(
        Detectors(["appearance", "vessels", "quality"]), [(photo.path, -1) for photo in photos[::3]], workers
    )
    x = np.array([found.descriptors["quality"] for found in findings + spoiled])
    readable = np.array([photo.poor < 0.5 for photo in photos] + [False] * len(spoiled), int)
    quality = members.fit(members.CLASSIFIERS["mlp"](), x, readable)
    parts.add_classifier("quality", quality, x)
    for found, score in zip(findings, quality.predict_proba(x[: len(findings)])[:, 1], strict=True):
        found.features["quality"] = score

    training.fit_descriptors(parts, cases, findings)
    return training.write_bundle(
        out, "paper", parts, weighed_evenly(training.feature_table(cases, findings), photos), recipes.PAPER, CREDITS[:2]
    )
