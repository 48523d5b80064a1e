"""Training photographs held in memory as squares, and random views of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from appliance.capture.decode import decode
from appliance.common.arrays import Floats, Image, Ints
from appliance.detectors.field import Field, find_field
from appliance.detectors.retina import Retina, cut_square, resize
from export.cameras import with_drusen, worn_camera
from export.public_data import MASK_FOLDERS, PublicPhoto, read_mask

_UNCHANGED = 64  # a stain's value where it leaves the photograph as it is
_WITH_DRUSEN = 0.25


@dataclass(frozen=True)
class Sample:
    photo: PublicPhoto
    field: Field
    square: Image
    mask: Image
    lesions: Image | None  # (side, side, 4), 0-255


class Stain(NamedTuple):
    """A photograph's lesions as a filter to lay over another eye."""

    ratio: Image
    lesions: Image
    blobs: Ints  # a number for each lesion or cluster, and 0 between them


class View(NamedTuple):
    retina: Retina
    lesions: Image  # blank if the sample has no masks
    pose: Floats  # from the sample's pixels to the view's


def load(photo: PublicPhoto, side: int, masks: bool = False) -> Sample:
    frame = decode(photo.path.read_bytes()).rgb
    field = find_field(frame)
    retina = Retina.from_frame(frame, field, side)
    lesions = cut_square(np.dstack([read_mask(photo, kind) for kind in MASK_FOLDERS]), field, side) if masks else None
    return Sample(photo, field, retina.rgb(side), retina.mask(side), lesions)


def stain(sample: Sample, side: int) -> Stain:
    assert sample.lesions is not None
    square, lesions = resize(sample.square, side).astype(np.float32), resize(sample.lesions, side)
    covered = cv2.dilate((lesions.max(axis=2) > 40).astype(np.float32), np.ones((3, 3), np.uint8))
    clear = ((1 - covered) * (resize(sample.mask, side) > 0))[..., None]
    lit = np.dstack([square * clear, clear])
    around = cv2.GaussianBlur(lit, (0, 0), side / 200) + 0.02 * cv2.GaussianBlur(lit, (0, 0), side / 40)
    ratio = (square + 16) / (around[..., :3] / (around[..., 3:] + 1e-6) + 16)
    ratio = 1 + (ratio - 1) * cv2.GaussianBlur(covered, (0, 0), side / 1200)[..., None]
    blobs = cv2.connectedComponents(cv2.dilate(covered.astype(np.uint8), np.ones((3, 3), np.uint8)))[1]
    return Stain(np.clip(ratio * _UNCHANGED + 0.5, 0, 255).astype(np.uint8), lesions, blobs)


def thinned(whole: Stain, most: int, rng: Generator) -> Stain:
    """From one to `most` of its lesions, and fainter: early disease is what is hard to see."""
    kept = np.zeros(whole.blobs.max() + 1, np.uint8)
    kept[rng.integers(1, len(kept), round(most ** rng.random()))] = 1
    keep, depth = kept[whole.blobs], rng.uniform(0.7, 1.1)
    ratio = cv2.convertScaleAbs(whole.ratio, alpha=depth, beta=_UNCHANGED * (1 - depth))
    return Stain(cv2.copyTo(ratio, keep, np.full_like(ratio, _UNCHANGED)), cv2.copyTo(whole.lesions, keep), whole.blobs)


def _pose(source: int, side: int, rng: Generator, zoom: float) -> Floats:
    """A random turn, mirror and zoom about the centre."""
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else rng.normal(0, 10)
    pose = cv2.getRotationMatrix2D((0, 0), angle, zoom * side / source) * [rng.choice([-1, 1]), 1, 1]
    pose[:, 2] = (side - 1) / 2 - pose[:, :2] @ np.full(2, (source - 1) / 2)
    return np.asarray(pose)


def with_stain(sample: Sample, laid: Stain, rng: Generator) -> Sample:
    """A healthy sample with another eye's lesions laid over it.

    One eye with and without lesions teaches that the lesions make the disease, not the camera.
    """
    side = len(sample.square)
    pose = _pose(len(laid.ratio), side, rng, rng.uniform(0.85, 1.1))
    ratio = cv2.warpAffine(laid.ratio, pose, (side, side), borderValue=(_UNCHANGED,) * 3)
    lesions = cv2.warpAffine(laid.lesions, pose, (side, side))
    square = cv2.multiply(sample.square, ratio, scale=1 / _UNCHANGED)
    return replace(sample, square=square, lesions=cv2.bitwise_and(lesions, lesions, mask=sample.mask))


def aged(sample: Sample, rng: Generator) -> Sample:
    return replace(sample, square=with_drusen(sample.square, rng)) if rng.random() < _WITH_DRUSEN else sample


def random_view(sample: Sample, side: int, rng: Generator, zoom: tuple[float, float]) -> View:
    """The sample through a simulated camera."""
    pose = _pose(len(sample.square), side, rng, rng.uniform(*zoom))
    square = cv2.warpAffine(sample.square, pose, (side, side))
    square = worn_camera(square, sample.field.diameter, rng)
    mask = cv2.warpAffine(sample.mask, pose, (side, side), flags=cv2.INTER_NEAREST)
    if rng.random() < 0.15:  # some cameras cut the circle's top and bottom
        cut = int(side * rng.uniform(0.02, 0.12))
        mask[:cut] = mask[-cut:] = 0
    lesions = np.zeros((side, side, 4), np.uint8)
    if sample.lesions is not None:
        cv2.copyTo(cv2.warpAffine(sample.lesions, pose, (side, side)), mask, lesions)
    return View(Retina(square, mask, sample.field.diameter), lesions, pose)
