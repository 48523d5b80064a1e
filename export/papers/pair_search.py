"""Chooses the (preprocessing, candidate extractor) pairs by their FROC against IDRiD's masks."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from appliance.capture.opening import open_retina
from appliance.common.arrays import Floats, Ints
from appliance.detectors import run_detectors
from appliance.detectors.findings import Toolkit
from appliance.detectors.paper import exudates, microaneurysms, pairs
from appliance.detectors.paper.preprocessing import PREPROCESSINGS
from appliance.detectors.retina import SIDE, cut_square
from export.extraction import Workers
from export.public_data import PublicPhoto, read_mask

Pair = tuple[str, str]
LESIONS = {"microaneurysms": ("MA", microaneurysms.EXTRACTORS), "exudates": ("EX", exudates.EXTRACTORS)}
FALSE_POSITIVES = (1, 2, 4, 8, 16, 32)  # for each photograph
_ENSEMBLE_SIZE = {"microaneurysms": 6, "exudates": 8}  # as many as the features have confidence levels


@dataclass(frozen=True)
class Blobs:
    """The blobs of all pairs' candidates in one photograph."""

    found_by: Ints  # (blobs, pairs), 0 or 1
    touches: Ints  # rows of (blob, lesion)
    lesions: int


def _blobs(photo: PublicPhoto, lesion: str, tried: list[Pair]) -> Blobs:
    cv2.setNumThreads(1)
    picture, outline, retina = open_retina(photo.path.read_bytes())
    folder, extractors = LESIONS[lesion]
    found = pairs.candidates(tried, extractors, retina, run_detectors(["vessels", "optic_disc"], retina, Toolkit()))
    count, blobs = cv2.connectedComponents(np.maximum.reduce(found))
    marked = cut_square(read_mask(photo, folder), outline.scaled(1 / picture.scale), SIDE) > 40
    lesions, truth = cv2.connectedComponents(marked.view(np.uint8))
    found_by = np.array([np.bincount(blobs[own > 0].astype(int), minlength=count) > 0 for own in found]).T
    both = marked & (blobs > 0)
    return Blobs(found_by.astype(np.uint8), np.unique(np.column_stack([blobs[both], truth[both]]), axis=0), lesions - 1)


def collect(photos: list[PublicPhoto], lesion: str, tried: list[Pair], workers: Workers) -> list[Blobs]:
    return workers.map(_blobs, [(photo, lesion, tried) for photo in photos], f"Finding {lesion}")


def froc(photographs: list[Blobs], subset: list[int]) -> Floats:
    """A row for each confidence level, strictest first: false positives a photograph, and sensitivity."""
    levels = np.arange(len(subset), 0, -1)[:, None]
    false, hits = np.zeros(len(subset)), np.zeros(len(subset))
    for blobs in photographs:
        votes = blobs.found_by[:, subset].sum(axis=1)
        false += (np.delete(votes, blobs.touches[:, 0]) >= levels).sum(axis=1)
        best = np.zeros(blobs.lesions + 1)
        np.maximum.at(best, blobs.touches[:, 1], votes[blobs.touches[:, 0]])
        hits += (best >= levels).sum(axis=1)
    return np.column_stack([false / len(photographs), hits / sum(blobs.lesions for blobs in photographs)])


def sensitivities(curve: Floats) -> Floats:
    """Sensitivity at each of `FALSE_POSITIVES`."""
    values: Floats = np.interp(FALSE_POSITIVES, [0, *curve[:, 0]], [0, *curve[:, 1]])
    return values


def choose_pairs(photos: list[PublicPhoto], workers: Workers) -> dict[str, list[Pair]]:
    """Greedy forward search on the mean of those sensitivities."""
    chosen = {}
    for lesion, (_, extractors) in LESIONS.items():
        tried = list(product(PREPROCESSINGS, extractors))
        photographs = collect(photos, lesion, tried, workers)
        subset: list[int] = []
        while len(subset) < _ENSEMBLE_SIZE[lesion]:
            scores = {
                index: sensitivities(froc(photographs, [*subset, index])).mean()
                for index in range(len(tried))
                if index not in subset
            }
            subset.append(max(scores, key=scores.__getitem__))
        chosen[lesion] = [tried[index] for index in subset]
    return chosen
