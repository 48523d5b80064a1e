"""Finds the camera's field, the lit circle that holds the retina, on any frame."""

import math
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from appliance.common.arrays import Floats, Image

_SIDE = 320  # longer side of the thumbnail that is searched
_TRIALS = 96
_ON_EDGE = 1.2  # thumbnail pixels
_ASPECT = (0.66, 1.5)  # exports that squeeze the frame to a square leave an ellipse


@dataclass(frozen=True)
class Field:
    """An upright ellipse, less what the camera cut off above `top` and below `bottom`, or a strip at its sides.

    Pixel (0, 0) covers the square from 0 to 1 on both axes.
    """

    x: float
    y: float
    radius_x: float
    radius_y: float
    top: float
    bottom: float
    left: float = -math.inf
    right: float = math.inf

    @property
    def diameter(self) -> float:
        return self.radius_x + self.radius_y

    @classmethod
    def inscribed(cls, side: int, top: float, bottom: float) -> Field:
        return cls(side / 2, side / 2, side / 2, side / 2, top, bottom)

    @classmethod
    def across(cls, height: int, width: int) -> Field:
        """For a frame that shows no rim."""
        radius = max(height, width) / 2
        return cls(width / 2, height / 2, radius, radius, 0, height)

    def scaled(self, factor: float) -> Field:
        return Field(*(value * factor for value in astuple(self)))

    def moved(self, across: float, down: float) -> Field:
        shifts = (across, down, 0, 0, down, down, across, across)
        return Field(*(value + shift for value, shift in zip(astuple(self), shifts, strict=True)))

    def mask(self, height: int, width: int, margin: float = 0.0) -> Image:
        """255 inside the field; `margin` trims that share of the radius from every edge."""
        mask = np.zeros((height, width), np.uint8)
        axes = (2 * self.radius_x * (1 - margin), 2 * self.radius_y * (1 - margin))
        cv2.ellipse(mask, ((self.x - 0.5, self.y - 0.5), axes, 0), 255, cv2.FILLED)
        trim = margin * self.radius_y
        mask[: max(0, round(self.top + trim))] = 0
        mask[max(0, round(self.bottom - trim)) :] = 0
        mask[:, : round(np.clip(self.left + trim, 0, width))] = 0
        mask[:, round(np.clip(self.right - trim, 0, width)) :] = 0
        return mask


def thumbnail_of(image: Image, side: int = _SIDE) -> tuple[Image, int]:
    """The middle pixel of each square of the frame, and those squares' side."""
    step = max(1, max(image.shape[:2]) // side)
    rows = np.ascontiguousarray(image[step // 2 :: step])
    return rows.take(range(step // 2, image.shape[1], step), axis=1), step


def find_field(image: Image) -> Field:
    """The field of an RGB frame. A frame with no border gets the circle across its longer side."""
    height, width = image.shape[:2]
    thumbnail, step = thumbnail_of(image)
    outline = _outline(thumbnail) if min(thumbnail.shape[:2]) >= 8 else None
    if outline is not None:
        inside = ((outline > 2) & (outline < np.array(thumbnail.shape[1::-1]) - 2)).all(axis=1)
        ellipse = fit_ellipse(outline[inside], outline)
        if ellipse is not None:
            top, bottom = outline[:, 1].min() - 0.5, outline[:, 1].max() + 0.5
            return Field(*map(float, (*ellipse, top, bottom))).scaled(step)
    return Field.across(height, width)


def _outline(thumbnail: Image) -> Floats | None:
    """The edge of the largest region that differs from the border, whatever the border's colour."""
    smooth = cv2.blur(thumbnail, (3, 3))
    corners = smooth[np.ix_([1, 2, 3, -4, -3, -2], [1, 2, 3, -4, -3, -2])].reshape(-1, 3)
    border = np.median(corners, axis=0)
    red, green, blue = cv2.split(cv2.absdiff(smooth, (*border.tolist(), 0.0)))  # type: ignore[call-overload]
    difference = cv2.max(cv2.max(red, green), blue)
    level = max(4.0, 0.1 * float(np.percentile(difference[::4, ::4], 80)))
    lit: Image = (difference > level).astype(np.uint8)
    lit = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))  # drops burned-in text
    lit = cv2.erode(lit, np.ones((3, 3), np.uint8))  # takes back what the blur spread
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    return max(contours, key=cv2.contourArea)[:, 0].astype(np.float64) + 0.5


def fit_ellipse(edge: Floats, outline: Floats) -> Floats | None:
    """RANSAC, since a shadow, a notch or a cut takes much of the outline off the true edge."""
    if len(edge) < 24:
        return None
    origin = edge.mean(axis=0)
    edge, outline = edge[::2] - origin, outline[::4] - origin
    samples = edge[np.random.default_rng(0).integers(len(edge), size=(_TRIALS, 4))]
    candidates = np.concatenate(
        [ellipses_through(samples[:, :3], circle=True), ellipses_through(samples, circle=False)]
    )
    on_edge = np.abs(distances(candidates, edge)) < _ON_EDGE
    spilled = (distances(candidates, outline) > 3 * _ON_EDGE).mean(axis=1)
    aspect = candidates[:, 2] / candidates[:, 3]
    plausible = (aspect > _ASPECT[0]) & (aspect < _ASPECT[1])
    plausible &= candidates[:, 2] < np.ptp(outline, axis=0).max()
    score = np.where(plausible, on_edge.mean(axis=1) - 2 * spilled, -1)
    score[_TRIALS:] -= 0.1  # an ellipse must fit clearly better than a circle
    best = int(score.argmax())
    if score[best] < 0.15:
        return None
    ellipse: Floats = ellipses_through(edge[on_edge[best]][None], circle=best < _TRIALS)[0]
    ellipse += [*origin, 0.5, 0.5]
    return ellipse


def ellipses_through(points: Floats, circle: bool) -> Floats:
    """For each set of points, the least-squares (x, y, radius x, radius y)."""
    x, y = points[..., 0], points[..., 1]
    columns = [x, y, np.ones_like(x)] + ([] if circle else [-(y**2)])
    design = np.stack(columns, axis=-1)
    normal = design.mT @ design + 1e-6 * np.eye(len(columns))
    fit = np.linalg.solve(normal, design.mT @ (x**2 + y**2)[..., None])[..., 0]
    squeeze = np.ones(len(fit)) if circle else np.maximum(1 + fit[:, 3], 1e-3)
    centre_x, centre_y = fit[:, 0] / 2, fit[:, 1] / (2 * squeeze)
    radius = np.sqrt(np.maximum(fit[:, 2] + centre_x**2 + squeeze * centre_y**2, 1e-3))
    return np.stack([centre_x, centre_y, radius, radius / np.sqrt(squeeze)], axis=1)


def distances(ellipses: Floats, points: Floats) -> Floats:
    """Approximate distance of each point from each ellipse; positive outside."""
    x, y, radius_x, radius_y = ellipses.T[..., None]
    # The squared reach, expanded so that one matrix product gives it for every pair.
    weight_x, weight_y = radius_x**-2, radius_y**-2
    terms = np.hstack([weight_x, weight_y, -2 * x * weight_x, -2 * y * weight_y, x**2 * weight_x + y**2 * weight_y])
    found: Floats = terms @ np.vstack([points.T**2, points.T, np.ones(len(points))])
    np.sqrt(np.abs(found, out=found), out=found)
    found -= 1
    found *= (radius_x + radius_y) / 2
    return found
