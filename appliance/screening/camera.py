"""What screening may know of the camera that took a photograph."""

from collections.abc import Callable
from typing import NamedTuple

from appliance.screening.calibration import Calibration
from appliance.screening.dust import Dust


class Camera(NamedTuple):
    calibration: Calibration | None = None
    dust: Dust | None = None


Cameras = Callable[[str], Camera]  # by name


def camera_name(width: float, height: float) -> str:
    """The frame's size, which tells cameras apart in every format. Tens, since a reduced decode rounds it."""
    return f"{round(width, -1):.0f}x{round(height, -1):.0f}"


def calibrated(calibration: Calibration | None) -> Cameras:
    """One fixed calibration, with the specks that it lists. Any other camera gets the bundle as it is."""
    if calibration is None:
        return lambda name: Camera()
    known = Camera(calibration, Dust.of_specks(calibration.dust) if calibration.dust else None)
    return lambda name: known if calibration.camera in (None, name) else Camera()
