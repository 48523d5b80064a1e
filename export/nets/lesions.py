"""The lesion network: four maps, learned from IDRiD's masks and from its own mistakes on healthy eyes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.common.arrays import Floats, Image, Ints
from appliance.detectors.retina import SIDE
from export.nets import loop, samples
from export.public_data import masked_photos, training_photos

STEPS = 15000
_HARD_NEGATIVES_FROM = 0.2  # share of the steps
_PATCH = 192
_BATCH = 12
_SHUFFLE = 400
_WEIGHTS = torch.tensor([4.0, 2.0, 2.0, 2.0]).view(4, 1, 1)


def _mix(inputs: int, outputs: int, side: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class LesionNet(nn.Module):
    """A light U-Net. Each cell of 4 by 4 pixels predicts its four quarters."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = loop.backbone_stages(4)
        self.top = nn.Conv2d(96, 64, 1)
        self.mixes = nn.ModuleList([_mix(64, 32), _mix(32, 16)])
        self.fine = _mix(32, 32, 1)
        self.widen = nn.Conv2d(16, 32, 1)
        self.head = nn.Conv2d(32, 16, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -5)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.stages:
            x = stage(x)
            skips.append(x)
        x = self.top(x)
        for mix, skip in zip(self.mixes, (skips[2], skips[1]), strict=True):
            x = mix(functional.interpolate(x, scale_factor=2) + skip)
        return self.head(functional.relu(self.widen(x) + self.fine(skips[1])))


class _Patches:
    def __init__(self, data: Path, net: LesionNet) -> None:
        self.net, self.rng, self.mining = net, np.random.default_rng(1), False
        self.marked = [samples.load(photo, 1280, masks=True) for photo in masked_photos(data) if photo.role == "nets"]
        self.stains = [samples.stain(sample, SIDE) for sample in self.marked]
        self.healthy: dict[str, list[samples.Sample]] = {}
        for photo in training_photos(data):
            # Flecks, myelin and scars are among these, and look like exudates.
            if photo.grades == (0, 0):
                self.healthy.setdefault(photo.camera, []).append(samples.load(photo, SIDE))

    def shuffled(self) -> Iterator[tuple[Floats, Image]]:
        waiting: list[tuple[Floats, Image]] = []
        while True:
            while len(waiting) < _SHUFFLE:
                waiting += self._of_one_view()
            yield waiting.pop(self.rng.integers(len(waiting)))

    def _of_one_view(self) -> list[tuple[Floats, Image]]:
        rng = self.rng
        kind = rng.choice(["marked", "stained", "healthy"], p=[0.45, 0.2, 0.35])
        camera = rng.choice(["idrid", "deepdrid", "jsiec", "chase"], p=[0.36, 0.32, 0.26, 0.06])
        pool = self.marked if kind == "marked" else self.healthy[camera]
        sample = pool[rng.integers(len(pool))]
        if kind == "stained":
            sample = samples.with_stain(
                sample, samples.thinned(self.stains[rng.integers(len(self.stains))], 400, rng), rng
            )
        retina, lesions, _ = samples.random_view(sample, SIDE, rng, zoom=(0.85, 1.2))
        planes = retina.lesion_planes(SIDE)
        centres = [self._pick(retina.mask(), 7)]
        if kind != "healthy":
            centres += [self._pick(lesions[..., layer], count) for layer, count in enumerate((7, 7, 5, 3))]
        elif self.mining:
            centres.append(self._false_lesions(planes, 12))
        corners = np.concatenate(centres) - _PATCH // 2
        corners = np.clip(corners + rng.integers(-64, 65, corners.shape), 0, SIDE - _PATCH)
        return [
            (
                planes[:, y : y + _PATCH, x : x + _PATCH].copy(),
                lesions[y : y + _PATCH, x : x + _PATCH].transpose(2, 0, 1).copy(),
            )
            for y, x in corners
        ]

    def _pick(self, mask: Image, count: int) -> Ints:
        places = np.argwhere(mask[::2, ::2] > 127) * 2
        return places[self.rng.integers(len(places), size=min(count, len(places)))] if len(places) else places

    def _false_lesions(self, planes: Floats, count: int) -> Ints:
        """Where the network, as it stands, most sees disease in a healthy eye."""
        with torch.no_grad(), loop.fast_arithmetic():
            worst = functional.max_pool2d(self.net.eval()(loop.as_batch([planes])), 16).amax(dim=1)[0].float().numpy()
        self.net.train()
        cells = np.argsort(worst, axis=None)[-count:]
        centres: Ints = np.column_stack(np.unravel_index(cells, worst.shape)) * 64 + 32
        return centres


def train(data: Path, work: Path, steps: int) -> nn.Module:
    torch.manual_seed(0)
    net = LesionNet()
    patches = _Patches(data, net)
    stream = patches.shuffled()

    def loss_at(step: int) -> Tensor:
        patches.mining = step >= _HARD_NEGATIVES_FROM * steps
        planes, masks = zip(*(next(stream) for _ in range(_BATCH)), strict=True)
        with loop.fast_arithmetic():
            cells = net(loop.as_batch(planes))
        logits = functional.pixel_shuffle(cells.float(), 2).contiguous()
        truth = functional.avg_pool2d(torch.from_numpy(np.stack(masks)) / 255, 2)
        found = logits.sigmoid()
        dice = (2 * (found * truth).sum((0, 2, 3)) + 10) / ((found + truth).sum((0, 2, 3)) + 10)
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, weight=_WEIGHTS)
        loss: Tensor = 6 * entropy + (1 - dice).mean()
        return loss

    return loop.train(net, loss_at, steps, 2.5e-3, work / "lesions.pt")
