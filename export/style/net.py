"""The default style model: a small network from pixels to 48 bytes.

Line and texture come from a trunk that sees only grey, and colour from a branch that sees only a coarse
copy. So each has its own bytes, and a search can weigh one against the other.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgekit.records import CODE_BYTES
from edgekit.style.encoder import Preparation

PREPARATION = Preparation("square", 160, colour_bytes=14)
LEVELS_PER_UNIT = 180.0
"""Each part of a code has a length of at most 1, and hardly ever 0.7 along one axis."""
_GREY_SHARES = (0.114, 0.587, 0.299)


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm1d(inputs, affine=False),
        nn.Linear(inputs, hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs),
    )


def _pooled(maps: Tensor) -> Tensor:
    """Each feature's amount and its peak. In logarithms a ratio, such as ink to edges, is a difference."""
    return torch.cat([(maps.mean((2, 3)).float() + 0.02).log(), maps.amax((2, 3)).float()], 1)


def _unit(values: Tensor) -> Tensor:
    values = values.float()
    return values / ((values * values).sum(1, keepdim=True) + 1e-8).sqrt()


class StyleNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                nn.Sequential(_layer(1, 16, 4, 2), _layer(16, 32, stride=2), _layer(32, 32)),
                nn.Sequential(_layer(32, 64, stride=2), _layer(64, 64), _layer(64, 64)),
                nn.Sequential(_layer(64, 96, stride=2), _layer(96, 96), _layer(96, 96)),
                nn.Sequential(_layer(96, 128, stride=2), _layer(128, 160, 1)),
            ]
        )
        self.line_head = _head(2 * (32 + 64 + 96 + 160), 160, CODE_BYTES - PREPARATION.colour_bytes)
        self.palette = nn.Sequential(_layer(3, 32, 1), _layer(32, 64, 2, 2), _layer(64, 128, 1))
        self.colour_head = _head(2 * 128, 128, PREPARATION.colour_bytes)
        self.colour_share = nn.Parameter(torch.tensor(0.0))

    def forward(self, bgr: Tensor) -> tuple[Tensor, Tensor]:
        """The line and colour parts for N × 3 × side × side values from 0 to 255."""
        small = functional.avg_pool2d(bgr, 5)
        # The brightest patch is taken for paper. The floors keep a picture without any from being bleached.
        brightest = small.amax((2, 3), keepdim=True)
        white = torch.maximum(brightest, 0.7 * brightest.amax(1, keepdim=True)).clamp(min=140.0)
        blue, green, red = (bgr[:, n : n + 1] * (_GREY_SHARES[n] / white[:, n : n + 1]) for n in range(3))

        maps, amounts = 1 - (blue + green + red), []
        for stage in self.stages:
            maps = stage(maps)
            amounts.append(_pooled(maps))
        colours = self.palette(1 - small / white)
        colour = self.colour_head(_pooled(colours))
        return _unit(self.line_head(torch.cat(amounts, 1))), _unit(colour) * self.colour_share.sigmoid()


class CodeNet(nn.Module):
    """What is exported: from the prepared uint8 picture to the bytes."""

    def __init__(self, net: StyleNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, image: Tensor) -> Tensor:
        parts = self.net(image.float().permute(0, 3, 1, 2))
        return (torch.cat(parts, 1) * LEVELS_PER_UNIT + 128).round().clamp(0, 255).to(torch.uint8)
