"""`manifest.json`: everything about a bundle except the weights."""

import hashlib
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from appliance.common.errors import UserError, first_problem

MANIFEST = "manifest.json"
FEATURE_TABLE = "features.csv.gz"
FileName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_][a-z0-9_.-]{0,99}$")]
Line = tuple[float, float]  # slope and intercept, from a logit to a calibrated logit
Rule = Literal["majority", "weighted_majority", "average", "product", "min", "max"]


class BundleError(UserError):
    pass


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Member(Section):
    """A classifier of referable disease, in `<name>.onnx`."""

    features: list[str]
    weight: float = Field(1.0, gt=0, description="In a weighted majority")
    calibration: Line = (1.0, 0.0)


class Linear(Section):
    """A logistic model, small enough to stand in the manifest."""

    weights: dict[str, float]
    intercept: float


class Novelty(Section):
    """A case is unfamiliar if its whitened distance from the training mean is over the limit."""

    features: list[str]
    mean: list[float]
    whitening: list[list[float]]
    limit: float


class Decision(Section):
    """What `fundusbox-export` fits on a feature table."""

    members: dict[FileName, Member]
    ensemble: list[str] = Field(min_length=1)
    fusion: Rule
    calibration: Line
    threshold: float = Field(gt=0, lt=1, description="On the calibrated referable score")
    committee: list[str] = Field(min_length=1)
    quorum: int = Field(ge=1)
    margin_routine: float = Field(description="The support that a member must give to a healthy answer")
    margin_refer: float
    any_dr: Linear
    any_dr_threshold: float
    severe: Linear
    urgent_threshold: float = Field(0.25, description="On the score for severe or proliferative DR")
    proliferative: Linear
    oedema: Linear | None
    novelty: Novelty

    @model_validator(mode="after")
    def _names_members(self) -> Self:
        if not {*self.ensemble, *self.committee} <= self.members.keys() or self.quorum > len(self.committee):
            raise ValueError("the ensemble, committee or quorum does not match the members")
        return self


class OtherDisease(Section):
    """Notices disease besides DR. Doctors' grades do not label that, so retraining leaves it alone."""

    score: Linear
    threshold: float = Field(gt=0, lt=1)


class Recipe(Section):
    """How the decision is fitted, so that retraining can do the same."""

    candidates: dict[FileName, tuple[str, list[str]]] = Field(
        description="For each name, a classifier and its features"
    )
    fusion: Rule = "average"
    search: Literal["forward", "backward", "all", "single_best"] = "backward"
    energy: Literal["sensitivity", "accuracy", "f_score"] = "accuracy"
    review_budget: float = Field(0.15, ge=0, le=0.5)
    grading_features: list[str]
    any_dr_features: list[str] = []  # or else the grading features
    novelty_features: list[str]


class KnownAnswer(Section):
    """What a model must answer on this device. With no `rows`, the input is a fixed wave of `shape`."""

    shape: list[int]
    rows: list[list[float]] | None = None
    expected: list[float]
    tolerance: float = Field(2e-3, description="Wider for 8-bit networks, whose rounding differs between processors")


class Manifest(Section):
    format: Literal[1, 2] = 2
    version: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
    serial: int = Field(ge=0, lt=2**62, description="An appliance installs only a higher one than it has had")
    detectors: list[str]
    detectors_revision: int = 1
    pairs: dict[str, list[tuple[str, str]]] = {}
    descriptors: dict[FileName, Literal["score", "flag"]] = {}
    features: list[str]
    recipe: Recipe
    decision: Decision
    other_disease: OtherDisease | None = None
    min_quality: float = 0.65
    files: dict[FileName, str] = Field(description="SHA-256 of every other file")
    known_answers: dict[FileName, KnownAnswer]
    known_picture: dict[str, float] = Field(
        {}, description="What the whole path makes of a drawn retina; from format 2"
    )
    training_data: list[str]
    results: dict[str, Any] = {}
    withheld: str | None = Field(None, description="Why this bundle may not be released")

    @model_validator(mode="after")
    def _names_models(self) -> Self:
        models = {name.removesuffix(".onnx") for name in self.files if name.endswith(".onnx")}
        if models != self.known_answers.keys() or not {*self.decision.members, *self.descriptors} <= models:
            raise ValueError("every model needs a file and a known answer")
        return self


def parse_manifest(content: bytes) -> Manifest:
    try:
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        raise BundleError(f"the bundle is incompatible: {first_problem(error)}") from error


def check_hash(manifest: Manifest, name: str, content: bytes) -> bytes:
    if hashlib.sha256(content).hexdigest() != manifest.files[name]:
        raise BundleError(f"the bundle was altered: {name} does not match its hash")
    return content
