"""The default detectors' networks. `edgekit.lines.cells` describes their input and output."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgekit.lines.cells import CHANNELS
from edgekit.lines.design import Design

OUTPUT_RANGE = (-8.0, 8.0)
"""Beyond this a logit no longer matters, so int8 spends no steps there."""
_INPUT_SCALE = 1 / 64


def _layer(
    inputs: int, outputs: int, size: int, stride: int = 1, padding: int = 0, dilation: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _PageTrunk(nn.Module):
    """Pools the cells into a pyramid of 8, 16 and 32 px, and brings the wide view back to the finest."""

    def __init__(self) -> None:
        super().__init__()
        widths = (CHANNELS, 32, 48, 64)
        self.down = nn.ModuleList(_layer(a, b, 3, 2, 1) for a, b in pairwise(widths))
        self.same = nn.ModuleList(_layer(width, width, 3, 1, 1) for width in widths[1:])
        self.wide = _layer(64, 64, 3, 1, 2, 2)
        self.up = nn.ModuleList([_layer(64, 48, 1), _layer(48, 32, 3, 1, 1)])
        self.last = _layer(32, 48, 3, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        levels = []
        for down, same in zip(self.down, self.same, strict=True):
            features = down(features)
            features = features + same(features)
            levels.append(features)
        features = features + self.wide(features)
        for up, finer in zip(self.up, levels[1::-1], strict=True):
            features = finer + functional.interpolate(up(features), scale_factor=2.0)
        return self.last(features)


def _window_trunk() -> nn.Module:
    """Sees exactly 10×10 cells, so a crop scores the same alone as in a page."""
    return nn.Sequential(
        _layer(CHANNELS, 32, 2), _layer(32, 32, 3, 2), _layer(32, 48, 2), _layer(48, 64, 3), _layer(64, 48, 1)
    )


class LineNet(nn.Module):
    """The head has a part that only upright sheets train.

    So mirrored and turned sheets can teach the rest, even where a label depends on which way a thing faces.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.trunk = _PageTrunk() if design.method == "page-net" else _window_trunk()
        values = len(design.labels) + 4
        self.head = nn.Conv2d(48, len(design.sizes_px) * values, 1)
        self.upright = nn.Conv2d(48, self.head.out_channels, 1, bias=False)
        with torch.no_grad():
            self.upright.weight.zero_()
            self.head.get_parameter("bias").view(-1, values)[:, :-4] = -5  # most places hold nothing

    def forward(self, cells: Tensor, upright: Tensor) -> Tensor:
        features = self.trunk(cells.permute(0, 3, 1, 2) * _INPUT_SCALE)
        output = self.head(features) + upright[:, None, None, None] * self.upright(features)
        return output.permute(0, 2, 3, 1)


class Folded(nn.Module):
    """A trained net as it is exported: it takes bytes, and has one head."""

    def __init__(self, net: LineNet) -> None:
        """Takes over `net`'s layers."""
        super().__init__()
        self.layers = nn.Sequential(net.trunk, net.head)
        with torch.no_grad():
            next(net.trunk.parameters()).mul_(_INPUT_SCALE)
            net.head.weight.add_(net.upright.weight)

    def forward(self, cells: Tensor) -> Tensor:
        return self.layers(cells.float().permute(0, 3, 1, 2)).permute(0, 2, 3, 1).clamp(*OUTPUT_RANGE)
