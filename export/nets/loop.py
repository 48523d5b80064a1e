"""The training loop that the networks share."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

log = logging.getLogger(__name__)
_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
_CHECKPOINT_EVERY = 100


def backbone_stages(count: int) -> nn.ModuleList:
    """The first stages of MobileNetV4, at strides 2, 4, 8, 16, 32, 32 and widths 32, 32, 64, 96, 128, 960."""
    net: Any = timm.create_model(_BACKBONE, pretrained=True)
    return nn.ModuleList([nn.Sequential(net.conv_stem, net.bn1), *net.blocks][:count])


def as_batch(planes: Sequence[Any]) -> Tensor:
    return torch.stack([torch.from_numpy(plane) for plane in planes]).contiguous(memory_format=torch.channels_last)


def fast_arithmetic() -> Any:
    """bfloat16, where the processor has it; elsewhere it is slower than single precision."""
    return torch.autocast("cpu", enabled=torch.cpu.get_capabilities().get("avx512_bf16", False))


def save(state: Any, path: Path) -> None:
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)


def known_loss(logits: Tensor, targets: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Cross-entropy over the targets that are known; NaN marks the others."""
    known = ~targets.isnan()
    return (
        nn.functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none") * known * weights
    ).mean()


def train(net: nn.Module, loss_at: Callable[[int], Tensor], steps: int, rate: float, checkpoint: Path) -> nn.Module:
    """AdamW on a cosine schedule of `steps`, resumed from `checkpoint`. Returns the weights' moving average."""
    net.to(memory_format=torch.channels_last)
    for layer in net.modules():
        # On a CPU, the gradients of these few weights cost more than all the others'.
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3:
            layer.requires_grad_(False)
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(1 - min(0.5, 20 / steps)), use_buffers=True)
    optimiser = torch.optim.AdamW(net.parameters(), rate, weight_decay=0.03, fused=True)
    parts: dict[str, Any] = {"net": net, "average": average, "optimiser": optimiser}
    start, losses = 0, []
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        start = state["step"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    for step in range(start, steps):
        optimiser.param_groups[0]["lr"] = rate * min(1, (step + 1) / 60) * (1 + math.cos(math.pi * step / steps)) / 2
        loss = loss_at(step)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 2.0)
        optimiser.step()
        average.update_parameters(net)
        losses.append(loss.item())
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == steps:
            save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, checkpoint)
            log.info("%s: step %d of %d, loss %.4f", checkpoint.stem, step + 1, steps, sum(losses) / len(losses))
            losses.clear()
    return average.module.eval()
