"""What a camera does to a picture: tilt, tinted paper, uneven light, blur and noise."""

import torch
from torch import Tensor

from edgekit_export.style.chance import Chance, blur, coordinates, grey_of, sample


def reframe(pictures: Tensor, on_paper: Tensor, chance: Chance) -> Tensor:
    """Shifts, zooms and tilts most of the pictures. Past a drawing's edge there is more paper."""
    x, y = coordinates(pictures.shape[-1], pictures.device)
    moved = chance.sometimes(0.65)
    tilted = moved * chance.sometimes(0.45) * (0.25 + 0.75 * on_paper)
    angle = chance.uniform(-0.14, 0.14) * tilted
    lean_x, lean_y = (chance.uniform(-0.07, 0.07, 2) * tilted).split(1, 1)
    shift_x, shift_y = (chance.uniform(-0.07, 0.07, 2) * moved).split(1, 1)
    zoom = chance.scale(0.87, 1.13) ** moved / (1 + lean_x * x + lean_y * y)
    x, y = (
        (x * angle.cos() - y * angle.sin()) * zoom + shift_x,
        (x * angle.sin() + y * angle.cos()) * zoom + shift_y,
    )
    outside = (torch.maximum(x.abs(), y.abs()) > 1) * on_paper
    return torch.maximum(sample(pictures, x, y, "reflection"), outside)


def photograph(pictures: Tensor, on_paper: Tensor, chance: Chance) -> Tensor:
    """Half of the pictures, from 0 to 1, as a camera would see them. Footage changes less than paper does."""
    side_px = pictures.shape[-1]
    x, y = coordinates(side_px, pictures.device)
    taken = chance.sometimes(0.5)
    amount = taken * (0.5 + 0.5 * on_paper)
    sigma_px = chance.scale(0.25, 0.8) * taken + chance.uniform(0.3, 1) * chance.sometimes(0.1)
    grey = grey_of(pictures)
    seen = blur(grey, sigma_px) + blur(pictures - grey, sigma_px + 0.5 * taken) * (
        1 + chance.uniform(-0.15, 0.08) * amount
    )

    yellow = chance.uniform(-0.05, 0.18)
    tint = chance.uniform(-0.07, 0.07, 3) - torch.cat([yellow, yellow * 0.2, yellow * 0], 1)
    slope_x, slope_y, vignette = chance.uniform(-0.14, 0.14, 3).split(1, 1)
    uneven = (
        slope_x * x + slope_y * y - vignette.abs() * (x * x + y * y) * 0.6 + chance.field(3, side_px) * 0.025
    )
    light = (tint + chance.uniform(-0.35, 0.04) + uneven * chance.sometimes(0.45)) * amount
    glare = chance.uniform(0, 0.1) * chance.sometimes(0.4) * amount
    seen = (glare + (1 - glare) * seen.clamp(1e-4, 1)) ** (chance.scale(0.85, 1.18) ** amount) * light.exp()
    noise = torch.randn_like(grey) + chance.field(side_px // 4, side_px, 3) * 0.5
    return (seen + noise * chance.scale(0.002, 0.018) * taken).clamp(0, 1)
