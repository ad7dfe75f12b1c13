"""Invents styles: repaints flat drawings by a random recipe of fills, outlines, shading and plates.

A few dozen real styles are soon learnt by heart. Recipes never repeat, so the network has to learn what it
is that makes a style.
"""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from edgekit.style.preparation import fit_long_side, trim
from edgekit_export.style.chance import Chance, blur, coordinates, from_hsv, grey_of, sample

_INKS = 4
_MARGIN_PX = 12
_STEPS_PER_PX = 8
_MAX_ERROR = 9.0
"""A drawing whose pixels lie further than this from its few inks, on average, is not flat."""


def is_on_paper(picture: np.ndarray) -> bool:
    corners = picture[[0, 0, -1, -1], [0, -1, 0, -1]]
    return (corners.min(axis=1) > 240).sum() >= 2 and max(picture.shape[:2]) < 3 * min(picture.shape[:2])


def _inks_of(picture: np.ndarray) -> np.ndarray:
    """White, then the commonest colours of the even areas. It repeats white if there are too few."""
    even = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).max(axis=2) < 14
    colours, inks = picture[even][::3].astype(np.float32), [np.full(3, 255, np.float32)]
    for _ in range(_INKS):
        colours = colours[np.abs(colours - inks[-1]).max(axis=1) > 22]
        cells = (colours // 16 @ [256, 16, 1]).astype(int)
        enough = len(cells) > 20
        inks.append(colours[cells == np.bincount(cells).argmax()].mean(axis=0) if enough else inks[0])
    return np.stack(inks)


def _signed_distance(inside: np.ndarray) -> np.ndarray:
    outer, inner = (cv2.distanceTransform(m.view(np.uint8), cv2.DIST_L2, 5) for m in (~inside, inside))
    return outer - inner + inside - 0.5


def take_apart(picture: np.ndarray, side_px: int) -> tuple[np.ndarray, np.ndarray] | None:
    """A flat drawing's layers, and its inks followed by its width and height; None for any other picture.

    The layers are the cover of each ink and of the enclosed paper, then the distances to any edge, to the
    ink and to the silhouette.
    """
    if not is_on_paper(picture):
        return None
    small = fit_long_side(trim(picture), side_px - 2 * _MARGIN_PX)
    inks = _inks_of(small)
    large = cv2.resize(small, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    down, across = (side_px - side for side in small.shape[:2])
    large = cv2.copyMakeBorder(large, down, down, across, across, cv2.BORDER_CONSTANT, value=(255,) * 3)
    errors = np.stack(
        [cv2.transform(cv2.absdiff(large, ink.astype(float)[None]), np.ones((1, 3)) / 3) for ink in inks]
    )
    regions = errors.argmin(axis=0).astype(np.uint8)
    if (regions > 0).mean() < 0.04 or errors.min(axis=0)[regions > 0].mean() > _MAX_ERROR:
        return None
    # A soft edge passes through other inks on its way. The votes of the neighbours remove those slivers.
    votes = [cv2.GaussianBlur((regions == n).view(np.uint8) * 255, (0, 0), 1.5) for n in range(_INKS + 1)]
    regions = np.argmax(votes, axis=0).astype(np.uint8)
    inked = regions > 0
    cv2.floodFill(regions, None, (0, 0), (_INKS + 2,))
    regions[regions == 0] = _INKS + 1
    even = cv2.morphologyEx(regions, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) == 0
    distances = [
        cv2.distanceTransform(even.view(np.uint8), cv2.DIST_L2, 5),
        _signed_distance(inked),
        _signed_distance(regions <= _INKS + 1),
    ]
    layers = [(regions == n) * np.float32(255) for n in range(1, _INKS + 2)]
    layers += [distance * (_STEPS_PER_PX / 2) + 128 for distance in distances]
    halved = [cv2.resize(layer, (side_px, side_px), interpolation=cv2.INTER_AREA) for layer in layers]
    facts = [*(inks[1:].ravel() / 255), small.shape[1] / side_px, small.shape[0] / side_px]
    return np.rint(halved).clip(0, 255).astype(np.uint8), np.array(facts, np.float32)


def _cover(distance_px: Tensor) -> Tensor:
    """The share of each pixel that lies where the distance is negative."""
    return (0.5 - distance_px).clamp(0, 1)


def _palette(style: Chance, count: int) -> list[Tensor]:
    """Colours around one hue, saturation and value: the whole style's, or each picture's own."""
    hue, hue_spread = style.uniform(), style.uniform(-0.3, 1.6).clamp(0.02, 1)
    saturation, saturation_spread = style.uniform(0.2, 1), style.uniform(0, 0.45)
    value, value_spread = 1 - 0.6 * style.uniform().square(), style.uniform(0.03, 0.35)
    coloured, free = style.sometimes(0.87), style.sometimes(0.45)
    colours = []
    for _ in range(count):
        turn, strong, bright = style.uniform(-1, 1, 3).lerp(style.each().uniform(-1, 1, 3), free).split(1, 1)
        strength = (saturation + strong * saturation_spread) * coloured
        colours.append(from_hsv(hue + turn * hue_spread / 2, strength, value + bright * value_spread))
    return colours


def _fills(style: Chance, facts: Tensor, palette: list[Tensor], bare: Tensor, solid: Tensor) -> list[Tensor]:
    """A colour for each ink: its own, toned, or from the palette, or none, or the same for all."""
    own, strength = style.sometimes(0.45), style.scale(0.6, 1.4)
    gamma, order = style.scale(0.6, 1.6), style.each().uniform() * style.sometimes(0.6)
    single = palette[0] * style.sometimes(0.35)
    fills = []
    for index, ink in enumerate(facts[:, : 3 * _INKS, None, None].split(3, 1)):
        toned = grey_of(ink).lerp(ink, strength).clamp(0, 1) ** gamma
        chosen = palette[index].lerp(palette[(index + 2) % len(palette)], order.round())
        fill = chosen.lerp(toned, own).lerp(single, solid)
        fills.append(fill + (1 - fill) * bare)
    return fills


def _shade(style: Chance, paint: Tensor, depth_px: Tensor, x: Tensor, y: Tensor, plain: Tensor) -> Tensor:
    """Gradients, bevels, hard shadows, gloss and hatching."""
    side_px, each = paint.shape[-1], style.each()
    angle = math.pi / 2 + style.uniform(-1, 1) + each.uniform(-3, 3) * style.sometimes(0.3)
    along = x * angle.cos() + y * angle.sin()
    light = -along * style.uniform(0.08, 0.5) * style.sometimes(0.25)
    light = light + each.field(5, side_px) * style.uniform(0.05, 0.25) * style.sometimes(0.15)
    slope_y, slope_x = torch.gradient(blur(_cover(-depth_px), width := style.scale(1.5, 12)), dim=(2, 3))
    bevel = (slope_x * angle.cos() + slope_y * angle.sin()) * width * 2.5
    bevel = bevel.lerp(
        (bevel * 25).sub(6).clamp(0, 1) - (-bevel * 25).sub(6).clamp(0, 1), style.sometimes(0.4)
    )
    light = light + bevel * style.uniform(0.12, 0.6) * style.sometimes(0.25)
    gloss = _cover((along + 0.25 * x * x + each.uniform(0, 0.4)) * side_px / 2) * _cover(3 - depth_px)
    light = light + gloss * style.uniform(0.15, 0.6) * style.sometimes(0.1)
    light = light * (1 - plain)
    stripes = ((x + y * style.uniform(-1, 1)) * style.scale(25, 110)).sin()
    grain = each.field(side_px // 3, side_px)
    hatching = stripes.lerp(grain, style.sometimes(0.5))
    light = light + hatching * style.uniform(0.1, 0.5) * style.sometimes(0.05)
    return paint + light.clamp(0, 1) * (1 - paint) + light.clamp(-1, 0) * paint


def repaint(layers: Tensor, facts: Tensor, style: Chance) -> Tensor:
    """BGR pictures from 0 to 1, in one new style for each run of pictures that `style` shares values over."""
    side_px, each = layers.shape[-1], style.each()
    px = 2 / side_px
    has_outline, has_plate = style.sometimes(0.55), style.sometimes(0.13)
    bare = has_outline * style.sometimes(0.25)
    solid = (1 - has_outline) * style.sometimes(0.35)
    pen_px = style.scale(0.5, 7) * each.scale(0.85, 1.18) ** (1 + 2 * style.sometimes(0.3)) * has_outline
    grown_px = style.uniform(-1.5, 3.5) * style.sometimes(0.4) * solid

    # The drawing is cropped to its ink and repeated to fill the square, as the encoder would do.
    x, y = coordinates(side_px, layers.device)
    reach = facts[:, -2:, None, None] + (pen_px + grown_px) * px + each.uniform(0, 0.02)
    longest = reach.amax(1, keepdim=True)
    reach = reach.lerp(longest.expand_as(reach), has_plate) / longest
    x, y = (((axis + 1) % (2 * half)) - half for axis, half in zip((x, y), reach.split(1, 1), strict=True))
    zoom = longest * (1 + has_plate * style.uniform(0.25, 0.8))
    wobble = each.field(7, side_px, 2) * style.uniform(0.005, 0.03) * style.sometimes(0.2)
    wobble = wobble + each.field(28, side_px, 2) * style.uniform(0.003, 0.014) * style.sometimes(0.12)
    mirror = each.sometimes(0.5) * 2 - 1
    source = torch.cat(torch.broadcast_tensors(x * zoom * mirror, y * zoom), 1) + wobble
    cell = style.scale(0.03, 0.12)
    source = source.lerp((source / cell).round() * cell, style.sometimes(0.03))
    maps = sample(layers.float(), *source.split(1, 1))
    covers = maps[:, : _INKS + 1] / 255
    to_edge, to_ink, to_shape = ((maps[:, _INKS + 1 :] - 128) / _STEPS_PER_PX / zoom).split(1, 1)

    palette = _palette(style, _INKS + 2)
    hole = 1 + (palette[_INKS] - 1) * style.sometimes(0.35) * (1 - bare)
    fills = [*_fills(style, facts, palette, bare, solid), hole]
    paint = torch.einsum("nkhw,nkc->nchw", covers, torch.stack(fills, 1)[..., 0, 0] - 1) + 1
    silhouette = hole.lerp(torch.ones_like(hole), _cover(-to_shape)).lerp(fills[0], _cover(to_ink - grown_px))
    paint = paint.lerp(silhouette, solid * style.sometimes(0.6))
    paint = _shade(style, paint, -to_shape.lerp(-to_edge, style.sometimes(0.4)), x, y, bare.maximum(solid))

    roundness = style.scale(1.2, 14).clamp(min=2)
    to_rim = ((x.abs() ** roundness + y.abs() ** roundness) ** (1 / roundness) - 0.99) / px
    plate = palette[-1].lerp(palette[-1] * 0.25, style.sometimes(0.3)) * (1 - y * 0.2 * style.sometimes(0.3))
    plate = plate.lerp(palette[0], _cover(-to_rim - style.scale(2, 16)) * style.sometimes(0.3))
    ground = 1 + (plate.clamp(0, 1) - 1) * _cover(to_rim) * has_plate
    shape = _cover(to_shape - grown_px)
    shadow = blur(shape.roll((5, 4), (2, 3)), style.scale(0.2, 5)) * style.uniform(0.15, 0.9)
    ground = ground * (1 - shadow * style.sometimes(0.13))
    knocked_out = has_plate * solid * style.sometimes(0.7)
    paint = paint.lerp(ground.lerp(torch.ones_like(ground), _cover(to_ink)), knocked_out)
    picture = ground.lerp(paint, shape)

    ink = from_hsv(style.uniform(), style.uniform(), style.uniform(0, 0.45) * style.sometimes(0.45))
    ink = ink.lerp(
        palette[1] * style.uniform(0.6, 1), style.sometimes(0.15).maximum(bare * style.sometimes(0.4))
    )
    ink = ink.lerp(fills[0] * style.uniform(0.35, 0.75), style.sometimes(0.2) * (1 - bare))
    to_line = to_edge.lerp(to_shape.abs(), style.sometimes(0.15) * (1 - bare))
    brush = 1 + each.field(9, side_px) * style.uniform(0.15, 0.5) * style.sometimes(0.25)
    return picture.lerp(ink, _cover(to_line - pen_px * brush) * has_outline).clamp(0, 1)


def recolour(pictures: Tensor, style: Chance) -> Tensor:
    """Gives a real style other colours and tones. Its lines stay as they are, and white stays white."""
    grey = grey_of(pictures)
    angle = style.uniform(0, 2 * math.pi) * style.sometimes(0.75)
    chroma = pictures - pictures.mean(1, keepdim=True)
    turned = chroma * angle.cos() + (chroma.roll(1, 1) - chroma.roll(-1, 1)) * (angle.sin() / math.sqrt(3))
    strength = style.scale(0.5, 1.5) * style.sometimes(0.9)
    toned = (grey + (turned - grey_of(turned)) * strength).clamp(0, 1) ** style.scale(0.65, 1.5)
    black = _palette(style, 1)[0] * style.uniform(0.3, 1) * style.sometimes(0.3)
    return black + toned * (1 - black)
