"""Loads a bundle, and proves it whole and right on this device before it screens anything."""

from pathlib import Path

import numpy as np

from appliance.detectors import DETECTORS, REVISION, run_detectors
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina
from appliance.protocol.manifest import MANIFEST, BundleError, Manifest, check_hash, parse_manifest
from appliance.screening import known_picture
from appliance.screening.ensemble import as_columns, ask_members, opine
from appliance.screening.fusion import logit
from appliance.screening.onnx_model import OnnxModel

SHIPPED = Path(__file__).parents[1] / "bundles"


def bundle_folder(name: str | Path) -> Path:
    return SHIPPED / name if str(name) in ("default", "paper") else Path(name)


def _check_detectors(manifest: Manifest) -> None:
    if manifest.detectors_revision != REVISION:
        raise BundleError(
            f"the bundle is incompatible: it was fitted to revision {manifest.detectors_revision} of the detectors, "
            f"not {REVISION}"
        )
    if unknown := ", ".join(sorted(set(manifest.detectors) - DETECTORS.keys())):
        raise BundleError(f"the bundle is incompatible: it needs detectors that this version lacks: {unknown}")


class Bundle:
    def __init__(self, name: str | Path = "default") -> None:
        self.folder = bundle_folder(name)
        self.manifest = parse_manifest(self._read(MANIFEST))
        _check_detectors(self.manifest)
        self.models = {model: self._load(model) for model in self.manifest.known_answers}
        self.toolkit = Toolkit(self.models, self.manifest.pairs)
        if expected := self.manifest.known_picture:
            given = self.answer_known_picture()
            for key, value in expected.items():
                if not abs(given.get(key, np.nan) - value) <= known_picture.TOLERANCE:
                    raise BundleError(f"the bundle is incompatible: on its known picture, {key} is not what it was")

    def answer_known_picture(self) -> dict[str, float]:
        features = self.examine(known_picture.drawn_retina()).features
        if missing := ", ".join(sorted(set(self.manifest.features) - features.keys())):
            raise BundleError(f"the bundle is incompatible: no detector gives {missing}")
        columns, decision = as_columns(features), self.manifest.decision
        opinion = opine(decision, ask_members(decision, self.models, columns), columns)
        # A certain score is counted as merely sure, since its logit would magnify any rounding.
        return known_picture.steady(features) | {"referable": float(np.clip(logit(opinion.referable[0]), -3, 3))}

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise BundleError(f"no bundle at {self.folder}: {name}: {error.strerror}") from error

    def read(self, name: str) -> bytes:
        return check_hash(self.manifest, name, self._read(name))

    def _load(self, name: str) -> OnnxModel:
        self.read(f"{name}.onnx")  # checks its hash
        known = self.manifest.known_answers[name]
        try:
            model = OnnxModel(self.folder / f"{name}.onnx")
            right = np.allclose(model.answer(known), known.expected, rtol=2e-3, atol=known.tolerance)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise BundleError(f"the bundle is incompatible: {name}.onnx does not run: {error}") from error
        if not right:
            raise BundleError(f"{name}.onnx fails its known answers on this device")
        return model

    def examine(self, retina: Retina) -> Findings:
        findings = run_detectors(self.manifest.detectors, retina, self.toolkit)
        self.describe(findings)
        return findings

    def describe(self, findings: Findings) -> None:
        """Turn each descriptor into its feature."""
        for name, kind in self.manifest.descriptors.items():
            score = float(self.models[name](findings.descriptors[name][None])[0, 1])
            findings.features[name] = score if kind == "score" else float(score >= 0.5)
