"""Random values and filters for whole batches, which stay on the batch's device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Chance:
    """Draws a value for each picture, shaped to broadcast over it. Runs of `repeat` share one."""

    pictures: int
    repeat: int
    device: torch.device

    def each(self) -> "Chance":
        return Chance(self.pictures, 1, self.device)

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        drawn = torch.empty(self.pictures // self.repeat, 1, channels, device=self.device).uniform_(low, high)
        return drawn.expand(-1, self.repeat, -1).reshape(-1, channels, 1, 1)

    def scale(self, low: float, high: float) -> Tensor:
        """Uniform in the logarithm."""
        return self.uniform(math.log(low), math.log(high)).exp()

    def sometimes(self, probability: float) -> Tensor:
        """1 or 0."""
        return (self.uniform() < probability).float()

    def field(self, cells: int, side_px: int, channels: int = 1) -> Tensor:
        """Smooth noise around 0, each picture's own, with `cells` bumps each way."""
        noise = torch.randn(self.pictures, channels, cells, cells, device=self.device)
        spread = functional.interpolate(
            torch.eye(cells, device=self.device)[None, None], (cells, side_px), mode="bicubic"
        )
        return spread.mT @ noise @ spread


def from_hsv(hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    """BGR from 0 to 1, along the second axis."""
    sector = (torch.arange(1, 6, 2, device=hue.device).view(1, 3, 1, 1) + hue * 6) % 6
    return value.clamp(0, 1) * (1 - saturation.clamp(0, 1) * torch.minimum(sector, 4 - sector).clamp(0, 1))


def grey_of(bgr: Tensor) -> Tensor:
    return 0.114 * bgr[:, :1] + 0.587 * bgr[:, 1:2] + 0.299 * bgr[:, 2:]


def coordinates(side_px: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """x and y of the pixels' centres, from -1 to 1."""
    steps = (torch.arange(side_px, device=device) * 2 + 1) / side_px - 1
    return steps.view(1, 1, 1, -1), steps.view(1, 1, -1, 1)


def sample(maps: Tensor, x: Tensor, y: Tensor, outside: str = "border") -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=-1)
    return functional.grid_sample(maps, grid, padding_mode=outside, align_corners=False)


def blur(maps: Tensor, sigma_px: Tensor) -> Tensor:
    """A Gaussian blur of square pictures, each with its own width."""
    places = torch.arange(maps.shape[-1], device=maps.device)
    exponents = -0.5 * (places[:, None] - places).square() / sigma_px.clamp(min=0.05).square()
    # Far weights are held above the denormal numbers, which a CPU multiplies slowly.
    weights = exponents.clamp(min=-30).softmax(-1)
    return weights @ maps @ weights.mT
