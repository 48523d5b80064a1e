"""Runs the appliance's detectors over many photographs, in parallel, with a cache."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np
from rich.console import Console
from rich.progress import track

from appliance.capture.decode import read_bytes
from appliance.capture.opening import open_retina
from appliance.capture.picture import BadFile
from appliance.common.errors import UserError
from appliance.detectors import REVISION, run_detectors
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import Reason
from appliance.screening.bundle import Bundle
from appliance.screening.onnx_model import OnnxModel
from export import spoiling
from export.cameras import with_drusen, worn_camera

_CACHE_FORMAT = 2
_CACHED = ("features", "disc", "fovea", "fault")  # with the descriptors, all that triage reads
NETWORKS = ("survey", "lesions", "close_look", "grader")


@dataclass(frozen=True)
class Workers:
    jobs: int = -1
    dask: str | None = None  # a scheduler's address; its workers must see the same files
    cache: Path = field(
        default_factory=lambda: Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fundusbox")
    )

    def map[T](self, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]], label: str) -> list[T]:
        if not arguments:
            return []
        with ExitStack() as stack:
            if self.dask:
                from distributed import Client

                try:
                    stack.enter_context(Client(self.dask, timeout=10))
                except OSError as error:
                    raise UserError(f"no Dask scheduler answers at {self.dask}") from error
                stack.enter_context(joblib.parallel_config("dask"))
            results = joblib.Parallel(self.jobs, return_as="generator")(
                joblib.delayed(function)(*own) for own in arguments
            )
            return list(track(results, label, len(arguments), console=Console(stderr=True)))


@dataclass(frozen=True)
class Detectors:
    """The part of a bundle that turns a photograph into features."""

    names: list[str]
    networks: dict[str, Path] = field(default_factory=dict)
    pairs: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, bundle: Bundle) -> Detectors:
        networks = {name: bundle.folder.resolve() / f"{name}.onnx" for name in NETWORKS if name in bundle.models}
        return cls(bundle.manifest.detectors, networks, bundle.manifest.pairs)

    @cached_property
    def fingerprint(self) -> str:
        weights = [hashlib.sha256(path.read_bytes()).hexdigest() for _, path in sorted(self.networks.items())]
        return hashlib.sha256(
            json.dumps([_CACHE_FORMAT, REVISION, sorted(self.names), self.pairs, weights]).encode()
        ).hexdigest()[:16]

    def toolkit(self) -> Toolkit:
        return Toolkit({name: _network(path, self.fingerprint) for name, path in self.networks.items()}, self.pairs)


@cache
def _network(path: Path, fingerprint: str) -> OnnxModel:
    return OnnxModel(path)


def retina_of(path: Path, variant: int = 0) -> Retina:
    """Variant 0 is the photograph itself. Above 0 it is seen by a simulated camera; below 0 it is spoiled."""
    cv2.setNumThreads(1)
    try:
        data = read_bytes(path)
        retina = open_retina(data)[2]
    except BadFile as problem:
        raise UserError(f"{path}: {problem}") from problem
    if variant == 0:
        return retina
    rng = np.random.default_rng([abs(variant), *hashlib.sha256(data).digest()[:8]])
    if variant > 0:
        square = worn_camera(
            with_drusen(retina.rgb(), rng) if rng.random() < 0.4 else retina.rgb(), retina.resolution, rng
        )
    else:
        square = spoiling.SPOILERS[rng.choice(list(spoiling.SPOILERS))](
            retina.rgb(), rng.uniform(spoiling.UNREADABLE, 0.9), rng
        )
    mirror = slice(None, None, -1 if variant % 2 else 1)
    return Retina(square[:, mirror].copy(), retina.mask()[:, mirror].copy(), retina.resolution)


def _examine(detectors: Detectors, path: Path, variant: int, stored: Path) -> None:
    findings = run_detectors(detectors.names, retina_of(path, variant), detectors.toolkit())
    record = {name: getattr(findings, name) for name in _CACHED}
    record["descriptors"] = {name: vector.tolist() for name, vector in findings.descriptors.items()}
    partial = stored.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(record))
    partial.replace(stored)


def extract(detectors: Detectors, photographs: Iterable[tuple[Path, int]], workers: Workers) -> list[Findings]:
    """The findings, less the lesions' places, of each (photograph, variant). The cache goes by content, not by name."""
    folder = workers.cache.resolve() / detectors.fingerprint
    folder.mkdir(parents=True, exist_ok=True)
    jobs = [
        (path.resolve(), variant, folder / f"{hashlib.sha256(path.read_bytes()).hexdigest()}{variant:+}.json")
        for path, variant in photographs
    ]
    missing = {stored: (detectors, path, variant, stored) for path, variant, stored in jobs if not stored.exists()}
    workers.map(_examine, list(missing.values()), "Extracting features")
    return [_findings(json.loads(stored.read_text())) for _, _, stored in jobs]


def _findings(record: dict[str, Any]) -> Findings:
    descriptors = {name: np.array(vector) for name, vector in record["descriptors"].items()}
    return Findings(
        record["features"], descriptors, disc=record["disc"], fovea=record["fovea"], fault=Reason(record["fault"])
    )
