"""The preprocessing half of a (preprocessing, candidate extractor) pair. Each gives an 8-bit green channel."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from appliance.common.arrays import Image
from appliance.detectors.retina import SIDE, Retina


def _none(retina: Retina, vessels: Image) -> Image:
    background = cv2.resize(retina.background[..., 1].astype(np.uint8), (SIDE, SIDE))
    return cv2.copyTo(cv2.extractChannel(retina.rgb(), 1), retina.mask(), background)


def _walter_klein(retina: Retina, vessels: Image) -> Image:
    """A polynomial grey-level transform that is steepest at the mean."""
    green = _none(retina, vessels)
    mean = float(np.clip(cv2.mean(green, retina.mask())[0], 1, 254))
    curve = [128 * (np.arange(256) / mean) ** 2, 255 - 127 * ((255 - np.arange(256)) / (255 - mean)) ** 2]
    return cv2.LUT(green, np.where(np.arange(256) <= mean, *curve).astype(np.uint8))


def _clahe(retina: Retina, vessels: Image) -> Image:
    return cv2.createCLAHE(2.5, (8, 8)).apply(_none(retina, vessels))


def _illumination_equalisation(retina: Retina, vessels: Image) -> Image:
    green = _none(retina, vessels)
    return cv2.divide(green, cv2.add(cv2.blur(green, (61, 61)), 8), scale=140)


def _vessel_removal(retina: Retina, vessels: Image) -> Image:
    """Vessels painted over with the retina around them."""
    green = _illumination_equalisation(retina, vessels)
    around = cv2.resize(cv2.medianBlur(cv2.resize(green, (256, 256), interpolation=cv2.INTER_AREA), 11), (SIDE, SIDE))
    return cv2.copyTo(around, cv2.resize(cv2.dilate(vessels, np.ones((3, 3), np.uint8)), (SIDE, SIDE)), green)


PREPROCESSINGS: dict[str, Callable[[Retina, Image], Image]] = {
    "none": _none,
    "walter_klein": _walter_klein,
    "clahe": _clahe,
    "illumination_equalisation": _illumination_equalisation,
    "vessel_removal": _vessel_removal,
}


@dataclass(frozen=True)
class Prepared:
    green: Image
    # Typical depth of fine structure, in grey levels. Extractors measure in it, so that one
    # threshold serves every preprocessing and camera.
    unit: float


def prepare(name: str, retina: Retina, vessels: Image) -> Prepared:
    green = cv2.GaussianBlur(PREPROCESSINGS[name](retina, vessels), (0, 0), 0.8)
    return Prepared(green, cv2.mean(cv2.absdiff(green, cv2.blur(green, (15, 15))), retina.mask())[0] + 0.3)
