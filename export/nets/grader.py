"""The grader: the whole photograph to four ordinal logits, ICDR 1 or more up to ICDR 4."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from appliance.common.arrays import Floats, Image
from appliance.detectors.grader import SIDE
from export.nets import loop, samples
from export.public_data import childrens_photos, graded_photos, masked_photos

_CELL = 16
_LEVEL_WEIGHTS = torch.tensor([1.5, 1.5, 0.5, 0.5])


class Grader(nn.Module):
    """`early` ends at stride 16, and `late` at 32."""

    def __init__(self, early: nn.Module, late: nn.Module, early_width: int, late_width: int) -> None:
        super().__init__()
        self.early, self.late = early, late
        self.lesion_cells = nn.Conv2d(early_width, 4, 1)  # for training only: ties the features to the lesions
        self.evidence = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(late_width, 4, 1))
        self.extent = nn.Sequential(nn.Dropout(0.2), nn.Linear(late_width, 4))
        assert self.lesion_cells.bias is not None
        nn.init.constant_(self.lesion_cells.bias, -4)

    def forward(self, x: Tensor) -> Tensor:
        return self.with_cells(x)[0]

    def with_cells(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.early(x)
        cells = self.lesion_cells(functional.normalize(x, dim=1) * 8)
        x = self.late(x)
        # One small lesion decides the low grades, and an average over the photograph would drown it.
        strongest = self.evidence(x).flatten(2).topk(4, dim=2).values.mean(dim=2)
        return strongest + self.extent(x.mean((2, 3))), cells


class _Average(nn.Module):
    def __init__(self, *graders: nn.Module) -> None:
        super().__init__()
        self.graders = nn.ModuleList(graders)

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([grader(x) for grader in self.graders]).mean(dim=0)


def _convnext() -> Grader:
    net: Any = timm.create_model("convnext_atto.d2_in1k", pretrained=True, drop_path_rate=0.1)
    return Grader(nn.Sequential(net.stem, *net.stages[:3]), nn.Sequential(net.stages[3], net.head.norm), 160, 320)


def _mobilenet() -> Grader:
    stages = list(loop.backbone_stages(6))
    return Grader(nn.Sequential(*stages[:4]), nn.Sequential(*stages[4:]), 96, 960)


class _Examples:
    def __init__(self, data: Path) -> None:
        self.rng = np.random.default_rng(2)
        marked = [samples.load(photo, 2 * SIDE, masks=True) for photo in masked_photos(data) if photo.role == "nets"]
        self.stains = [samples.stain(sample, SIDE) for sample in marked]
        self.marked = [samples.load(sample.photo, 640, masks=True) for sample in marked]
        self.graded: dict[str, list[samples.Sample]] = {}
        for photo in graded_photos(data) + childrens_photos(data):
            if photo.role == "nets":
                side = SIDE if photo.camera == "deepdrid" else 640
                self.graded.setdefault(f"{photo.camera} {min(photo.grade, 2)}", []).append(samples.load(photo, side))

    def draw(self) -> tuple[Floats, Floats, Floats]:
        """Input planes, ordinal targets and lesion cells; NaN where unknown."""
        rng = self.rng
        # Each camera has the same share of healthy eyes, so that the camera says nothing of the grade.
        shares = {
            "idrid 0": 15,
            "idrid 1": 2,
            "idrid 2": 13,
            "deepdrid 0": 21,
            "deepdrid 1": 6,
            "deepdrid 2": 22,
            "chase 0": 2,
            "stained": 15,
            "marked": 4,
        }
        kind = rng.choice(list(shares), p=np.array(list(shares.values())) / 100)
        source = rng.choice(["idrid 0", "deepdrid 0", "chase 0"], p=[0.4, 0.45, 0.15]) if kind == "stained" else kind
        pool = self.marked if kind == "marked" else self.graded[source]
        sample = pool[rng.integers(len(pool))]
        if kind == "stained":
            sample = samples.with_stain(sample, *_some_of(*self.stains[rng.integers(len(self.stains))], rng), rng)
        retina, lesions = samples.random_view(sample, SIDE, rng, zoom=(0.92, 1.12))
        area = cv2.resize(lesions.astype(np.float32), None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
        pixels = area.transpose(2, 0, 1) * _CELL**2 / 255
        cells = np.minimum(pixels / 3, 1)
        if sample.lesions is None:
            levels = (sample.photo.grade > np.arange(4)).astype(np.float32)
            cells[:] = np.nan if sample.photo.grade else 0
        else:
            levels = _levels_shown(pixels.sum(axis=(1, 2)))
        return retina.lesion_planes(SIDE), levels, cells


def _some_of(ratio: Image, lesions: Image, rng: Generator) -> tuple[Image, Image]:
    """A stain thinned to a few regions, since early disease is what is hard to see."""
    regions = (rng.random((6, 6)) < rng.uniform(0.1, 0.7)).astype(np.uint8)
    keep = cv2.resize(regions, ratio.shape[:2], interpolation=cv2.INTER_NEAREST)[..., None]
    return np.where(keep, ratio, ratio[0, 0]), lesions * keep


def _levels_shown(pixels: Floats) -> Floats:
    """What masks alone say of the grade: anything more than microaneurysms is moderate DR."""
    any_dr = 1 if pixels.sum() > 15 else np.nan
    beyond_microaneurysms = pixels[1:].sum()
    referable = 1 if beyond_microaneurysms > 40 else 0 if beyond_microaneurysms < 2 else np.nan
    return np.array([any_dr, referable, 0 if pixels[1] < 300 else np.nan, np.nan], np.float32)


def _fit(net: Grader, examples: _Examples, steps: int, batch: int, rate: float, checkpoint: Path) -> nn.Module:
    def loss_at(step: int) -> Tensor:
        planes, levels, cells = zip(*(examples.draw() for _ in range(batch)), strict=True)
        logits, found = net.with_cells(loop.as_batch(planes))
        targets = torch.from_numpy(np.stack(levels)) * 0.96 + 0.02  # graders disagree
        grading = sum(
            weight * loop.known_loss(logits[:, level], targets[:, level]) for level, weight in enumerate(_LEVEL_WEIGHTS)
        )
        return grading / 4 + 12 * loop.known_loss(found, torch.from_numpy(np.stack(cells)))

    return loop.train(net, loss_at, steps, rate, checkpoint)


def train(data: Path, work: Path) -> nn.Module:
    """Two unlike networks, which make different mistakes."""
    examples = _Examples(data)
    return _Average(
        _fit(_convnext(), examples, 2400, 6, 2.5e-4, work / "grader-convnext.pt"),
        _fit(_mobilenet(), examples, 2400, 8, 7e-4, work / "grader-mobilenet.pt"),
    )
