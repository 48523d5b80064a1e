"""The grader's teacher: one small head over two unlike networks, a frozen DINOv2 and the lesion network.

It is too slow to ship. It looks once at each training photograph, and leaves a lesson for the grader.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.common.arrays import Floats
from appliance.detectors.findings import Toolkit
from appliance.detectors.lesions import lesion_logits
from appliance.detectors.retina import SIDE, Retina
from export.extraction import retina_of
from export.nets import loop, pools
from export.public_data import PublicPhoto

log = logging.getLogger(__name__)
STEPS = 1500
GRID = 32  # patches across the retina
ANSWERS = 5
COMPONENTS = 43  # of DINOv2's 384, which the grader learns to imitate
_SIDE = 14 * GRID
_BATCH = 16
_CHUNK = 100


class Lesson(NamedTuple):
    logits: Floats
    patches: Floats  # (GRID, GRID, ANSWERS + COMPONENTS): the evidence for each answer, then what DINOv2 sees


def _planes(retina: Retina) -> Floats:
    inside, picture = retina.mask(_SIDE) > 0, retina.rgb(_SIDE).astype(np.float32)
    colour = picture[inside].mean(axis=0)
    relative = (picture - colour) / (0.5 * colour + 0.5 * colour.mean() + 6) * inside[..., None]
    planes: Floats = 2 * relative.transpose(2, 0, 1) + 0.5 * retina.lesion_planes(_SIDE)
    return planes


def dino_tokens(photos: list[PublicPhoto], work: Path) -> Iterator[Tensor]:
    """(photograph, patch, 384), in chunks that are kept in `work`."""
    net: Any = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=_SIDE).eval()
    for start in range(0, len(photos), _CHUNK):
        stored = work / f"dino-{start}.pt"
        if not stored.exists():
            planes = [_planes(retina_of(photo.path)) for photo in photos[start : start + _CHUNK]]
            with torch.no_grad(), loop.fast_arithmetic():
                tokens = [net.forward_features(loop.as_batch([own]))[0, 1:].bfloat16() for own in planes]
            loop.save(torch.stack(tokens), stored)
            log.info("DINOv2: %d of %d photographs", start + len(tokens), len(photos))
        yield torch.load(stored, weights_only=True)


def _lesions_by_patch(photo: PublicPhoto, toolkit: Toolkit) -> Tensor:
    retina = retina_of(photo.path)
    logits = torch.from_numpy(lesion_logits(retina, retina.lesion_planes(SIDE), toolkit)).amax(dim=(1, 2))
    return functional.adaptive_max_pool2d(logits, GRID).sigmoid().flatten(1).T.bfloat16()


class _Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.dino = nn.Sequential(nn.Dropout(0.2), nn.Linear(384, 64))
        self.lesions = nn.Linear(4, 64, bias=False)
        self.evidence = nn.Sequential(nn.GELU(), nn.Linear(64, ANSWERS))

    def forward(self, tokens: Tensor, lesions: Tensor) -> tuple[Tensor, Tensor]:
        with loop.fast_arithmetic():
            evidence = self.evidence(self.dino(tokens.float() / 2) + self.lesions(4 * lesions.float())).float()
        return evidence.topk(8, dim=1).values.mean(dim=1) + evidence.mean(dim=1), evidence


def _components(tokens: Tensor, cameras: list[str]) -> Tensor:
    """What tells a patch from the same place in the same camera's other photographs."""
    means = {camera: tokens[[own == camera for own in cameras]][:200].float().mean(dim=0) for camera in set(cameras)}
    sample = torch.cat([(own.float() - means[camera])[::23] for own, camera in zip(tokens, cameras, strict=True)])
    axes = torch.linalg.eigh(sample.T.cov()).eigenvectors[:, -COMPONENTS:]
    axes = axes / (sample @ axes).std()
    return torch.stack([(own.float() - means[camera]) @ axes for own, camera in zip(tokens, cameras, strict=True)])


def teach(photos: list[PublicPhoto], toolkit: Toolkit, work: Path, steps: int) -> list[Lesson]:
    stored = work / "lessons.pt"
    if not stored.exists():
        loop.save(_lessons(photos, toolkit, work, steps), stored)
    logits, patches = torch.load(stored, weights_only=True)
    return [Lesson(*own) for own in zip(logits.numpy(), patches.numpy(), strict=True)]


def _lessons(photos: list[PublicPhoto], toolkit: Toolkit, work: Path, steps: int) -> tuple[Tensor, Tensor]:
    tokens = torch.cat(list(dino_tokens(photos, work)))
    lesions = torch.stack([_lesions_by_patch(photo, toolkit) for photo in photos])
    targets = torch.from_numpy(np.stack([pools.answers(photo) for photo in photos])) * 0.96 + 0.02
    torch.manual_seed(0)
    head, odds, rng = _Head(), pools.chances(photos), np.random.default_rng(4)

    def loss_at(step: int) -> Tensor:
        drawn = [pools.draw(odds, rng) for _ in range(_BATCH)]
        return loop.known_loss(head(tokens[drawn], lesions[drawn])[0], targets[drawn])

    trained = loop.train(head, loss_at, steps, 2e-3, work / "teacher.pt")
    with torch.no_grad():
        seen = [trained(*chunk) for chunk in zip(tokens.split(_BATCH), lesions.split(_BATCH), strict=True)]
    logits, evidence = (torch.cat(part) for part in zip(*seen, strict=True))
    evidence = (evidence - evidence.mean(dim=(0, 1))) / evidence.std(dim=(0, 1))
    patches = torch.cat([evidence, _components(tokens, [photo.camera for photo in photos])], dim=2)
    return logits, patches.unflatten(1, (GRID, GRID))
