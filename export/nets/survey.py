"""The survey network: landmarks, eye, quality, other disease, and whether the picture is a fundus at all."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.common.arrays import Floats, Image
from appliance.detectors import survey
from appliance.detectors.field import Field
from appliance.detectors.retina import Retina
from appliance.detectors.survey import ANSWERS, CELLS, SIDE
from export import spoiling
from export.cameras import add_noise, another_palette, dirty_optics, false_colour, shadow
from export.nets import loop, pools, samples
from export.public_data import training_photos

STEPS = 3600
_BATCH = 16
_SELF_LABEL_AT = 0.25  # share of the steps; only IDRiD has landmarks, so the net then labels the rest
_SOURCE_SIDE = 384
_SHARES = pools.SHARES | {
    "idrid healthy": 18,
    "idrid referable": 16,
    "chase healthy": 3,
    "jsiec other": 20,
    "jsiec poor": 6,
}


class SurveyNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = loop.backbone_stages(5)
        self.lateral = nn.ModuleList(nn.Conv2d(width, 32, 1) for width in (64, 96, 128))
        self.maps = nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 2, 1))
        self.wide = nn.Sequential(nn.Conv2d(128, 256, 1), nn.BatchNorm2d(256), nn.ReLU())
        self.answers = nn.Linear(256, len(ANSWERS))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.stages:
            x = stage(x)
            skips.append(x)
        joined = self.lateral[2](x)
        for level in (1, 0):
            joined = functional.interpolate(joined, scale_factor=2) + self.lateral[level](skips[level + 2])
        return torch.cat([self.answers(self.wide(x).mean((2, 3))), self.maps(joined).flatten(1) - 4], dim=1)


class _Examples:
    def __init__(self, data: Path) -> None:
        self.rng = np.random.default_rng(3)
        photos = training_photos(data)
        self.samples = [samples.load(photo, _SOURCE_SIDE) for photo in photos]
        self.odds = pools.chances(photos, _SHARES)
        self.landmarks = {sample.photo.path: _marked_landmarks(sample) for sample in self.samples}

    def self_label(self, net: SurveyNet) -> None:
        for sample in self.samples:
            if sample.photo.camera == "idrid":
                continue
            with torch.inference_mode():
                output = net.eval()(loop.as_batch([survey.planes(Retina(sample.square, sample.mask, 0))]))
            maps = output[0, len(ANSWERS) :].sigmoid().view(2, CELLS, CELLS).numpy()
            disc, fovea = (
                np.array(point) if height > 0.25 else np.full(2, np.nan) for point, height in map(survey.locate, maps)
            )
            left = sample.photo.labels["eye"] == "L" if "eye" in sample.photo.labels else fovea[0] > disc[0]
            outward = (fovea[0] - disc[0]) * (1 if left else -1)
            plausible = 0.22 < outward < 0.48 and abs(fovea[1] - disc[1]) < 0.15
            self.landmarks[sample.photo.path] = np.array([disc, fovea if plausible else fovea * np.nan])
        net.train()

    def draw(self) -> tuple[Floats, Floats]:
        """Input planes and targets; NaN where unknown."""
        rng = self.rng
        answers = dict.fromkeys(ANSWERS, np.nan)
        if rng.random() < 0.14:
            paint = [spoiling.scene, spoiling.outer_eye, spoiling.oct_scan][rng.choice(3, p=[0.7, 0.2, 0.1])]
            square, maps = paint(SIDE, rng), np.zeros((2, CELLS, CELLS))
            cut = SIDE * rng.uniform(0, 0.2) * (rng.random() < 0.4)
            mask = Field.inscribed(SIDE, cut, SIDE - cut).mask(SIDE, SIDE, 0.025)
            answers["fundus"] = 0
        else:
            square, mask, maps = self._fundus(self.samples[pools.draw(self.odds, rng)], answers)
        targets = np.concatenate([list(answers.values()), maps.ravel()]).astype(np.float32)
        return survey.planes(Retina(square, mask, 0)), targets

    def _fundus(self, sample: samples.Sample, answers: dict[str, float]) -> tuple[Image, Image, Floats]:
        rng, labels = self.rng, sample.photo.labels
        mirror = rng.choice([-1, 1])
        zoom = rng.uniform(1, 1.55) if rng.random() < 0.4 else 1.0  # a narrower field, aimed elsewhere
        pose = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 8), zoom) * [mirror, 1, 1]
        pose[:, 2] = 0.5 - pose[:, :2] @ (0.5, 0.5) + (zoom - 1) / 2 * rng.uniform(-1, 1, 2) * (0.95, 0.3)
        in_pixels = pose * [1, 1, _SOURCE_SIDE]
        square, mask = (
            cv2.resize(cv2.warpAffine(layer, in_pixels, layer.shape[:2]), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            for layer in (sample.square, sample.mask)
        )
        cut = SIDE * rng.uniform(0, 0.15) * (rng.random() < 0.3)
        mask = cv2.min(mask, Field.inscribed(SIDE, cut, SIDE - cut).mask(SIDE, SIDE, 0.025))
        square = dirty_optics(square, rng) if rng.random() < 0.25 else square
        square = another_palette(shadow(square, rng) if rng.random() < 0.15 else square, rng)

        poor = sample.photo.poor
        answers |= {"fundus": 1, "poor": poor}
        if "eye" in labels:
            answers["left"] = (labels["eye"] == "L") == (mirror == 1)
        if sample.photo.other is not None:
            answers["other"] = sample.photo.other
        if rng.random() < 0.04:
            square, answers["other"] = false_colour(square, rng), np.nan
        maps = _heat(self.landmarks[sample.photo.path] @ pose[:, :2].T + pose[:, 2])
        if poor < 1 and rng.random() < (0.15 if sample.photo.other else 0.35):
            fault, severity = rng.choice(list(spoiling.SPOILERS)), rng.random()
            square = spoiling.SPOILERS[fault](square, severity, rng)
            square = add_noise(square, rng.uniform(0, 1.5), rng)
            spoiled = np.interp(severity, (spoiling.READABLE, spoiling.UNREADABLE), (0, 1))
            answers["poor"] = max(poor, spoiled)
            if spoiled > 0.5:
                answers |= {name: name == fault for name in survey.FAULTS} | {"left": np.nan}
                answers["other"] = np.nan if sample.photo.other else answers["other"]
                maps[:] = np.nan
        return square, mask, maps


def _marked_landmarks(sample: samples.Sample) -> Floats:
    """Rows: disc, fovea; NaN where unknown."""
    field, labels = sample.field, sample.photo.labels
    pixels = np.array([[float(labels.get(f"{name}_{axis}") or "nan") for axis in "xy"] for name in ("disc", "fovea")])
    places: Floats = (pixels - (field.x, field.y)) / (field.radius_x, field.radius_y) / 2 + 0.5
    return places


def _heat(points: Floats) -> Floats:
    centres = (np.arange(CELLS) + 0.5) / CELLS
    x, y = points.T[..., None, None]
    heat: Floats = np.exp(-((centres - x) ** 2 + (centres[:, None] - y) ** 2) * CELLS**2 / (2 * 1.2**2))
    return heat


def train(data: Path, work: Path, steps: int) -> nn.Module:
    torch.manual_seed(0)
    net, examples = SurveyNet(), _Examples(data)
    labelled = False

    def loss_at(step: int) -> Tensor:
        nonlocal labelled
        if not labelled and step >= _SELF_LABEL_AT * steps:
            examples.self_label(net)
            labelled = True
        planes, wanted = zip(*(examples.draw() for _ in range(_BATCH)), strict=True)
        with loop.fast_arithmetic():
            output = net(loop.as_batch(planes)).float()
        targets, split = torch.from_numpy(np.stack(wanted)), len(ANSWERS)
        return 7 * loop.known_loss(output[:, :split], targets[:, :split]) + 50 * loop.known_loss(
            output[:, split:], targets[:, split:]
        )

    return loop.train(net, loss_at, steps, 1.5e-3, work / "survey.pt")
