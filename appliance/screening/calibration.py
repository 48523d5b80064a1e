"""One camera's correction to one bundle. `tuning.py` fits it."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, ValidationError, model_validator

from appliance.common.errors import UserError, first_problem
from appliance.protocol.manifest import Section
from appliance.screening.cutoffs import Cutoffs
from appliance.screening.dust import GRID

_Place = Annotated[int, Field(ge=0, lt=GRID)]


class Calibration(Section):
    format: Literal[1] = 1
    bundle: str = Field(description="The version that it was fitted to")
    slope: float = Field(gt=0, description="With `offset`, from the bundle's logit to this camera's")
    offset: float
    cutoffs: Cutoffs
    grades: int = Field(description="How many it rests on")
    camera: str | None = Field(None, description="The frame's size, such as 3872x2592; null for any camera")
    dust: list[tuple[_Place, _Place, NonNegativeInt]] = Field(
        [], description="The camera's specks, as `Dust.specks` gives them"
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.cutoffs.clear <= self.cutoffs.threshold <= self.cutoffs.refer:
            raise ValueError("the cutoffs must rise from clear through threshold to refer")
        return self

    @property
    def name(self) -> str:
        """What each verdict calls it."""
        return hashlib.sha256(self.model_dump_json(exclude={"dust"}).encode()).hexdigest()[:8]


def read_calibration(path: Path, bundle_version: str | None = None) -> Calibration:
    try:
        calibration = Calibration.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{path} is not a calibration: {first_problem(error)}") from error
    if bundle_version not in (None, calibration.bundle):
        raise UserError(f"{path} was fitted to bundle {calibration.bundle}, not {bundle_version}; calibrate again")
    return calibration
