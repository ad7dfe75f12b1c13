"""What a camera does to a picture: tilt, tinted paper, uneven light, blur and noise."""

import torch
from torch import Tensor

from edgekit_export.style.chance import Chance, blur, coordinates, grey_of, sample


def reframe(pictures: Tensor, on_paper: Tensor) -> Tensor:
    """Shifts, zooms and often tilts pictures. Past a drawing's edge there is more paper."""
    chance = Chance(len(pictures), 1, pictures.device)
    x, y = coordinates(pictures.shape[-1], pictures.device)
    tilted = chance.sometimes(0.5) * (0.25 + 0.75 * on_paper)
    angle = chance.uniform(-0.14, 0.14) * tilted
    lean_x, lean_y = (chance.uniform(-0.07, 0.07, 2) * tilted).split(1, 1)
    shift_x, shift_y = chance.uniform(-0.07, 0.07, 2).split(1, 1)
    zoom = chance.scale(0.87, 1.13) / (1 + lean_x * x + lean_y * y)
    x, y = (
        (x * angle.cos() - y * angle.sin()) * zoom + shift_x,
        (x * angle.sin() + y * angle.cos()) * zoom + shift_y,
    )
    outside = (torch.maximum(x.abs(), y.abs()) > 1) * on_paper
    return torch.maximum(sample(pictures, x, y, "reflection"), outside)


def photograph(pictures: Tensor, on_paper: Tensor) -> Tensor:
    """Pictures, from 0 to 1, as a camera would see them. Footage changes less than paper does."""
    side_px, chance = pictures.shape[-1], Chance(len(pictures), 1, pictures.device)
    x, y = coordinates(side_px, pictures.device)
    amount = 0.5 + 0.5 * on_paper
    seen = blur(pictures, chance.scale(0.25, 0.7) + chance.uniform(0.2, 0.9) * chance.sometimes(0.15))
    grey = grey_of(seen)
    seen = seen.lerp(grey, chance.uniform(-0.06, 0.12) * amount).clamp(1e-4, 1)
    seen = (seen.log() * chance.scale(0.87, 1.15) ** amount).exp()
    seen = seen + (1 - seen) * (chance.uniform(0, 0.1) * chance.sometimes(0.35) * amount)  # glare

    yellow = chance.uniform(-0.05, 0.18)
    tint = chance.uniform(-0.07, 0.07, 3) - torch.cat([yellow, yellow * 0.2, yellow * 0], 1)
    slope_x, slope_y, vignette = chance.uniform(-0.14, 0.14, 3).split(1, 1)
    uneven = slope_x * x + slope_y * y - (x * x + y * y) * (vignette.abs() * 0.6)
    uneven = (uneven + chance.field(3, side_px) * 0.025) * (chance.sometimes(0.45) * amount)
    light = ((tint + chance.uniform(-0.35, 0.04)) * amount).exp() * uneven.exp()
    noise = torch.randn_like(grey) + chance.field(side_px // 4, side_px) * 0.5
    return (seen * light + noise * chance.scale(0.002, 0.018)).clamp(0, 1)
