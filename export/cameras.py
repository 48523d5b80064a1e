"""Simulated cameras: the same eye, as another make, setting or export would show it."""

import cv2
import numpy as np
from numpy.random import Generator

from appliance.common.arrays import Floats, Image


def tone(image: Image, gamma: float | Floats = 1.0, gain: float | Floats = 1.0, veil: float | Floats = 0.0) -> Image:
    """Gamma, gain and added light; each is one number, or one for each channel."""
    levels = np.linspace(0, 1, 256)[:, None] * np.ones(3)
    table = np.clip(255 * gain * levels**gamma + veil + 0.5, 0, 255).astype(np.uint8)
    return cv2.LUT(image, table[:, None])


def sharpen(image: Image, amount: float, sigma: float = 1.5) -> Image:
    return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), sigma), -amount, 0)


def add_noise(image: Image, sigma: float, rng: Generator, grain: float = 1.0) -> Image:
    """Sensor noise, part shared by the channels, in grains of `grain` pixels."""
    height, width = image.shape[:2]
    tile = rng.standard_normal((128, 128, 4), np.float32) * (0.7 * sigma)
    tile = cv2.resize(tile[..., :3] + tile[..., 3:], None, fx=grain, fy=grain).round().astype(np.int16)
    noise = np.tile(tile, (height // len(tile) + 1, width // len(tile) + 1, 1))[:height, :width]
    return cv2.add(image, noise, dtype=cv2.CV_8U)


def compress(image: Image, quality: int) -> Image:
    encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
    assert decoded is not None
    return decoded


def another_palette(image: Image, rng: Generator) -> Image:
    """Another exposure, tone curve and colour balance, sometimes with a light veil."""
    if rng.random() > 0.85:
        return image
    colour = np.array(cv2.mean(image)[:3]) / 255 + 0.02
    gamma = np.exp(rng.normal(0, 0.22) + rng.normal(0, 0.07, 3))
    gain = colour ** (1 - gamma) * np.exp(rng.normal(-0.05, 0.2) + rng.normal(0, [0.06, 0.12, 0.3]))
    veil = rng.uniform(0, 40) * rng.uniform(0.5, 1, 3) * (rng.random() < 0.3)
    return tone(image, gamma, gain, veil)


def false_colour(image: Image, rng: Generator) -> Image:
    """As a wide-field laser camera shows the retina: red and green alike, and no blue."""
    red, green, _ = cv2.mean(image)[:3]
    return tone(image, gain=np.array([0.7, 0.7 * rng.uniform(0.7, 1.3) * (red + 1) / (green + 1), rng.uniform(0, 0.4)]))


def dirty_optics(square: Image, rng: Generator) -> Image:
    """Dust, which dims every colour alike, and reflections, which add white. Neither is a lesion."""
    side, square = len(square), square.copy()
    for _ in range(rng.integers(2, 20)):
        dust = rng.random() < 0.65
        radius = side / 1024 * np.exp(rng.uniform(np.log(2), np.log(14 if dust else 70)))
        reach = int(2 * radius) + 2
        x, y = np.clip(rng.normal(side / 2, side / 5, 2), reach, side - reach - 1).astype(int)
        rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1] / radius
        shape = np.exp(-(np.hypot(rows, columns * rng.uniform(0.85, 1.5)) ** rng.uniform(2, 5)))[..., None]
        if rng.random() < 0.25:  # out of focus, a speck becomes a ring
            shape = 4 * shape * (1 - 0.85 * shape) * 0.85
        place = square[y - reach : y + reach + 1, x - reach : x + reach + 1]
        if dust:
            place[:] = place * (1 - rng.uniform(0.05, 0.3) * shape * rng.uniform(0.9, 1.1, 3))
        else:
            tint = (rng.uniform(0.5, 1), 1, rng.uniform(1, 1.5))
            place[:] = np.minimum(255, place + rng.uniform(0.05, 0.5) * place.mean() * shape * tint)
    return square


def with_drusen(square: Image, rng: Generator) -> Image:
    """Round yellow deposits, common in older eyes. They pass for exudates, and say nothing of DR."""
    side, square = len(square), square.copy()
    centre, spread = rng.normal(side / 2, side / 6, 2), side * rng.uniform(0.02, 0.2)
    size, depth = side / 1024 * np.exp(rng.uniform(np.log(2), np.log(7))), rng.uniform(0.12, 0.45)
    tint = np.array([rng.uniform(0.3, 0.8), 1, rng.uniform(0.3, 1)])
    for _ in range(round(50 ** rng.random())):
        radius = size * np.exp(rng.normal(0, 0.3))
        reach = int(2 * radius) + 2
        x, y = np.clip(rng.normal(centre, spread), reach, side - reach - 1).astype(int)
        rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1] / radius
        shape = np.exp(-(np.hypot(rows, columns * rng.uniform(0.8, 1.25)) ** rng.uniform(2, 4)))[..., None]
        place = square[y - reach : y + reach + 1, x - reach : x + reach + 1]
        place[:] = np.minimum(255, place * (1 + depth * rng.uniform(0.5, 1) * shape * tint) + 0.5)
    return square


def shadow(square: Image, rng: Generator) -> Image:
    """A small pupil's dark middle, or a lid's dark edge: uneven light that hides nothing."""
    axis = np.linspace(-1, 1, 32, dtype=np.float32)
    x, y = rng.normal(0, 0.15, 2) if rng.random() < 0.5 else rng.normal(0, 0.8, 2)
    dip = np.exp(-((((axis - x) ** 2 + (axis[:, None] - y) ** 2) / rng.uniform(0.2, 0.7) ** 2) ** rng.uniform(1, 2)))
    light = np.dstack([255 * (1 - rng.uniform(0.2, 0.7) * dip)] * 3).astype(np.uint8)
    return cv2.multiply(square, cv2.resize(light, square.shape[1::-1]), scale=1 / 255)


def worn_camera(square: Image, resolution: float, rng: Generator) -> Image:
    """`another_camera`, now and then with dirty optics or uneven light."""
    square = dirty_optics(square, rng) if rng.random() < 0.45 else square
    return another_camera(shadow(square, rng) if rng.random() < 0.2 else square, resolution, rng)


def another_camera(square: Image, resolution: float, rng: Generator) -> Image:
    """A readable photograph of the same eye, no sharper than the `resolution` that it was taken at."""
    side = len(square)
    size = min(side, int(resolution * 1.1))
    if rng.random() < 0.3:
        size = min(size, int(rng.uniform(420, 1024)))
    image = cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA) if size < side else square
    image = another_palette(image, rng)
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.4) * max(0.7, size / 1024))
    if rng.random() < 0.5:
        image = add_noise(image, rng.uniform(0.5, 3.5), rng, grain=rng.uniform(1, 2))
    if rng.random() < 0.3:
        image = sharpen(image, rng.uniform(0.3, 1.5), rng.uniform(0.8, 2.5))
    if rng.random() < 0.5:
        image = compress(image, int(rng.integers(55, 96)))
    return image if size == side else cv2.resize(image, (side, side))
