"""Whole frames: a scene and its overlays, or real footage, after a trip to the viewer."""

import cv2
import numpy as np

from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.materials import Frame, Materials
from edgekit_export.captions.generator.overlays import add_overlays
from edgekit_export.captions.generator.painting import flat, paint
from edgekit_export.captions.generator.scenery import make_scene


def _film_the_screen(frame: Frame, dice: Dice) -> Frame:
    """A camera facing a television: keystone, bezel, glare and banding."""
    height, width = frame.pixels.shape[:2]
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    centre = corners[2] / 2
    moved = (corners - centre) * dice.uniform(0.75, 1) + centre + (dice.array(4, 2) - 0.5) * 22
    transform = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    pixels = cv2.warpPerspective(frame.pixels, transform, (width, height), borderValue=dice.dark())
    phases = np.arange(height, dtype=np.float32) * dice.scale(0.05, 2.5)
    bands = np.sin(phases)[:, None] * dice.uniform(0, 0.06)
    glare = (dice.field(width, height, 3) * dice.uniform(0.05, 0.3) + bands).clip(0, 1)
    paint(pixels, 0, 0, glare, flat(width, height, dice.colour((0, 0.4), (0.5, 1))))
    return frame.moved(cv2.GaussianBlur(pixels, (0, 0), dice.uniform(0.4, 0.9)), transform)


def _transmit(pixels: np.ndarray, dice: Dice, smallest_px: float) -> np.ndarray:
    """Interlacing, low resolution and compression, up to what leaves the smallest line legible."""
    height, width = pixels.shape[:2]
    if dice.chance(0.03):
        pixels[::2] = np.roll(pixels[::2], dice.randint(1, 2), axis=1)
    scale = dice.uniform(min(1, max(0.4, 8.5 / smallest_px)), 1) if dice.chance(0.3) else 1
    if scale < 1:
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale)
    elif dice.chance(0.3):
        pixels = cv2.GaussianBlur(pixels, (3, 3), dice.uniform(0.35, 0.7))
    if dice.chance(0.7):
        quality = dice.randint(15, 45) if dice.chance(0.2) else dice.randint(45, 95)
        compressed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        pixels = np.asarray(cv2.imdecode(compressed, cv2.IMREAD_COLOR))
    return cv2.resize(pixels, (width, height))


def _reframe(footage: Frame, dice: Dice, width: int, height: int) -> Frame:
    rows, columns = footage.pixels.shape[:2]
    zoom = (width * height / (rows * columns)) ** 0.5 * dice.scale(0.8, 1.2)
    scales = np.array([zoom * dice.scale(0.9, 1.1), zoom])
    shift = (np.array([width, height]) - scales * (columns, rows)) * dice.array(2)
    transform = np.column_stack([np.diag(scales), shift])
    return footage.moved(cv2.warpAffine(footage.pixels, transform, (width, height)), transform)


def make_frame(dice: Dice, materials: Materials, width: int, height: int) -> Frame:
    """Half of the frames come from real footage, if there is any. The rest keep old lessons fresh."""
    if materials.footage and dice.chance(0.5):
        frame = _reframe(dice.choice(materials.footage), dice, width, height)
    else:
        frame = make_scene(dice, materials, width, height)
        add_overlays(frame, dice, materials)
        if dice.chance(0.04):
            frame = _film_the_screen(frame, dice)
    smallest_px = min((min(rect[2:]) for rect in frame.captions), default=16)
    frame.pixels = _transmit(frame.pixels, dice, smallest_px)
    return frame
