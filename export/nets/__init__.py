"""Trains the three networks of the default bundle. Needs the `nets` extra."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from appliance.common.errors import UserError
from appliance.detectors.survey import planes
from appliance.screening.onnx_model import OnnxModel
from export.estimators.base import OPSET
from export.extraction import NETWORKS, retina_of
from export.nets import grader, lesions, survey, teacher
from export.public_data import masked_photos, training_photos


def halve(content: bytes) -> bytes:
    """Store the larger weights in 16 bits, for the clinic's line. onnxruntime widens them as it loads."""
    model = onnx.load_from_string(content)
    for weights in model.graph.initializer:
        name, values = weights.name, onnx.numpy_helper.to_array(weights)
        if values.dtype == np.float32 and values.size > 10_000:
            weights.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    halved: bytes = model.SerializeToString()
    return halved


def write_network(net: nn.Module, path: Path, data: Path) -> Path:
    """Convert, and refuse the result unless it agrees with the network on a real photograph."""
    example = torch.from_numpy(planes(retina_of(masked_photos(data)[0].path))[None])
    sizes = None if isinstance(net, survey.SurveyNet) else {"planes": {2: "height", 3: "width"}}
    buffer = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            net.eval(),
            (example,),
            buffer,
            input_names=["planes"],
            dynamic_axes=sizes,
            opset_version=OPSET,
            dynamo=False,
        )
        expected, content = net(example).numpy(), halve(buffer.getvalue())
    for model, tolerance in ((buffer.getvalue(), 5e-3), (content, 0.02)):  # only rounding earns the wider one
        if not np.allclose(OnnxModel(model)(example.numpy()), expected, atol=tolerance):
            raise UserError(f"{path.stem}: its ONNX output differs from its source; export refused")
    path.write_bytes(content)
    return path


def train_all(data: Path, work: Path, steps: int | None = None) -> dict[str, Path]:
    """Each network as an ONNX file in `work`. Run again, it goes on from the checkpoints there.

    `steps` cuts every schedule short, to try the code.
    """
    work = work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    paths = {name: work / f"{name}.onnx" for name in NETWORKS}

    def lessons() -> list[teacher.Lesson]:
        return teacher.teach(training_photos(data), paths["lesions"], work, steps or teacher.STEPS)

    trainers: dict[str, Callable[[], nn.Module]] = {
        "lesions": lambda: lesions.train(data, work, steps or lesions.STEPS),
        "grader": lambda: grader.train(data, work, lessons(), steps or grader.STEPS),
        "survey": lambda: survey.train(data, work, steps or survey.STEPS),
    }
    for name, trainer in trainers.items():
        if not paths[name].exists():
            torch.manual_seed(0)
            write_network(trainer(), paths[name], data)
    return paths
