"""Trains the four networks of the default bundle. Needs the `nets` extra."""

import math
from pathlib import Path

import torch

from appliance.detectors import run_detectors
from appliance.detectors.findings import Toolkit
from appliance.detectors.grader import SIDE as GRADER_SIDE
from appliance.detectors.retina import SIDE
from appliance.detectors.survey import planes
from appliance.screening.onnx_model import OnnxModel
from export.extraction import NETWORKS, retina_of
from export.nets import close_look, grader, lesions, survey, teacher
from export.nets.conversion import convolutions_in_8_bits, products_in_8_bits, with_fourth_plane, write_network
from export.public_data import training_photos

_EXAMPLES = 40  # photographs that set the 8-bit ranges, and check each conversion


def train_all(data: Path, work: Path, steps: int | None = None) -> dict[str, Path]:
    """Each network as an ONNX file in `work`. Run again, it goes on from the checkpoints there.

    `steps` cuts every schedule short, to try the code; such networks are too flat to hold to a tolerance.
    """
    work = work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    paths, photos = {name: work / f"{name}.onnx" for name in NETWORKS}, training_photos(data)
    retinas = [retina_of(photo.path) for photo in photos[:: math.ceil(len(photos) / _EXAMPLES)]]
    tolerance = math.inf if steps else 0.1

    if not paths["lesions"].exists():
        net = with_fourth_plane(lesions.train(data, work, steps or lesions.STEPS))
        middles = [retina.lesion_planes(SIDE)[:, SIDE // 4 : -SIDE // 4] for retina in retinas]
        write_network(net, paths["lesions"], middles, convolutions_in_8_bits, tolerance)
    toolkit = Toolkit({"lesions": OnnxModel(paths["lesions"])})
    if not paths["close_look"].exists():
        net = with_fourth_plane(close_look.train(data, work, toolkit, steps or close_look.STEPS))
        crops = [crop for retina in retinas for crop in run_detectors(["lesions"], retina, toolkit).close_ups]
        write_network(net, paths["close_look"], crops, convolutions_in_8_bits, tolerance, free_axes=(0,))
    if not paths["grader"].exists():
        lessons = teacher.teach(photos, toolkit, work, steps or teacher.STEPS)
        net = grader.for_8_bits(grader.train(data, work, lessons, steps or grader.STEPS))
        wholes = [retina.lesion_planes(GRADER_SIDE) for retina in retinas]
        write_network(net, paths["grader"], wholes, products_in_8_bits, tolerance)
    if not paths["survey"].exists():
        net = survey.train(data, work, steps or survey.STEPS)
        write_network(net, paths["survey"], [planes(retina) for retina in retinas], None, tolerance)
    return paths
