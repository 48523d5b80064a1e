"""The retina cut out square: what every detector starts from."""

from functools import cached_property

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image
from appliance.detectors.field import Field, find_field

SIDE = 1024  # no detector looks closer than this
_MARGIN = 0.025  # of the radius; the rim is a strong edge and holds nothing readable
_BACKGROUND_SIDE = 128


def resize(image: Image, side: int) -> Image:
    """Resample a square without aliasing."""
    # OpenCV's area filter is fast only at whole ratios, so halve, then interpolate what is left.
    while image.shape[0] >= 2 * side:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image[: 2 * half[1], : 2 * half[0]], half, interpolation=cv2.INTER_AREA)
    return image if image.shape[:2] == (side, side) else cv2.resize(image, (side, side))


def square_to_frame(field: Field, side: int) -> Floats:
    """The affine map from the square's pixels to the frame's."""
    step_x, step_y = 2 * field.radius_x / side, 2 * field.radius_y / side
    return np.array(
        [
            [step_x, 0, field.x - field.radius_x + (step_x - 1) / 2],
            [0, step_y, field.y - field.radius_y + (step_y - 1) / 2],
        ]
    )


def cut_square(image: Image, field: Field, side: int) -> Image:
    """The field's bounding box, as a square of `side` pixels; black where the frame ends."""
    while field.diameter >= 2.2 * side and min(image.shape[:2]) > 3:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        field = field.scaled(0.5)
    return cv2.warpAffine(
        image, square_to_frame(field, side), (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )


class Retina:
    """A square RGB picture whose inscribed circle is the field, with cached views of it.

    `resolution` is the field's diameter in the camera's own pixels.
    """

    def __init__(self, square: Image, mask: Image, resolution: float) -> None:
        self.resolution = resolution
        self._pictures = {len(square): square}
        self._masks = {len(mask): mask}

    @classmethod
    def from_frame(cls, frame: Image, field: Field | None = None, side: int = SIDE, scale: float = 1.0) -> Retina:
        """`scale` is the frame's size as a share of the camera's, if it was decoded smaller."""
        field = field or find_field(frame)
        zoom_x, zoom_y = side / (2 * field.radius_x), side / (2 * field.radius_y)
        half = side / 2
        top, bottom = (half + (edge - field.y) * zoom_y for edge in (field.top, field.bottom))
        mask = Field.inscribed(side, top, bottom).mask(side, side, _MARGIN)
        mask[:, : max(0, round(half - field.x * zoom_x + _MARGIN * half))] = 0
        mask[:, max(0, round(half + (frame.shape[1] - field.x) * zoom_x - _MARGIN * half)) :] = 0
        return cls(cut_square(frame, field, side), mask, field.diameter / scale)

    def rgb(self, side: int = SIDE) -> Image:
        return _view(self._pictures, side)

    def mask(self, side: int = SIDE) -> Image:
        """255 where the retina shows, else 0."""
        return cv2.threshold(_view(self._masks, side), 250, 255, cv2.THRESH_BINARY)[1]

    @cached_property
    def background(self) -> Floats:
        """The local mean colour, small and smooth, carried on past the rim."""
        weight = self.mask(_BACKGROUND_SIDE).astype(np.float32)[..., None] / 255
        lit = np.dstack([self.rgb(_BACKGROUND_SIDE) * weight, weight])
        blurred = cv2.GaussianBlur(lit, (0, 0), _BACKGROUND_SIDE / 40)
        background: Floats = blurred[..., :3] / (blurred[..., 3:] + 1e-4)
        return background

    @cached_property
    def _median_background(self) -> Floats:
        """As `background`, but it does not sink into a large haemorrhage or rise with a plaque of exudate."""
        inside = self.mask(_BACKGROUND_SIDE)[..., None] > 0
        filled = np.where(inside, self.rgb(_BACKGROUND_SIDE), self.background).astype(np.uint8)
        return cv2.GaussianBlur(cv2.medianBlur(filled, _BACKGROUND_SIDE // 6).astype(np.float32), (0, 0), 1.5)

    @cached_property
    def _gain(self) -> Floats:
        # Blue is nearly black on many cameras, so each channel is judged partly against all three.
        gain: Floats = 1 / (0.5 * self.background + 0.5 * self.background.mean(axis=2, keepdims=True) + 6)
        return gain

    @cached_property
    def contrast(self) -> float:
        """Mean relative depth of the green channel's fine structure, which is mostly vessels."""
        green = self.rgb(256)[..., 1].astype(np.float32)
        detail = np.abs(green - cv2.blur(green, (7, 7))) * cv2.resize(self._gain[..., 1], (256, 256))
        inner = cv2.erode(self.mask(256), np.ones((7, 7), np.uint8))
        return cv2.mean(np.minimum(detail, 0.1), inner)[0]

    def flattened(self, side: int) -> Floats:
        """(3, side, side): each channel's relative difference from the background.

        Dividing by `contrast` makes a pale camera and a vivid one look alike.
        """
        return self._against(self.background, side)

    def lesion_planes(self, side: int) -> Floats:
        """As `flattened`, with large lesions left whole."""
        return self._against(self._median_background, side)

    def _against(self, background: Floats, side: int) -> Floats:
        gain = self._gain * np.float32(0.25 / (self.contrast + 0.008))
        outside = self.mask(side) == 0
        planes = np.empty((3, side, side), np.float32)
        for channel, plane in enumerate(planes):
            values = cv2.extractChannel(self.rgb(side), channel)
            cv2.subtract(values, cv2.resize(background[..., channel], (side, side)), plane, dtype=cv2.CV_32F)
            plane *= cv2.resize(gain[..., channel], (side, side))
            np.clip(plane, -6, 6, out=plane)
            plane[outside] = 0
        return planes


def _view(views: dict[int, Image], side: int) -> Image:
    if side not in views:
        larger = [size for size in views if size > side and size % side == 0]
        views[side] = resize(views[min(larger, default=max(views))], side)
    return views[side]
