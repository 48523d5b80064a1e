"""Training photographs held in memory as squares, and random views of them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from appliance.capture.decode import decode
from appliance.common.arrays import Floats, Image
from appliance.detectors.field import Field, find_field
from appliance.detectors.retina import Retina, cut_square, resize
from export.cameras import another_camera, dirty_optics
from export.public_data import MASK_FOLDERS, PublicPhoto, read_mask

_UNCHANGED = 64  # a stain's value where it leaves the photograph as it is


@dataclass(frozen=True)
class Sample:
    photo: PublicPhoto
    field: Field
    square: Image
    mask: Image
    lesions: Image | None  # (side, side, 4), 0-255


def load(photo: PublicPhoto, side: int, masks: bool = False) -> Sample:
    frame = decode(photo.path.read_bytes()).rgb
    field = find_field(frame)
    retina = Retina.from_frame(frame, field, side)
    lesions = cut_square(np.dstack([read_mask(photo, kind) for kind in MASK_FOLDERS]), field, side) if masks else None
    return Sample(photo, field, retina.rgb(side), retina.mask(side), lesions)


def stain(sample: Sample, side: int) -> tuple[Image, Image]:
    """A photograph's lesions as a filter to lay over another eye, with their masks."""
    assert sample.lesions is not None
    square, lesions = resize(sample.square, side).astype(np.float32), resize(sample.lesions, side)
    covered = cv2.dilate((lesions.max(axis=2) > 40).astype(np.float32), np.ones((3, 3), np.uint8))
    clear = ((1 - covered) * (resize(sample.mask, side) > 0))[..., None]
    lit = np.dstack([square * clear, clear])
    around = cv2.GaussianBlur(lit, (0, 0), side / 200) + 0.02 * cv2.GaussianBlur(lit, (0, 0), side / 40)
    ratio = (square + 16) / (around[..., :3] / (around[..., 3:] + 1e-6) + 16)
    ratio = 1 + (ratio - 1) * cv2.GaussianBlur(covered, (0, 0), side / 1200)[..., None]
    return np.clip(ratio * _UNCHANGED + 0.5, 0, 255).astype(np.uint8), lesions


def _pose(source: int, side: int, rng: Generator, zoom: float) -> Floats:
    """A random turn, mirror and zoom about the centre."""
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else rng.normal(0, 10)
    pose = cv2.getRotationMatrix2D((0, 0), angle, zoom * side / source) * [rng.choice([-1, 1]), 1, 1]
    pose[:, 2] = (side - 1) / 2 - pose[:, :2] @ np.full(2, (source - 1) / 2)
    return np.asarray(pose)


def with_stain(sample: Sample, ratio: Image, lesions: Image, rng: Generator) -> Sample:
    """A healthy sample with another eye's lesions laid over it.

    One eye with and without lesions teaches that the lesions make the disease, not the camera.
    """
    side = len(sample.square)
    pose = _pose(len(ratio), side, rng, rng.uniform(0.85, 1.1))
    ratio = cv2.warpAffine(ratio, pose, (side, side), borderValue=(_UNCHANGED,) * 3)
    lesions = cv2.warpAffine(lesions, pose, (side, side))
    square = cv2.multiply(sample.square, ratio, scale=1 / _UNCHANGED)
    return replace(sample, square=square, lesions=cv2.bitwise_and(lesions, lesions, mask=sample.mask))


def random_view(sample: Sample, side: int, rng: Generator, zoom: tuple[float, float]) -> tuple[Retina, Image]:
    """The sample through a simulated camera, and its lesion masks (blank if it has none)."""
    pose = _pose(len(sample.square), side, rng, rng.uniform(*zoom))
    square = cv2.warpAffine(sample.square, pose, (side, side))
    square = another_camera(dirty_optics(square, rng) if rng.random() < 0.3 else square, sample.field.diameter, rng)
    mask = cv2.warpAffine(sample.mask, pose, (side, side), flags=cv2.INTER_NEAREST)
    if rng.random() < 0.15:  # some cameras cut the circle's top and bottom
        cut = int(side * rng.uniform(0.02, 0.12))
        mask[:cut] = mask[-cut:] = 0
    lesions = np.zeros((side, side, 4), np.uint8)
    if sample.lesions is not None:
        cv2.copyTo(cv2.warpAffine(sample.lesions, pose, (side, side)), mask, lesions)
    return Retina(square, mask, sample.field.diameter), lesions
