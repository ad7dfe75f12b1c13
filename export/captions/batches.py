"""Training batches: a few freshly generated frames, topped up with recent ones in a new light.

Generating a frame costs far more than a GPU step on it, so each is used several times.
"""

import os
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.frames import make_frame
from edgekit_export.captions.generator.materials import Materials
from edgekit_export.captions.nets import Net
from edgekit_export.captions.targets import make_targets
from edgekit_export.learning import Plan, mixed_precision

SIZES = {(640, 352): 0.62, (352, 640): 0.11, (544, 416): 0.14, (736, 320): 0.05, (480, 480): 0.08}
"""Working sizes of the usual aspects, and each one's share."""


class _Generated(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, materials: Materials, seed: int, count: int) -> None:
        self.materials, self.seed, self.count = materials, seed, count

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        cv2.setNumThreads(1)
        dice = Dice(f"{self.seed}/{index}")
        size = dice.weighted(SIZES)
        frames = [make_frame(dice, self.materials, *size) for _ in range(self.count)]
        pixels = np.stack([frame.pixels for frame in frames])
        targets = np.stack([make_targets(frame) for frame in frames])
        return torch.from_numpy(pixels), torch.from_numpy(targets)


def _relight(frames: Tensor) -> Tensor:
    """Changes saturation, gain, white balance and lift, sometimes swaps red and blue, and adds noise."""

    def draw(low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(len(frames), 1, channels, device=frames.device).uniform_(low, high)

    same = torch.eye(3, device=frames.device)
    mix = torch.lerp(same[:, 1:2], torch.where(draw(0, 1) < 0.2, same.flip(0), same), draw(0.7, 1.15))
    mix *= draw(0.8, 1.08) * draw(0.96, 1.04, 3)
    # Eight pixels to a row: kernels are several times slower on rows of three values.
    mix = torch.kron(torch.eye(8, device=frames.device)[None], mix.contiguous())
    pixels = torch.baddbmm(draw(-10, 16), frames.view(len(frames), -1, 24).float(), mix)
    pixels += torch.randn_like(pixels[:1]) * draw(-3, 4).relu().to(pixels.dtype)
    return pixels.clamp_(0, 255).view(frames.shape)


def _batches(
    materials: Materials, seed: int, first_step: int, size: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields frames and targets for ever."""
    on_gpu = device.type == "cuda"
    # On a CPU the net's own steps need every core.
    workers = max(1, (os.cpu_count() or 1) - 2) if on_gpu else 0
    fresh = max(1, size // (8 if on_gpu else 4))
    # A quarter of a GPU's free memory goes to replay, at 0.8 MB a frame.
    capacity = torch.cuda.mem_get_info(device)[0] / 4 / 800_000 if on_gpu else 1000
    loader = DataLoader(
        _Generated(materials, seed, fresh),
        batch_size=None,
        sampler=range(first_step, 1 << 40),
        num_workers=workers,
        prefetch_factor=6 if workers else None,
        pin_memory=on_gpu,
    )
    rings: dict[tuple[int, int], list[Tensor]] = {}
    seen = dict.fromkeys(SIZES, 0)
    for arrays in loader:
        shape = arrays[0].shape[2], arrays[0].shape[1]
        slots = fresh * max(1, int(capacity * SIZES[shape] / fresh))
        if shape not in rings:
            rings[shape] = [array.new_empty((slots, *array.shape[1:]), device=device) for array in arrays]
        at = seen[shape] % slots
        for ring, array in zip(rings[shape], arrays, strict=True):
            ring[at : at + fresh].copy_(array, non_blocking=True)
        seen[shape] += fresh
        chosen = torch.randint(min(seen[shape], slots), (size,), device=device)
        chosen[:fresh] = torch.arange(at, at + fresh, device=device)
        frames, targets = (ring[chosen] for ring in rings[shape])
        yield _relight(frames), targets


def losses(
    net: Net, materials: Materials, plan: Plan, device: torch.device, first_step: int
) -> Iterator[Tensor]:
    """The net's loss on one batch after another."""
    batches = _batches(materials, plan.seed, first_step, plan.batch, device)
    while True:
        with mixed_precision(device):
            loss = net.loss(*next(batches))
        yield loss
