"""A trained network to an ONNX file with 8-bit arithmetic, checked against its source on real photographs."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process
from torch import nn

from appliance.common.arrays import Floats
from appliance.common.errors import UserError
from appliance.screening.onnx_model import OnnxModel
from export.estimators.base import OPSET

log = logging.getLogger(__name__)
Shrink = Callable[[Path, Path, list[Floats]], None]
_EXACT = 5e-3
_AXES = ("batch", "plane", "height", "width")


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, examples: list[Floats]) -> None:
        self._feeds: Iterator[dict[str, Floats]] = ({"planes": planes[None]} for planes in examples)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def with_fourth_plane(net: Any) -> nn.Module:
    """The same network with a blank fourth plane: onnxruntime's fast 8-bit kernels take planes in fours."""
    stem = net.stages[0][0]
    stem.weight, stem.in_channels = nn.Parameter(nn.functional.pad(stem.weight, (0, 0, 0, 0, 0, 1))), 4
    return nn.Sequential(nn.ConstantPad3d((0, 0, 0, 0, 0, 1), 0), net)


def convolutions_in_8_bits(source: Path, target: Path, examples: list[Floats]) -> None:
    """The last convolution stays in single precision, so that logits do not come in steps."""
    last = [node.name for node in onnx.load(source).graph.node if node.op_type == "Conv"][-1]
    quantization.quantize_static(
        source,
        target,
        _Reader(examples),
        per_channel=True,
        reduce_range=True,  # with 7-bit weights, a processor without VNNI cannot saturate
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=[last],
    )


def products_in_8_bits(source: Path, target: Path, examples: list[Floats]) -> None:
    """Each photograph sets its own ranges, which suits a ConvNeXt's outliers."""
    quantization.quantize_dynamic(source, target, ["MatMul"], per_channel=True, reduce_range=True)


def write_network(
    net: nn.Module,
    path: Path,
    examples: list[Floats],
    shrink: Shrink | None,
    tolerance: float,
    free_axes: tuple[int, ...] = (2, 3),
) -> None:
    """`tolerance` bounds the mean error that `shrink` may add, as a share of the output's deviation."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch, torch.no_grad():
        exact, small = Path(scratch, "exact.onnx"), Path(scratch, "small.onnx")
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            torch.onnx.export(
                net.eval(),
                (torch.from_numpy(examples[0][None]),),
                exact,
                input_names=["planes"],
                dynamic_axes={"planes": {axis: _AXES[axis] for axis in free_axes}},
                opset_version=OPSET,
                dynamo=False,
            )
        expected = np.array([net(torch.from_numpy(planes[None])).numpy() for planes in examples[::4]])
        if not np.allclose(_outputs(exact, examples[::4]), expected, atol=_EXACT):
            raise UserError(f"{path.stem}: its ONNX output differs from its source; export refused")
        if shrink:
            quant_pre_process(exact, exact, skip_symbolic_shape=True)
            shrink(exact, small, examples)
            error = np.abs(_outputs(small, examples[::4]) - expected).mean() / expected.std()
            log.info("%s: 8 bits move its output by %.1f%% of its deviation", path.stem, 100 * error)
            if not error <= tolerance:
                raise UserError(f"{path.stem}: in 8 bits its output is off by {error:.0%}; export refused")
        (small if shrink else exact).replace(path)


def _outputs(path: Path, examples: list[Floats]) -> Floats:
    model = OnnxModel(path)
    return np.array([model(planes[None]) for planes in examples])
