"""How a line looks: its fill, outlines, shadow and slant."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from edgekit_export.captions.generator.dice import Colour, Dice, luma
from edgekit_export.captions.generator.painting import Rect, flat, gradient, paint
from edgekit_export.captions.generator.typesetting import EM_PX


@dataclass
class Look:
    fill: list[Colour]
    """From top to bottom; more than one makes a gradient."""
    accent: Colour | None = None
    """The fill of a stressed stretch of the line."""
    outlines: list[tuple[float, Colour]] = field(default_factory=list)
    """Thickness in em and colour, from the inside out."""
    shadow_em: float = 0
    glow_em: float = 0
    shadow: Colour = (0, 0, 0)
    bold_em: float = 0
    slant: float = 0
    opacity: float = 1


def plain_look(dice: Dice, ground: Colour) -> Look:
    """Flat lettering, as on a news strap."""
    look = Look([dice.against(ground)], bold_em=dice.uniform(0, 0.025) * dice.chance(0.35))
    if dice.chance(0.15):
        look.accent = dice.against(ground)
    if dice.chance(0.2):
        look.shadow_em, look.shadow = dice.uniform(0.03, 0.08), dice.against(look.fill[0])
    if dice.chance(0.15):
        look.outlines = [(dice.uniform(0.03, 0.1), dice.against(look.fill[0]))]
    look.slant = dice.uniform(0.12, 0.25) * dice.chance(0.05)
    return look


def subtitle_look(dice: Dice, ground: Colour) -> Look:
    """Light lettering with as little edge as it needs to be read."""
    fill = dice.light() if dice.chance(0.88) else dice.against(ground)
    look = Look([fill], bold_em=dice.uniform(0, 0.02) * dice.chance(0.3))
    edge = dice.dark() if luma(fill) > 110 else dice.light()
    if abs(luma(fill) - luma(ground)) < 55 or dice.chance(0.55):
        look.outlines = [(dice.scale(0.025, 0.13), edge)]
    if dice.chance(0.35):
        look.shadow_em, look.glow_em = dice.uniform(0.02, 0.09), dice.uniform(0, 0.08) * dice.chance(0.6)
        look.shadow = edge
    look.slant = dice.uniform(0.12, 0.25) * dice.chance(0.05)
    look.opacity = dice.uniform(0.7, 1) if dice.chance(0.1) else 1
    return look


def variety_look(dice: Dice, ground: Colour) -> Look:
    """The loud lettering of variety shows: gradients, and up to three outlines."""
    fill = dice.weighted({dice.light: 5, dice.vivid: 4, dice.dark: 1.5})()
    look = Look([fill], bold_em=dice.uniform(0, 0.035) * dice.chance(0.5))
    if dice.chance(0.4):
        other = dice.light() if luma(fill) > 110 else dice.vivid()
        look.fill = dice.choice([[other, fill], [fill, other], [fill, other, fill], [other, fill, fill]])
    inner = fill
    for _ in range(dice.weighted({0: 0.7 * (abs(luma(fill) - luma(ground)) > 70), 1: 5, 2: 4, 3: 0.6})):
        inner = dice.against(inner, 70)
        look.outlines.append((dice.uniform(0.035, 0.13), inner))
    if dice.chance(0.4):
        look.accent = dice.against(look.outlines[0][1] if look.outlines else ground, 60)
    if dice.chance(0.45):
        look.shadow_em, look.glow_em = dice.uniform(0, 0.12), dice.uniform(0.03, 0.16) * dice.chance(0.6)
        look.shadow = dice.dark() if dice.chance(0.65) else dice.any_colour()
    look.slant = dice.uniform(0.1, 0.3) * dice.chance(0.17)
    return look


def write(canvas: np.ndarray, dice: Dice, mask: np.ndarray, rect: Rect, em_px: float, look: Look) -> Rect:
    """Paints a line's mask into `rect`, and returns the box around its glyphs."""
    # Drawn large and shrunk without a low-pass filter, as the detector shrinks real frames.
    zoom = dice.uniform(1.2, 2.4) if em_px < 24 else 1.0
    reach_em = look.bold_em + sum(thickness for thickness, _ in look.outlines)
    lean_px = look.slant * rect[3] / 2 if rect[3] < 2 * em_px else 0
    margin_px = int((reach_em + 2 * look.glow_em) * em_px + lean_px) + 2
    size = round(rect[2]) + 2 * margin_px, round(rect[3]) + 2 * margin_px
    large = round(size[0] * zoom), round(size[1] * zoom)
    x_scale, y_scale = rect[2] * zoom / mask.shape[1], rect[3] * zoom / mask.shape[0]
    if (shrink := em_px * zoom / EM_PX) < 0.7:
        mask = cv2.GaussianBlur(mask, (0, 0), 0.36 / shrink)
    shear = 2 * lean_px * zoom / mask.shape[0]
    corner = (margin_px + dice.uniform(-0.5, 0.5)) * zoom
    transform = np.array([[x_scale, -shear, corner + lean_px * zoom], [0, y_scale, corner]])
    coverage = cv2.warpAffine(mask, transform, large)
    ink = coverage.astype(np.float32) / 255
    if reach_em:
        gap_px = cv2.distanceTransform((coverage < 0.4 * coverage.max()).view(np.uint8), cv2.DIST_L2, 3)

    def grown(em: float) -> np.ndarray:
        alpha = np.maximum(ink, (em * em_px * zoom + 0.8 - gap_px).clip(0, 1)) if em else ink
        return cv2.resize(alpha, size) * look.opacity

    x, y = round(rect[0]) - margin_px, round(rect[1]) - margin_px
    if look.shadow_em or look.glow_em:
        alpha, offset_px = grown(reach_em), round(look.shadow_em * em_px + 0.3)
        if look.glow_em:
            alpha = (cv2.GaussianBlur(alpha, (0, 0), look.glow_em * em_px + 0.3) * 1.6).clip(0, 1)
        paint(canvas, x + offset_px, y + offset_px, alpha * dice.uniform(0.6, 1), look.shadow)
    for thickness, colour in reversed(look.outlines):
        paint(canvas, x, y, grown(reach_em), colour)
        reach_em = max(0, reach_em - thickness)
    fill = gradient(*size, look.fill) if len(look.fill) > 1 else flat(*size, look.fill[0])
    if look.accent:
        stretch = fill if size[0] > size[1] else fill.swapaxes(0, 1)
        start = dice.randrange(stretch.shape[1])
        stretch[:, start : start + int(em_px * dice.uniform(2, 6))] = look.accent
    paint(canvas, x, y, grown(look.bold_em), fill)
    pad_px = em_px * (look.bold_em + (0.7 * look.outlines[0][0] if look.outlines else 0))
    return x + margin_px - pad_px, y + margin_px - pad_px, rect[2] + 2 * pad_px, rect[3] + 2 * pad_px
