"""Loads a bundle, and proves it whole and right on this device before it screens anything."""

import hashlib
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from appliance.detectors import run_detectors
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina
from appliance.errors import UserError, first_problem
from appliance.screening.manifest import MANIFEST, Manifest
from appliance.screening.onnx_model import OnnxModel

SHIPPED = Path(__file__).parents[1] / "bundles"


class BundleError(UserError):
    pass


def bundle_folder(name: str | Path) -> Path:
    return SHIPPED / name if str(name) in ("default", "paper") else Path(name)


def parse_manifest(content: bytes) -> Manifest:
    try:
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        raise BundleError(f"the bundle is incompatible: {first_problem(error)}") from error


def check_hash(manifest: Manifest, name: str, content: bytes) -> bytes:
    if hashlib.sha256(content).hexdigest() != manifest.files[name]:
        raise BundleError(f"the bundle was altered: {name} does not match its hash")
    return content


class Bundle:
    def __init__(self, name: str | Path = "default") -> None:
        self.folder = bundle_folder(name)
        self.manifest = parse_manifest(self._read(MANIFEST))
        self.models = {model: self._load(model) for model in self.manifest.known_answers}
        self.toolkit = Toolkit(self.models, self.manifest.pairs)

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
            right = np.allclose(model.answer(known), known.expected, rtol=2e-3, atol=2e-3)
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
