"""Each detector of a bundle against real labels, on test photographs."""

import math

import cv2
import numpy as np

from appliance.capture.opening import open_retina
from appliance.common.arrays import Floats, Ints
from appliance.detectors import run_detectors
from appliance.detectors.field import Field
from appliance.detectors.lesions import KINDS, lesion_logits
from appliance.detectors.paper import vessels
from appliance.detectors.retina import SIDE, square_to_frame
from export.evaluation import screener_for
from export.papers import pair_search
from export.papers.tables import table
from export.public_data import MASK_FOLDERS, PublicPhoto, childrens_photos, graded_photos, masked_photos, read_mask
from export.studies import Study

_DISC_RADIUS = 0.0765  # of the field's diameter: about the mean of IDRiD's disc masks
_LEVELS = 2000


def _onto_frame(square: Floats, field: Field, shape: tuple[int, ...]) -> Floats:
    """The inverse of `cut_square`."""
    return cv2.warpAffine(square, square_to_frame(field, len(square)), (shape[1], shape[0]))


def _landmark_errors(bundle: str, photo: PublicPhoto) -> list[float]:
    """In disc radii."""
    own = screener_for(bundle).bundle
    picture, field, retina = open_retina(photo.path.read_bytes())
    found = run_detectors(
        {"appearance", "vessels", "optic_disc", "macula", "survey"} & set(own.manifest.detectors), retina, own.toolkit
    )
    errors = []
    for name, point in (("disc", found.disc), ("fovea", found.fovea)):
        x, y = (picture.scale * float(photo.labels[f"{name}_{axis}"]) for axis in "xy")
        truth = ((x - field.x) / field.radius_x / 2 + 0.5, (y - field.y) / field.radius_y / 2 + 0.5)
        errors.append(math.dist(point, truth) / _DISC_RADIUS if point else math.inf)
    return errors


def _vessel_dice(photo: PublicPhoto) -> float:
    picture, field, retina = open_retina(photo.path.read_bytes())
    truth = read_mask(photo, "vessel") > 0
    found = _onto_frame(vessels.segment(retina).astype(np.float32), field.scaled(1 / picture.scale), truth.shape) > 0.5
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def _pixel_counts(bundle: str, photo: PublicPhoto) -> Ints:
    """For each kind of lesion: unmarked and marked pixels at each level of the map, at the camera's full size."""
    picture, field, retina = open_retina(photo.path.read_bytes())
    counts = []
    maps = lesion_logits(retina, retina.lesion_planes(SIDE), screener_for(bundle).bundle.toolkit)
    for logits, folder in zip(maps, MASK_FOLDERS, strict=True):
        truth = read_mask(photo, folder) > 0
        pixels = cv2.resize(logits.transpose(2, 0, 3, 1).reshape(2 * logits.shape[-1], -1), (SIDE, SIDE))
        levels = np.clip((pixels + 12) / 24, 0, 1) * (_LEVELS - 1) * (retina.mask() > 0)
        full = _onto_frame(levels, field.scaled(1 / picture.scale), truth.shape).astype(np.uint16)
        counts.append([np.bincount(full[side], minlength=_LEVELS) for side in (~truth, truth)])
    return np.array(counts)


def run(study: Study) -> str:
    manifest, workers = screener_for(study.bundle).bundle.manifest, study.workers
    located = [photo for photo in graded_photos(study.data) if (photo.camera, photo.role) == ("idrid", "test")]
    errors = np.array(workers.map(_landmark_errors, [(study.bundle, photo) for photo in located], "Landmarks"))
    rows = [
        [f"{name} within one disc radius, IDRiD test", f"{np.mean(own <= 1):.1%}"]
        for name, own in zip(("Disc", "Fovea"), errors.T, strict=True)
    ]
    marked = [photo for photo in masked_photos(study.data) if photo.role == "test"]
    if "vessels" in manifest.detectors:
        dice = workers.map(_vessel_dice, [(photo,) for photo in childrens_photos(study.data)], "Vessels")
        rows.append(["Vessel Dice, CHASE", f"{np.mean(dice):.3f}"])
    for lesion, pairs in manifest.pairs.items():
        curve = pair_search.froc(pair_search.collect(marked, lesion, pairs, workers), list(range(len(pairs))))
        found = ", ".join(f"{value:.2f}" for value in pair_search.sensitivities(curve))
        rows.append(
            [
                f"FROC of {lesion}: sensitivity at {pair_search.FALSE_POSITIVES} false blobs a photograph",
                found,
            ]
        )
    if "lesions" in manifest.detectors:
        counts = np.sum(workers.map(_pixel_counts, [(study.bundle, photo) for photo in marked], "Lesions"), axis=0)[
            ..., ::-1
        ]
        precision = counts[:, 1].cumsum(axis=1) / np.maximum(counts.sum(axis=1).cumsum(axis=1), 1)
        areas = (precision * counts[:, 1]).sum(axis=1) / counts[:, 1].sum(axis=1)
        rows += [
            [f"AUPR at full size, {name.replace('_', ' ')}", f"{area:.3f}"]
            for name, area in zip([*KINDS, "mean"], [*areas, areas.mean()], strict=True)
        ]
    return table("Detectors", ["Measure", "Value"], rows)
