"""What the detectors learn about one retina. Places are shares, 0 to 1, of the retina's square."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from appliance.common.arrays import Floats, Image
from appliance.protocol.vocabulary import Eye, LesionKind, Reason

Point = tuple[float, float]
Model = Callable[[Floats], Floats]


class Spot(NamedTuple):
    x: float
    y: float
    radius: float
    confidence: float


@dataclass(frozen=True)
class Toolkit:
    """What a bundle lends its detectors: ONNX models, and the detector pairs that a search chose."""

    models: Mapping[str, Model] = field(default_factory=dict)
    pairs: Mapping[str, list[tuple[str, str]]] = field(default_factory=dict)


@dataclass
class Findings:
    features: dict[str, float] = field(default_factory=dict)
    # Vectors that a classifier in the bundle turns into the feature of the same name.
    descriptors: dict[str, Floats] = field(default_factory=dict)
    # A kind that no detector looks for is absent, not empty.
    spots: dict[LesionKind, list[Spot]] = field(default_factory=dict)
    # Crops of the places that the lesion network suspects most.
    close_ups: Floats = field(default_factory=lambda: np.empty(0), compare=False)
    vessels: Image | None = None
    disc: Point | None = None
    disc_diameter: float = 0.14
    fovea: Point | None = None
    eye: Eye = Eye.UNKNOWN
    # The likeliest fault. It is reported only if the `quality` feature is low.
    fault: Reason = Reason.BLURRED
