"""Generated text in the scene, which the net must learn to leave alone."""

import cv2
import numpy as np

from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.lettering import Look, plain_look, variety_look, write
from edgekit_export.captions.generator.materials import Frame, Materials
from edgekit_export.captions.generator.painting import flat, mean_colour, paint, sticker
from edgekit_export.captions.generator.typesetting import EM_PX, SQUARE, set_line


def _sign_face(dice: Dice, materials: Materials, ground: np.ndarray) -> tuple[Frame, np.ndarray]:
    """A board, or bare lettering, seen square on. Returns it with its coverage."""
    face = materials.typesetter.face(dice, materials.typesetter.language(dice))
    em_px = dice.scale(8, 42) if dice.chance(0.78) else dice.scale(40, 120)
    vertical = face.language in SQUARE and dice.chance(0.15)
    length_em = min(dice.scale(2, 11), 600 / em_px)
    case, spacing_em = dice.choice(["upper", "upper", "title", ""]), dice.uniform(0, 0.3) * dice.chance(0.3)
    masks = [
        set_line(
            dice, face, length_em * dice.uniform(0.6, 1), case=case, spacing_em=spacing_em, vertical=vertical
        )
        for _ in range(1 if vertical or em_px > 70 else dice.choice([1, 1, 1, 2, 2, 3, 5]))
    ]
    scales = [
        em_px / EM_PX * (dice.uniform(0.5, 1) if index and dice.chance(0.4) else 1) for index in range(5)
    ]
    sizes = [
        (mask.shape[1] * scale, mask.shape[0] * scale) for mask, scale in zip(masks, scales, strict=False)
    ]
    margin_x, margin_y, gap = (em_px * dice.uniform(*span) for span in ((0.3, 1.6), (0.25, 1.2), (0.15, 0.7)))
    width = int(max(size[0] for size in sizes) + 2 * margin_x)
    height = int(sum(size[1] + gap for size in sizes) - gap + 2 * margin_y)
    bare = dice.chance(0.4)
    colour = mean_colour(ground, (0, 0, ground.shape[1], ground.shape[0])) if bare else dice.any_colour()
    sign, coverage = Frame(flat(width, height, colour)), flat(width, height, (0, 0, 0))
    look = variety_look(dice, colour) if dice.chance(0.07) else plain_look(dice, colour)
    y, centred = margin_y, dice.chance(0.6)
    for mask, size in zip(masks, sizes, strict=True):
        rect = (width - size[0]) / 2 if centred else margin_x, y, *size
        sign.scene_text.append(write(sign.pixels, dice, mask, rect, em_px, look))
        if bare:
            reach_em = 0.03 + sum(thickness for thickness, _ in look.outlines)
            write(
                coverage, dice, mask, rect, em_px, Look([(255, 255, 255)], bold_em=reach_em, slant=look.slant)
            )
        y += size[1] + gap
    if bare:
        return sign, coverage[..., 0].astype(np.float32) / 255
    if dice.chance(0.5):
        inset = dice.choice([0, int(em_px * 0.15)])
        corners = (inset, inset), (width - 1 - inset, height - 1 - inset)
        cv2.rectangle(sign.pixels, *corners, dice.any_colour(), 1 + int(em_px * dice.uniform(0, 0.15)))
    if materials.drawings and margin_x > em_px and dice.chance(0.6):
        sticker(sign.pixels, dice, (0, margin_y, margin_x, margin_x), dice.choice(materials.drawings))
    return sign, np.ones((height, width), np.float32)


def add_sign(frame: Frame, dice: Dice, materials: Materials) -> None:
    """Puts text in the scene, under the scene's light, lens and perspective, and often behind something."""
    rows, columns = frame.pixels.shape[:2]
    x, y = int(dice.uniform(0, columns - 1)), int(dice.triangular(0, rows - 1, 0.3 * rows))
    sign, coverage = _sign_face(
        dice, materials, frame.pixels[max(0, y - 15) : y + 15, max(0, x - 60) : x + 60]
    )
    height, width = coverage.shape
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    square_on = dice.chance(0.3)
    turn = dice.gauss(0, 0.012) if square_on else dice.choice([-1, 1]) * dice.scale(0.025, 0.45)
    moved = (corners - (width / 2, height / 2)) * (dice.scale(0.65, 1.15), 1)
    moved[:, 1] *= 1 + np.sign(moved[:, 0]) * dice.gauss(0, 0.02 if square_on else 0.1)
    moved = moved @ np.array([[1, turn], [-turn * dice.randint(0, 1) + dice.gauss(0, 0.04), 1]]) + (x, y)
    left, top = np.maximum(moved.min(axis=0), 0).astype(int)
    right, bottom = np.minimum(moved.max(axis=0) + 1, (columns, rows)).astype(int)
    if min(right - left, bottom - top) < 6:
        return
    view, size = frame.pixels[top:bottom, left:right], (int(right - left), int(bottom - top))
    transform = cv2.getPerspectiveTransform(corners, (moved - (left, top)).astype(np.float32))
    pixels = cv2.warpPerspective(sign.pixels, transform, size, borderMode=cv2.BORDER_REPLICATE)
    alpha = cv2.warpPerspective(coverage, transform, size)
    light = dice.uniform(0.5, 1) + (dice.field(*size, dice.randint(2, 5)) - 0.6) * dice.uniform(0.1, 0.6)
    grey = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY).astype(np.float32)
    light *= 1 + (grey - grey.mean()) * (dice.uniform(0, 0.7) / 255)
    pixels = cv2.multiply(pixels, cv2.cvtColor(light, cv2.COLOR_GRAY2BGR), dtype=cv2.CV_8U)
    haze = dice.uniform(0.03, 0.35)
    pixels = cv2.addWeighted(pixels, 1 - haze, flat(*size, mean_colour(view, (0, 0, *size))), haze, 0)
    sigma_px = dice.scale(0.4, 1.3)
    pixels, alpha = cv2.GaussianBlur(pixels, (0, 0), sigma_px), cv2.GaussianBlur(alpha, (0, 0), sigma_px)
    if dice.chance(0.6 if square_on else 0.3):
        in_front = np.zeros_like(alpha)
        for _ in range(dice.randint(1, 2)):
            centre = size[0] * dice.random(), size[1] * dice.uniform(0.5, 1.2)
            axes = size[0] * dice.scale(0.04, 0.45), size[1] * dice.uniform(1, 3)
            cv2.ellipse(in_front, (centre, axes, dice.gauss(0, 15)), 1, -1)
        alpha = alpha * (1 - cv2.blur(in_front, (3, 3)))
    paint(view, 0, 0, alpha.clip(0, 1), pixels)
    into_frame = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]]) @ transform
    frame.scene_text += sign.moved(pixels, into_frame).scene_text
