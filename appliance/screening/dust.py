"""A camera's fixed specks, learned with no labels from its photographs of different eyes, and divided out.

Specks keep their place on the sensor while the retina's circle wanders, so everything here is on a grid over
the whole frame. It keeps two running means and no photograph: how often each place is darker than its
surroundings, and by how much.
"""

import io
from collections import deque
from typing import Self

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image
from appliance.detectors.field import Field
from appliance.detectors.retina import SIDE, Retina, resize, square_to_frame

_FORMAT = 1
GRID = 640
_AROUND = (19, 19)
_MEMORY = 24  # photographs
_FEWEST = 20  # before any speck is believed
_DARKER = 0.02
_MOSTLY = 0.72  # of the photographs must be darker at a speck; one eye taken ten times gives under half
_DEEPEST = 0.35  # of the light; a speck never accounts for more
_SAME_EYE = 0.35  # correlation between the vessels of two photographs
_RECENT = 40
_GONE = 0.3  # of their usual depth, under which the specks are taken to have been wiped off
_DEEP = 0.05  # enough to pass for a lesion
_DIRTY = 3  # such specks

Speck = tuple[int, int, int]  # row and column on the grid, and depth in thousandths


class Shade:
    """How much of its surroundings' light each place in one photograph lacks."""

    def __init__(self, frame: Image, field: Field) -> None:
        across, down = GRID / frame.shape[1], GRID / frame.shape[0]
        self.field = Field(
            x=field.x * across,
            y=field.y * down,
            radius_x=field.radius_x * across,
            radius_y=field.radius_y * down,
            top=field.top * down,
            bottom=field.bottom * down,
        )
        # Dust dims red as it does green, and vessels hardly do.
        red, green, _ = cv2.split(resize(frame, GRID))
        light: Floats = cv2.addWeighted(red, 0.3, green, 0.7, 1, dtype=cv2.CV_32F)
        inside = cv2.erode(self.field.mask(GRID, GRID), np.ones(_AROUND, np.uint8))
        self.depth: Floats = (1 - light / cv2.blur(light, _AROUND)) * (inside > 0)

    def likeness(self) -> Floats:
        """The large vessels, coarse enough to survive a small move of the eye, with unit length."""
        coarse = cv2.resize(np.abs(self.depth), (40, 40), interpolation=cv2.INTER_AREA)
        inner = cv2.erode((coarse > 0).view(np.uint8), np.ones((5, 5), np.uint8))
        detail = (coarse - cv2.blur(coarse, (5, 5))) * inner
        unit: Floats = detail.ravel() / (np.linalg.norm(detail) + 1e-9)
        return unit


class Dust:
    def __init__(self) -> None:
        self.seen = 0
        self._often, self._depth = np.zeros((2, GRID, GRID), np.float32)
        self._recent: deque[Floats] = deque(maxlen=_RECENT)
        self._specks: Floats = np.zeros((GRID, GRID), np.float32)  # the depth where there is a speck, else 0

    def learn(self, shade: Shade) -> None:
        """From a gradable photograph as the camera took it. An eye seen lately teaches nothing more."""
        likeness = shade.likeness()
        if any(likeness @ earlier > _SAME_EYE for earlier in self._recent):
            return
        self._recent.append(likeness)
        self.seen += 1
        rate = 1 / min(self.seen, _MEMORY)
        cv2.accumulateWeighted((shade.depth > _DARKER).view(np.uint8), self._often, rate)
        cv2.accumulateWeighted(np.clip(shade.depth, -_DEEPEST, _DEEPEST), self._depth, rate)
        self._find_specks()

    def _find_specks(self) -> None:
        if self.seen >= _FEWEST:
            fixed = cv2.dilate((self._often > _MOSTLY).view(np.uint8), np.ones((3, 3), np.uint8))
            self._specks = np.maximum(self._depth, 0) * fixed

    def wipe(self, retina: Retina, shade: Shade) -> Retina:
        """The retina without the specks. Each is given back only its own depth, so a lesion under it stays."""
        if np.vdot(shade.depth, self._specks) <= _GONE * np.vdot(self._specks, self._specks):
            return retina
        # Never brighter than its surroundings, or a speck that has gone would come back as an exudate.
        on_grid = np.minimum(self._specks, np.maximum(shade.depth, 0))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        depth = cv2.warpAffine(on_grid, square_to_frame(shade.field, SIDE), (SIDE, SIDE), flags=flags).ravel()
        pixels, places = retina.rgb().reshape(-1, 3).copy(), np.flatnonzero(depth > 0)
        pixels[places] = np.minimum(255, pixels[places] / (1 - depth[places, None]) + 0.5)
        return Retina(pixels.reshape(SIDE, SIDE, 3), retina.mask(), retina.resolution)

    def _deep_specks(self) -> Floats:
        centres: Floats = cv2.connectedComponentsWithStats((self._specks > _DEEP).view(np.uint8))[3][1:]
        return centres

    @property
    def needs_cleaning(self) -> bool:
        return len(self._deep_specks()) >= _DIRTY

    def picture(self, aspect: float) -> Image:
        """The frame, `aspect` times as wide as high, in grey with each speck darkened and ringed."""
        grey = cv2.resize(225 * np.clip(1 - 5 * self._specks, 0, 1), (round(GRID * aspect), GRID)).astype(np.uint8)
        canvas: Image = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
        for x, y in self._deep_specks():
            cv2.circle(canvas, (round(x * aspect), round(y)), 11, (200, 30, 30), 2, cv2.LINE_AA)
        return canvas

    def specks(self) -> list[Speck]:
        depths = (1000 * self._specks).round().astype(int)
        return [(row, column, int(depths[row, column])) for row, column in np.argwhere(depths).tolist()]

    @classmethod
    def of_specks(cls, specks: list[Speck]) -> Self:
        dust = cls()
        for row, column, depth in specks:
            dust._specks[row, column] = min(depth / 1000, _DEEPEST)
        return dust

    def to_bytes(self) -> bytes:
        """Until enough eyes are mixed in, the means would show one patient's vessels, so nothing is saved."""
        buffer, mixed = io.BytesIO(), self.seen >= _FEWEST
        means = np.where(mixed, np.array([self._often, self._depth], np.float16), 0)
        np.savez(buffer, format=_FORMAT, seen=self.seen * mixed, means=means)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        dust, stored = cls(), np.load(io.BytesIO(content))
        if stored["format"] == _FORMAT:
            dust.seen, (dust._often, dust._depth) = int(stored["seen"]), stored["means"].astype(np.float32)
            dust._find_specks()
        return dust
