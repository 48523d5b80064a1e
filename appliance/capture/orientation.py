"""Cameras that show the retina upside down or mirrored, as some do through a condensing lens."""

from collections import deque
from typing import Literal

import cv2

from appliance.common.arrays import Image
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Eye, View

Orientation = Literal["upright", "upside-down", "mirrored"]
_FLIPS: dict[Orientation, int] = {"upside-down": -1, "mirrored": 1}
_REMEMBERED = 12
_ENOUGH = 6  # three patients: an operator can swap one patient's eyes, or two
_SHARE = 0.8


def righted(rgb: Image, orientation: Orientation) -> Image:
    return rgb if orientation == "upright" else cv2.flip(rgb, _FLIPS[orientation])


class OrientationWatch:
    """Notices that the latest photographs all look like the other eye than their labels say."""

    def __init__(self, setting: Orientation) -> None:
        self._setting = setting
        self._seen: deque[tuple[bool, float]] = deque(maxlen=_REMEMBERED)

    def note(self, label: Eye, verdict: Verdict) -> None:
        """`label` is the eye that the file's tags or name state."""
        marks = verdict.landmarks
        if label != Eye.UNKNOWN and verdict.view == View.MACULA and marks and marks.disc and marks.fovea:
            self._seen.append((verdict.eye_conflict, marks.fovea[1] - marks.disc[1]))

    @property
    def advice(self) -> str | None:
        drops = [drop for conflict, drop in self._seen if conflict]
        if len(drops) < max(_ENOUGH, _SHARE * len(self._seen)):
            return None
        likely: Orientation = "upright"
        if self._setting == "upright":
            likely = "mirrored" if sum(drops) > 0 else "upside-down"  # a fovea lies a little below its disc
        return (
            "The latest photographs look like the other eye than their labels say. "
            f'If the labels are right, set camera.orientation = "{likely}".'
        )
