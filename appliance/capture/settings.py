"""The `[camera]` section of the configuration."""

import re
from functools import cached_property
from typing import Literal

from pydantic import Field, field_validator

from appliance.capture.orientation import Orientation
from appliance.common.settings import Location, Settings
from appliance.protocol.site_settings import naming_pattern


class Camera(Settings):
    folder: Location
    naming: str | None = None
    orientation: Orientation = "upright"
    archive: Literal["screen", "review", "skip"] = "screen"
    patience_seconds: float = Field(30, gt=0)
    scan_seconds: float = Field(2, ge=0.05, le=120)
    events: bool = True

    @field_validator("naming")
    @classmethod
    def _compiles(cls, naming: str) -> str:
        naming_pattern(naming)
        return naming

    @cached_property
    def pattern(self) -> re.Pattern[str] | None:
        return naming_pattern(self.naming) if self.naming else None
