"""Simulated bad captures: photographs spoiled past reading, and pictures that are no fundus."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from appliance.common.arrays import Floats, Image
from export.cameras import add_noise, tone

# Each takes a square, a severity and a generator. At 0 the fault is just visible; from
# `UNREADABLE` on, small lesions no longer show.
Spoiler = Callable[[Image, float, Generator], Image]
READABLE, UNREADABLE = 0.25, 0.55


def _blend(image: Image, other: Floats, share: Floats | float) -> Image:
    return np.asarray(np.clip(image + (other - image) * share, 0, 255), np.uint8)


def _grid(side: int) -> tuple[Floats, Floats]:
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    return axis[None, :, None], axis[:, None, None]


def blur(image: Image, severity: float, rng: Generator) -> Image:
    sigma = len(image) / 1024 * 0.9 * 22**severity
    if rng.random() < 0.7:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    reach = 3 * sigma  # the eye moved
    size = 2 * int(reach) + 3
    shift = reach * np.exp(1j * rng.uniform(0, np.pi))
    ends = [(size // 2 + round(sign * shift.real), size // 2 + round(sign * shift.imag)) for sign in (-1, 1)]
    streak = cv2.line(np.zeros((size, size), np.float32), ends[0], ends[1], 1.0)
    return cv2.filter2D(image, -1, streak / streak.sum())


def darken(image: Image, severity: float, rng: Generator) -> Image:
    green = 60 * 0.055**severity
    return add_noise(tone(image, gain=min(1, green / (image[..., 1].mean() * 1.25 + 1))), rng.uniform(0, 1.2), rng)


def haze(image: Image, severity: float, rng: Generator) -> Image:
    kind = rng.random()
    if kind < 0.2:  # overexposed
        return tone(image, gain=(130 + 400 * severity**2) / (image[..., 1].mean() * 1.25 + 1), veil=150 * severity**2)
    light = rng.uniform(130, 255) * np.array([1, rng.uniform(0.7, 1), rng.uniform(0.5, 1)], np.float32)
    if kind < 0.7:
        return _blend(image, light, 1 - 0.06**severity)
    x, y = _grid(len(image))
    reach = np.hypot(x - rng.normal(0, 0.2), y - rng.normal(0, 0.2)) / (0.03 + 1.1 * severity**1.4)
    return _blend(image, np.maximum(light, 225), np.minimum(1, 1.5 * np.exp(-(reach**2))))


def cover(image: Image, severity: float, rng: Generator) -> Image:
    x, y = _grid(len(image))
    angle = rng.uniform(0, 2 * np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    depth = along + rng.uniform(-0.1, 0.3) * (across**2 - 0.3) - (1 - 1.5 * severity)
    lid = rng.uniform(0, 12) if rng.random() < 0.7 else rng.uniform(40, 240)
    return _blend(image, lid * np.array([1, 0.75, 0.6]), np.clip(0.5 + depth / rng.uniform(0.01, 0.35), 0, 1))


SPOILERS: dict[str, Spoiler] = {"blurred": blur, "too_dark": darken, "glare_or_haze": haze, "partly_covered": cover}


def _texture(side: int, rng: Generator) -> Floats:
    slope = rng.uniform(0, 0.8)
    layers = [
        cv2.resize(rng.standard_normal((cells, int(cells * rng.uniform(0.4, 1)) + 1), np.float32), (side, side))
        / cells**slope
        for cells in (4, 8, 16, 32, 64, 128, 256)
    ]
    texture: Floats = np.sum(layers, axis=0)
    return np.atleast_3d(texture / texture.std())


def _colour(rng: Generator, warm: bool) -> list[float]:
    red = rng.uniform(20, 255)
    return [red, red * rng.uniform(0.3, 0.9), red * rng.uniform(0.05, 0.7)] if warm else rng.uniform(0, 255, 3).tolist()


def scene(side: int, rng: Generator) -> Image:
    """Overlapping shapes and textures, which have the statistics of an ordinary picture."""
    warm = rng.random() < 0.7
    image = np.full((side, side, 3), _colour(rng, warm), np.uint8)
    for size in np.sort(side * 0.02 * 40 ** rng.random(int(3 * 40 ** rng.random())))[::-1]:
        centre, colour = rng.uniform(0, side, 2), _colour(rng, warm and rng.random() < 0.9)
        if rng.random() < 0.5:
            cv2.ellipse(
                image, (centre.tolist(), (size, size * rng.uniform(0.1, 1)), rng.uniform(0, 180)), colour, cv2.FILLED
            )
        else:
            cv2.fillPoly(image, [(centre + rng.normal(0, size / 2, (4, 2))).astype(np.int32)], colour)
    textured: Image = np.clip(image * (1 + rng.uniform(0.02, 0.35) * _texture(side, rng)), 0, 255).astype(np.uint8)
    return cv2.GaussianBlur(textured, (0, 0), rng.uniform(0.2, 1.3) * side / 256)


def outer_eye(side: int, rng: Generator) -> Image:
    """Skin, lids, sclera, iris and pupil, perhaps with a red reflex."""
    skin = rng.uniform(90, 240) * np.array([1, rng.uniform(0.6, 0.85), rng.uniform(0.4, 0.7)])
    centre = tuple(int(value) for value in side * rng.normal(0.5, 0.05, 2))
    iris = side * rng.uniform(0.13, 0.4)
    eye = np.full((side, side, 3), rng.uniform(170, 245) * np.array([1, 0.93, 0.88]), np.uint8)
    cv2.circle(eye, centre, int(iris), (rng.uniform(40, 150) * rng.uniform(0.4, 1, 3)).tolist(), cv2.FILLED)
    cv2.circle(
        eye,
        centre,
        int(iris * rng.uniform(0.25, 0.7)),
        _colour(rng, True) if rng.random() < 0.4 else [8, 5, 5],
        cv2.FILLED,
    )
    cv2.circle(eye, (centre[0] + side // 30, centre[1]), side // 60, (255, 255, 255), cv2.FILLED)
    opening = cv2.ellipse(
        np.zeros((side, side), np.uint8),
        (centre, (5 * iris, iris * rng.uniform(1.6, 2.6)), rng.normal(0, 6)),
        1,
        cv2.FILLED,
    )
    image = np.where(opening[..., None], eye, skin) * (1 + rng.uniform(0, 0.1) * _texture(side, rng))
    sharp: Image = np.clip(image, 0, 255).astype(np.uint8)
    return cv2.GaussianBlur(sharp, (0, 0), rng.uniform(0.3, 2) * side / 256)


def oct_scan(side: int, rng: Generator) -> Image:
    """Speckled layers with a foveal dip, in grey or false colour."""
    x, y = _grid(side)
    depth = y + rng.normal(0, 0.15) * x**2 - 0.12 * np.exp(-((x / 0.15) ** 2))
    layers = sum(
        rng.uniform(0.3, 1) * np.exp(-(((depth - at) / rng.uniform(0.01, 0.06)) ** 2))
        for at in rng.uniform(-0.3, 0.3, 7)
    )
    grey = np.clip(150 * (layers + 0.08) * rng.gamma(5, 0.2, (side, side, 1)), 0, 255).astype(np.uint8)
    palette = rng.choice([cv2.COLORMAP_BONE, cv2.COLORMAP_JET, cv2.COLORMAP_HOT])
    return cv2.cvtColor(cv2.applyColorMap(grey, int(palette)), cv2.COLOR_BGR2RGB)
