"""The two caption nets, each with its loss. Both take BGR uint8 frames, N × H × W × 3."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgekit.captions.lines import CELL_PX, CELL_VALUES, CORE, EDGES, OVERLAY
from edgekit.captions.patches import PATCH_PX
from edgekit_export.captions import targets as truth


class _PixelConv(nn.Conv2d):
    """A first layer that centres its pixels. On export that folds into the weights, so it takes bytes."""

    def forward(self, pixels: Tensor) -> Tensor:
        if self.training:
            return super().forward((pixels / 64).sub_(2).permute(0, 3, 1, 2))
        pixels = pixels.float().permute(0, 3, 1, 2)
        assert self.bias is not None
        weight = self.weight / 64
        return functional.conv2d(pixels, weight, self.bias - 128 * weight.sum((1, 2, 3)), self.stride)


def _unit(inputs: int, outputs: int, size: int = 3, *, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.unit = _unit(channels, channels, dilation=dilation)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.unit(features)


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class LineNet(nn.Module):
    """The default detector; `edgekit.captions.lines` describes its output.

    Plain 3×3 convolutions, since int8 kernels run those at several times the rate of depthwise ones. Most
    weights sit at strides 16 and 32, where they are cheap and see enough to tell a sign from a caption.
    """

    def __init__(self, fine: int = 32, middle: int = 64, coarse: int = 128) -> None:
        """Takes the channels at strides 8, 16 and 32."""
        super().__init__()
        stem = _PixelConv(3 * CELL_PX, 32, (CELL_PX, 1), (CELL_PX, 1))
        self.stride4 = nn.Sequential(stem, nn.BatchNorm2d(32), nn.ReLU())
        self.stride8 = nn.Sequential(_unit(32, fine, stride=2), _Residual(fine))
        self.stride16 = nn.Sequential(_unit(fine, middle, stride=2), _Residual(middle), _Residual(middle))
        self.stride32 = nn.Sequential(
            _unit(middle, coarse, stride=2), _Residual(coarse), _Residual(coarse, 2)
        )
        self.whole_frame = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(coarse, coarse, 1), nn.ReLU())
        self.down32 = nn.Sequential(_Residual(coarse, 3), _unit(coarse, middle, 1))
        self.down16 = _unit(middle, fine)
        self.head = nn.Sequential(_unit(fine, 32), _unit(32, 48, 1), nn.Conv2d(48, 4 * CELL_VALUES, 1))
        with torch.no_grad():
            self.head[-1].get_parameter("bias")[CORE::CELL_VALUES] = -4  # most cells are empty

    def logits(self, folded: Tensor) -> Tensor:
        fine = self.stride8(self.stride4(folded))
        middle = self.stride16(fine)
        coarse = self.stride32(middle)
        coarse = self.down32(coarse + self.whole_frame(coarse))
        return self.head(fine + _doubled(self.down16(middle + _doubled(coarse))))

    def forward(self, folded: Tensor) -> Tensor:
        """Takes frames as `edgekit.captions.lines.as_input` gives them."""
        return self.logits(folded).sigmoid().permute(0, 2, 3, 1)

    def loss(self, frames: Tensor, targets: Tensor) -> Tensor:
        count, height = frames.shape[:2]
        logits = self.logits(frames.reshape(count, height, -1, 3 * CELL_PX)).permute(0, 2, 3, 1)
        cells = logits.unflatten(3, (2, 2, CELL_VALUES)).transpose(2, 3).reshape(targets.shape).float()
        kind, weight = targets[..., truth.KIND], targets[..., truth.WEIGHT] / truth.WEIGHT_ONE
        is_core, is_caption = (kind == truth.CAPTION_CORE).float(), (kind >= truth.CAPTION_RIM).float()
        is_sign = kind == truth.SCENE_TEXT
        weight = weight * (kind != truth.DOUBTFUL)
        # The core is asked mainly for shape, and the overlay value decides for a whole line at once.
        # So a doubtful line is kept or dropped in one piece, and not eaten away from its ends.
        core_weight = weight * torch.where(is_sign, 0.1, 1.0)
        core = cells[..., CORE].sigmoid()
        shared, both = (core * is_core * core_weight).sum(), ((core + is_core) * core_weight).sum()
        dice = 1 - (2 * shared + 1) / (both + 1)
        overlay_weight = weight * (is_core + (1 - is_caption) * (0.4 * is_sign + 3 * core.detach()))
        entropy = functional.binary_cross_entropy_with_logits
        total = entropy(cells[..., CORE], is_core, core_weight, reduction="sum")
        total = total + entropy(cells[..., OVERLAY], is_caption, overlay_weight, reduction="sum")
        coded = targets[..., truth.DISTANCES]
        edge_weight = (coded > 0) * weight[..., None]
        edge_error = (cells[..., EDGES].sigmoid() - (coded.float() - 1) / 254).abs()
        edges = (edge_error * edge_weight).sum() / (edge_weight.sum() + 1)
        return total / ((is_core * weight).sum() + 20 * count) + dice + 12 * edges


class PatchNet(nn.Module):
    """The paper's classifier: AlexNet's five convolutions and three dense layers, on 20×20 pixels.

    Nothing is padded and the pooling strides multiply to 4, so one pass over a frame scores exactly the
    patches that the paper's sliding window would.
    """

    def __init__(self) -> None:
        super().__init__()

        def layer(conv: nn.Conv2d) -> nn.Sequential:
            return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU(inplace=True))

        self.layers = nn.Sequential(
            *(layer(_PixelConv(3, 16, 3)), nn.MaxPool2d(2)),  # 9×9
            *(layer(nn.Conv2d(16, 32, 2)), nn.MaxPool2d(2)),  # 4×4
            *(layer(nn.Conv2d(inputs, outputs, 2)) for inputs, outputs in ((32, 48), (48, 48), (48, 32))),
            *(layer(nn.Conv2d(inputs, 64, 1)) for inputs in (32, 64)),
            nn.Conv2d(64, 1, 1),
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames).sigmoid().permute(0, 2, 3, 1)

    def loss(self, frames: Tensor, targets: Tensor) -> Tensor:
        logits = self.layers(frames)[:, 0].float()
        kind = targets[..., truth.KIND]

        def share(cells: Tensor) -> Tensor:
            return functional.avg_pool2d(cells.float(), PATCH_PX // CELL_PX, 1)

        # The paper calls a patch positive if it holds part of a caption. A sliver at the rim is no such
        # part: it would widen every box by a patch.
        covered = share(kind >= truth.CAPTION_RIM)
        positive = (covered > 0.45).float()
        weight = (share(kind == truth.DOUBTFUL) == 0) * (1 + 2 * positive)
        return 10 * functional.binary_cross_entropy_with_logits(logits, positive, weight)


Net = LineNet | PatchNet
