"""The close look: a crop of each suspected place to two logits, any DR and referable DR.

Few photographs have lesion masks, so it learns mostly from grades: a diseased eye has a lesion in some crop.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from torch import Tensor, nn

from appliance.common.arrays import Floats, Image
from appliance.detectors.close_look import BRIGHT, CROP, FEATURES, RED, close_ups, suspected_places
from appliance.detectors.findings import Toolkit
from appliance.detectors.lesions import lesion_logits, strongest_inside
from appliance.detectors.retina import SIDE, Retina
from export.nets import loop, pools, samples
from export.public_data import masked_photos, training_photos

log = logging.getLogger(__name__)
STEPS = 10000
_BATCH, _SEEN = 8, 8  # eyes at a step, and crops of each
_GRADED, _STAINED, _MARKED = 0.85, 0.1, 0.05  # shares of the eyes
_VIEWS = 7000  # of graded eyes through simulated cameras, about
_LEVELS = 20  # crops are kept as bytes, with this many levels to 1
_MIDDLE = slice(CROP // 2 - 8, CROP // 2 + 8)
_UNKNOWN = np.full(len(FEATURES), np.nan, np.float32)


class CloseLook(nn.Module):
    """The first half of a ResNet-18. It answers from the whole crop and from its middle."""

    def __init__(self) -> None:
        super().__init__()
        net: Any = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self.stages = nn.Sequential(nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool), net.layer1, net.layer2)
        self.head = nn.Conv2d(2 * 128, len(FEATURES), 1)

    def forward(self, x: Tensor) -> Tensor:
        cells = self.stages(x).float()
        pooled = [own.mean((2, 3), keepdim=True) for own in (cells, cells[..., 2:4, 2:4])]
        logits: Tensor = self.head(torch.cat(pooled, dim=1)).flatten(1).float()
        return logits


class _Eye(NamedTuple):
    """One view of an eye. Answers are NaN where unknown."""

    chance: float
    crops: Any
    crop_answers: Floats
    answers: Floats


def _eye(chance: float, retina: Retina, toolkit: Toolkit, answers: Floats, lesions: Image | None = None) -> _Eye:
    planes = retina.lesion_planes(SIDE)
    places = suspected_places(strongest_inside(lesion_logits(retina, planes, toolkit), retina))
    own = np.tile(np.where(answers == 0, answers, _UNKNOWN), (len(places), 1))
    if lesions is not None:
        marked = close_ups(lesions.transpose(2, 0, 1), places) > 100
        kinds_in_middle = marked[..., _MIDDLE, _MIDDLE].max(axis=(2, 3))
        own[~marked.any(axis=(1, 2, 3))] = 0
        own[kinds_in_middle.max(axis=1), 0] = 1
        own[kinds_in_middle[:, 1:].max(axis=1), 1] = 1  # anything more than a microaneurysm is moderate DR
    return _Eye(chance, (close_ups(planes, places) * _LEVELS).round().astype(np.int8), own, answers)


def _eyes(data: Path, toolkit: Toolkit) -> Iterator[_Eye]:
    rng, photos = np.random.default_rng(5), training_photos(data)
    marked = [samples.load(photo, 1280, masks=True) for photo in masked_photos(data) if photo.role == "nets"]
    stains = [samples.stain(sample, SIDE) for sample in marked]
    healthy = sum(photo.grades == (0, 0) for photo in photos)

    def viewed(sample: samples.Sample) -> samples.View:
        return samples.random_view(samples.aged(sample, rng), SIDE, rng, zoom=(0.85, 1.2))

    for number, (photo, chance) in enumerate(zip(photos, pools.chances(photos), strict=True)):
        if number % 100 == 0:
            log.info("close_look: crops of %d of %d photographs", number, len(photos))
        answers = pools.answers(photo)[: len(FEATURES)]
        if np.isnan(answers).all():
            continue
        sample = samples.load(photo, SIDE)
        views = [Retina(sample.square, sample.mask, sample.field.diameter)]
        views += [viewed(sample).retina for _ in range(int(np.clip(chance * _VIEWS, 1, 10)))]
        yield from (_eye(_GRADED * chance / len(views), retina, toolkit, answers) for retina in views)
        if photo.grades == (0, 0):
            stain = samples.thinned(stains[rng.integers(len(stains))], 200, rng)
            retina, lesions, _ = viewed(samples.with_stain(sample, stain, rng))
            yield _eye(_STAINED / healthy, retina, toolkit, _UNKNOWN, lesions)
    for retina, lesions, _ in map(viewed, marked * 4):
        yield _eye(_MARKED / (4 * len(marked)), retina, toolkit, _UNKNOWN, lesions)


def _varied(crops: Tensor, step: int) -> Tensor:
    """Another contrast and colour for each eye; noise, a small shift, and one of the square's eight turns."""
    gain = (0.25 * torch.randn(_BATCH, 1, 1, 1, 1) + 0.12 * torch.randn(_BATCH, 1, 3, 1, 1)).exp()
    x = (crops * (gain / _LEVELS)).flatten(0, 1)
    x = x + 0.4 * torch.randn(x.shape[1:]) * torch.rand(len(x), 1, 1, 1) ** 2
    x = x.roll(torch.randint(-2, 3, (2,)).tolist(), (2, 3)).rot90(step % 4, (2, 3))
    return (x.flip(3) if step % 8 < 4 else x).contiguous(memory_format=torch.channels_last)


def train(data: Path, work: Path, toolkit: Toolkit, steps: int) -> nn.Module:
    stored = work / "close_ups.pt"
    if not stored.exists():
        loop.save([torch.from_numpy(np.array(part)) for part in zip(*_eyes(data, toolkit), strict=True)], stored)
    chances, crops, crop_answers, answers = torch.load(stored, weights_only=True)
    torch.manual_seed(0)
    net = CloseLook()

    def loss_at(step: int) -> Tensor:
        eyes = torch.multinomial(chances, _BATCH, replacement=True)[:, None]
        seen = torch.rand(_BATCH, RED + BRIGHT).argsort(dim=1)[:, :_SEEN]
        with loop.fast_arithmetic():
            logits = net(_varied(crops[eyes, seen], step)).unflatten(0, (_BATCH, _SEEN))
        in_some_crop = loop.known_loss(logits.logsumexp(dim=1, keepdim=True), answers[eyes] * 0.96 + 0.02)
        # Alone, that would learn only each eye's plainest lesion. So every crop is also asked for its eye's grade.
        in_each_crop = loop.known_loss(logits + 2, answers[eyes].expand_as(logits))
        return in_some_crop + in_each_crop + 0.3 * loop.known_loss(logits, crop_answers[eyes, seen])

    return loop.train(net, loss_at, steps, 1e-3, work / "close_look.pt")
