"""What an appliance's status says of its cameras' calibrations, and of the bundles that it would take."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, StringConstraints

CameraName = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,6}x[0-9]{1,6}$")]
CalibrationName = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8}$")]
Origin = Literal["file", "automatic", "hub", "clinic"]
ORIGINS: dict[Origin, str] = {
    "file": "from the calibration file",
    "automatic": "applied by itself, as it clears fewer patients",
    "hub": "accepted at the hub",
    "clinic": "accepted at the clinic",
}


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Forecast(_Part):
    """Shares of a camera's recent gradable photographs; the misses are shares of its referable eyes."""

    routine: float = Field(title="Routine")
    review: float = Field(title="Sent to the doctor")
    refer: float = Field(title="Referred")
    missed: float = Field(title="Referable eyes called routine")
    missed_at_most: float = Field(title="The same, at worst (90% confidence)")


class Change(_Part):
    """A calibration, and what it was expected to do when it was fitted."""

    name: CalibrationName
    grades: NonNegativeInt = Field(description="How many it rests on")
    before: Forecast | None = Field(None, description="Null, with `after`, for one from a file")
    after: Forecast | None = None
    origin: Origin | None = Field(None, description="Null while it is only proposed")

    def rows(self, undoing: bool = False) -> list[tuple[str, str, str]]:
        """Each figure's title, and its values before and after."""
        sides = (self.after, self.before) if undoing else (self.before, self.after)
        return [
            (str(field.title), f"{getattr(sides[0], name):.1%}", f"{getattr(sides[1], name):.1%}")
            for name, field in Forecast.model_fields.items()
            if all(sides)
        ]


class CameraState(_Part):
    """One camera, under the bundle in use."""

    camera: CameraName = Field(description="The frame's size")
    grades: NonNegativeInt = 0
    referable: NonNegativeInt = Field(0, description="Of those grades")
    starting: bool = Field(True, description="It still sends the larger starting sample")
    in_force: Change | None = None
    proposal: Change | None = Field(None, description="It clears more patients, so it waits for a manager")
    note: str | None = Field(None, max_length=500, description="Why nothing is proposed")


class Updates(_Part):
    """What decides whether the appliance takes a bundle, or gives one up."""

    key: str | None = Field(max_length=100, description="The pinned public key")
    serial: int = Field(ge=0, description="A bundle's serial must be above this")
    configured: str = Field(max_length=64, description="The version that it falls back to, which cannot be withdrawn")
