"""From labelled photographs to a feature table, and from a table to a bundle on disk."""

import gzip
import hashlib
import io
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from appliance.common.arrays import Floats
from appliance.common.errors import UserError
from appliance.detectors import REVISION
from appliance.detectors.findings import Findings
from appliance.protocol.manifest import FEATURE_TABLE, MANIFEST, KnownAnswer, Manifest, OtherDisease, Recipe
from appliance.screening.bundle import Bundle
from appliance.screening.ensemble import stack
from appliance.screening.onnx_model import OnnxModel
from export import fitting, members, metrics
from export.extraction import Detectors, Workers, extract
from export.sheets import Labelled

DESCRIPTORS: dict[str, Literal["score", "flag"]] = {"quality": "score", "prescreening": "flag", "am_fm": "score"}
_DESCRIBES_GRADE = {"prescreening": 3, "am_fm": 1}  # the lowest grade that each is to detect
_QUESTIONS = {
    "survey": KnownAnswer(shape=[1, 3, 256, 256], expected=[]),
    "lesions": KnownAnswer(shape=[1, 3, 64, 64], expected=[], tolerance=0.3),
    "close_look": KnownAnswer(shape=[2, 3, 48, 48], expected=[], tolerance=0.3),
    "grader": KnownAnswer(shape=[1, 3, 128, 128], expected=[], tolerance=0.3),
}


@dataclass
class Parts:
    """A bundle's files, as they are gathered."""

    detectors: Detectors
    other_disease: OtherDisease | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    known_answers: dict[str, KnownAnswer] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, path in self.detectors.networks.items():
            self._add(name, path.read_bytes(), _QUESTIONS[name])

    @classmethod
    def of(cls, bundle: Bundle) -> Parts:
        """Everything of a bundle that comes before its decision."""
        parts = cls(Detectors.of(bundle), bundle.manifest.other_disease)
        for name in bundle.manifest.descriptors:
            parts._add(name, bundle.read(f"{name}.onnx"), bundle.manifest.known_answers[name])
        return parts

    def _add(self, name: str, content: bytes, question: KnownAnswer) -> None:
        self.files[f"{name}.onnx"] = content
        self.known_answers[name] = question.model_copy(
            update={"expected": OnnxModel(content).answer(question).astype(float).round(5).tolist()}
        )

    def add_classifier(self, name: str, model: Pipeline, x: Floats) -> None:
        # The mean row, and one to each side: real scales, but no patient's values.
        rows = x.mean(axis=0) + np.outer([-0.5, 0, 0.5], x.std(axis=0))
        self._add(
            name,
            members.convert(name, model, x),
            KnownAnswer(shape=list(rows.shape), rows=rows.round(4).tolist(), expected=[]),
        )


def label_columns(cases: list[Labelled]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "grade": [case.grade for case in cases],
            "oedema": [np.nan if case.oedema is None else float(case.oedema) for case in cases],
            "group": pd.factorize(np.array([case.patient for case in cases]))[0],
            "weight": [1 / case.chance for case in cases],
        }
    )


def feature_table(cases: list[Labelled], findings: list[Findings]) -> pd.DataFrame:
    features = pd.DataFrame([found.features for found in findings])
    if (broken := ~np.isfinite(features).all(axis=1)).any():
        raise UserError(f"{cases[int(broken.argmax())].path}: a detector gave no finite value")
    table = pd.concat([label_columns(cases), features], axis=1)
    return table.assign(weight=table["weight"] / table["weight"].mean())


def fit_descriptors(parts: Parts, cases: list[Labelled], findings: list[Findings]) -> None:
    """Fit the classifiers inside pre-screening and AM/FM. The features get their out-of-fold answers."""
    labels = label_columns(cases)
    for name, grade in _DESCRIBES_GRADE.items():
        truth = labels["grade"].to_numpy() >= grade
        if min(labels["group"][truth == side].nunique() for side in (True, False)) < 3:
            raise UserError(f"{name} needs 3 patients of grade {grade} or more, and 3 below it")
        x = np.array([found.descriptors[name] for found in findings])
        answers = fitting.out_of_fold("logistic", x, truth, fitting.folds(truth, labels["group"].to_numpy()))
        for found, answer in zip(findings, answers if DESCRIPTORS[name] == "score" else answers >= 0.5, strict=True):
            found.features[name] = float(answer)
        parts.add_classifier(name, members.fit(members.CLASSIFIERS["logistic"](), x, truth.astype(int)), x)


def examine_with(bundle: Bundle, cases: list[Labelled], workers: Workers) -> list[Findings]:
    findings = extract(Detectors.of(bundle), [(case.path, 0) for case in cases], workers)
    for found in findings:
        bundle.describe(found)
    return findings


def read_table(bundle: Bundle) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(bundle.read(FEATURE_TABLE)), compression="gzip")


def check_free(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not empty; name a new folder")


def _out_of_fold_results(table: pd.DataFrame, fitted: fitting.Fitted) -> dict[str, float]:
    statistics = metrics.opinion_statistics(fitted.held_out, fitting.referable(table))
    return {f"{name}, out of fold": round(own(table["weight"].to_numpy()), 4) for name, own in statistics.items()}


def write_bundle(
    out: Path,
    name: str,
    parts: Parts,
    table: pd.DataFrame,
    recipe: Recipe,
    training_data: list[str],
    after: int = 0,
    withheld: str | None = None,
) -> Manifest:
    """Fit the decision and write the whole bundle, or nothing. Its serial is above `after`."""
    check_free(out)
    used = [
        *recipe.grading_features,
        *recipe.novelty_features,
        *(own for _, features in recipe.candidates.values() for own in features),
    ]
    features = list(dict.fromkeys(used + [name for name in fitting.OEDEMA_FEATURES if name in table]))
    table = table[fitting.LABEL_COLUMNS + features].round(5)
    fitted = fitting.fit_decision(table, recipe)
    for member, model in fitted.models.items():
        parts.add_classifier(member, model, stack(fitting.columns(table), recipe.candidates[member][1]))
    parts.files[FEATURE_TABLE] = gzip.compress(table.to_csv(index=False).encode(), mtime=0)
    hashes = {file: hashlib.sha256(content).hexdigest() for file, content in sorted(parts.files.items())}
    manifest = Manifest(
        version=f"{name}-{hashlib.sha256(f'{hashes}{fitted.decision}{parts.other_disease}'.encode()).hexdigest()[:8]}",
        serial=max(after + 1, int(time.time())),
        detectors=parts.detectors.names,
        detectors_revision=REVISION,
        pairs=parts.detectors.pairs,
        descriptors={key: kind for key, kind in DESCRIPTORS.items() if key in parts.known_answers},
        features=features,
        recipe=recipe,
        decision=fitted.decision,
        other_disease=parts.other_disease,
        files=hashes,
        known_answers=parts.known_answers,
        training_data=training_data,
        results=_out_of_fold_results(table, fitted),
        withheld=withheld,
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        staged = Path(scratch, "bundle")
        staged.mkdir()
        for file, content in parts.files.items():
            (staged / file).write_bytes(content)
        write_manifest(staged, manifest)
        answers = {key: round(value, 3) for key, value in Bundle(staged).answer_known_picture().items()}
        manifest = manifest.model_copy(update={"known_picture": answers})
        write_manifest(staged, manifest)
        staged.replace(out)
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n")


def train(base: Bundle, cases: list[Labelled], recipe: Recipe, out: Path, name: str, workers: Workers) -> Manifest:
    """A new bundle with the detectors of `base`, fitted on these cases alone."""
    check_free(out)
    parts, findings = Parts.of(base), examine_with(base, cases, workers)
    if base.manifest.descriptors:
        fit_descriptors(parts, cases, findings)
    credits = [f"Detectors: {base.manifest.version}", f"Decision: {len(cases)} photographs"]
    return write_bundle(out, name, parts, feature_table(cases, findings), recipe, credits, base.manifest.serial)
