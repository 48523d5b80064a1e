"""The grader: the whole photograph to five logits, ICDR 1 or more up to ICDR 4, and other disease."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.common.arrays import Floats
from appliance.detectors.grader import SIDE
from appliance.screening.fusion import sigmoid
from export.nets import loop, pools, samples, teacher
from export.public_data import masked_photos, training_photos

STEPS = 7000
_BATCH = 6
_CELL = 16
_LATE_GRID = SIDE // 32
_ANSWER_WEIGHTS = torch.tensor([1.5, 1.5, 0.6, 0.6, 0.8])
_TEACHER_SHARE = 0.25  # of a target whose label is known; where it is not, the teacher's word stands alone
_STAINED, _MARKED = 0.13, 0.03  # shares of the examples


class Grader(nn.Module):
    """A ConvNeXt-atto. `early` ends at stride 16, and `late` at 32."""

    def __init__(self) -> None:
        super().__init__()
        net: Any = timm.create_model("convnext_atto.d2_in1k", pretrained=True, drop_path_rate=0.1)
        self.early = nn.Sequential(net.stem, *net.stages[:3])
        self.late = nn.Sequential(net.stages[3], net.head.norm)
        self.evidence = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(320, teacher.ANSWERS, 1))
        self.extent = nn.Sequential(nn.Dropout(0.2), nn.Linear(320, teacher.ANSWERS))
        # For training only: these tie the features to the lesions, and to what the teacher sees.
        self.lesion_cells = nn.Conv2d(160, 4, 1)
        self.imitation = nn.Conv2d(320, teacher.ANSWERS + teacher.COMPONENTS, 1)
        assert self.lesion_cells.bias is not None
        nn.init.constant_(self.lesion_cells.bias, -4)

    def forward(self, x: Tensor) -> Tensor:
        return self._answer(self.late(self.early(x)))

    def with_maps(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with loop.fast_arithmetic():
            early = self.early(x)
            late = self.late(early).float()
        return (
            self._answer(late),
            self.lesion_cells(functional.normalize(early.float(), dim=1) * 8),
            self.imitation(late),
        )

    def _answer(self, late: Tensor) -> Tensor:
        # One small lesion decides the low grades, and an average over the photograph would drown it.
        strongest = self.evidence(late).flatten(2).topk(4, dim=2).values.mean(dim=2)
        logits: Tensor = strongest + self.extent(late.mean((2, 3)))
        return logits


class _Example(NamedTuple):
    """The input, and three targets, which are NaN where unknown."""

    planes: Floats
    answers: Floats
    cells: Floats
    patches: Floats


class _Examples:
    def __init__(self, data: Path, lessons: list[teacher.Lesson]) -> None:
        self.rng, self.lessons, photos = np.random.default_rng(2), lessons, training_photos(data)
        marked = [samples.load(photo, 2 * SIDE, masks=True) for photo in masked_photos(data) if photo.role == "nets"]
        self.stains = [samples.stain(sample, SIDE) for sample in marked]
        self.marked = [samples.load(sample.photo, 640, masks=True) for sample in marked]
        self.graded = [samples.load(photo, SIDE if photo.camera == "deepdrid" else 640) for photo in photos]
        self.odds, self.healthy_odds = pools.chances(photos), pools.chances(photos, pools.HEALTHY)

    def draw(self) -> _Example:
        rng, chance = self.rng, self.rng.random()
        if chance < _MARKED:
            return self._with_masks(self.marked[rng.integers(len(self.marked))])
        if chance < _MARKED + _STAINED:
            stain = samples.thinned(self.stains[rng.integers(len(self.stains))], 40, rng)
            return self._with_masks(samples.with_stain(self.graded[pools.draw(self.healthy_odds, rng)], stain, rng))
        index = pools.draw(self.odds, rng)
        sample, lesson = self.graded[index], self.lessons[index]
        view = self._view(sample)
        labels, taught = pools.answers(sample.photo), sigmoid(lesson.logits)
        answers = np.where(np.isnan(labels), taught, (1 - _TEACHER_SHARE) * labels + _TEACHER_SHARE * taught)
        cells = np.full((4, SIDE // _CELL, SIDE // _CELL), 0 if sample.photo.grades == (0, 0) else np.nan)
        return _Example(view.retina.lesion_planes(SIDE), answers, cells, _posed(lesson, view, len(sample.square)))

    def _view(self, sample: samples.Sample) -> samples.View:
        sample = samples.aged(sample, self.rng)
        wide_or_narrow = self.rng.random() < 0.15
        return samples.random_view(sample, SIDE, self.rng, zoom=(0.7, 1.25) if wide_or_narrow else (0.92, 1.1))

    def _with_masks(self, sample: samples.Sample) -> _Example:
        retina, lesions, _ = self._view(sample)
        area = cv2.resize(lesions.astype(np.float32), None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
        pixels = area.transpose(2, 0, 1) * _CELL**2 / 255
        untaught = np.full((teacher.ANSWERS + teacher.COMPONENTS, _LATE_GRID, _LATE_GRID), np.nan)
        shown = _answers_shown(pixels.sum(axis=(1, 2)))
        return _Example(retina.lesion_planes(SIDE), shown, np.minimum(pixels / 3, 1), untaught)


def _posed(lesson: teacher.Lesson, view: samples.View, source_side: int) -> Floats:
    """The teacher's patches, turned as the view is."""
    to_patches, from_patches = (
        np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]])
        for scale in (teacher.GRID / SIDE, source_side / teacher.GRID)
    )
    pose = (to_patches @ np.vstack([view.pose, (0, 0, 1)]) @ from_patches)[:2]
    layers = np.stack([cv2.warpAffine(layer, pose, layer.shape) for layer in lesson.patches.transpose(2, 0, 1)])
    coarse = layers.reshape(-1, _LATE_GRID, 2, _LATE_GRID, 2).mean(axis=(2, 4))
    return np.where(view.retina.mask(_LATE_GRID) > 0, coarse, np.nan)


def _answers_shown(pixels: Floats) -> Floats:
    """What masks alone say of the grade: anything more than microaneurysms is moderate DR.

    Bright spots with no blood beside them could as well be drusen, so they say nothing.
    """
    blood, beyond_microaneurysms = pixels[:2].sum(), pixels[1:].sum()
    any_dr = 1 if blood > 8 else np.nan
    moderate = blood > 8 and beyond_microaneurysms > 25
    referable = 1 if moderate else 0 if beyond_microaneurysms < 2 and blood < 25 else np.nan
    severe = 0 if pixels[1] < 300 else np.nan
    return np.array([any_dr, referable, severe, severe, severe])


def for_8_bits(net: nn.Module) -> nn.Module:
    """The same network with each 1x1 convolution as a matrix product, which onnxruntime runs well in 8 bits."""
    for block in [module for module in net.modules() if isinstance(module, timm.models.convnext.ConvNeXtBlock)]:
        norm = nn.LayerNorm(block.norm.normalized_shape, block.norm.eps)
        norm.load_state_dict(block.norm.state_dict())
        block.mlp.fc1, block.mlp.fc2 = _as_linear(block.mlp.fc1), _as_linear(block.mlp.fc2, block.gamma)
        block.norm, block.gamma, block.use_conv_mlp = norm, None, False
    return net


def _as_linear(convolution: Any, scale: Tensor | float = 1.0) -> nn.Module:
    linear = nn.Linear(convolution.in_channels, convolution.out_channels)
    linear.load_state_dict({"weight": (convolution.weight.flatten(1).T * scale).T, "bias": convolution.bias * scale})
    return linear


def train(data: Path, work: Path, lessons: list[teacher.Lesson], steps: int) -> nn.Module:
    torch.manual_seed(0)
    net, examples = Grader(), _Examples(data, lessons)

    def loss_at(step: int) -> Tensor:
        planes, *wanted = zip(*(examples.draw() for _ in range(_BATCH)), strict=True)
        answers, cells, patches = (torch.from_numpy(np.stack(own)).float() for own in wanted)
        logits, found, imitated = net.with_maps(loop.as_batch(planes))
        grading = loop.known_loss(logits, answers * 0.98 + 0.01, _ANSWER_WEIGHTS)
        apart = functional.smooth_l1_loss(imitated, patches.nan_to_num(), reduction="none") * ~patches.isnan()
        imitating = apart[:, : teacher.ANSWERS].mean() + 2 * apart[:, teacher.ANSWERS :].mean()
        loss: Tensor = grading + 12 * loop.known_loss(found, cells) + imitating
        return loss

    return loop.train(net, loss_at, steps, 4e-4, work / "grader.pt")
