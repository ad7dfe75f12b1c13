"""The 256 values of Kuriyama's style descriptor, written slowly and straight from the paper's section 3."""

import math
from fractions import Fraction

import numpy as np


def at(grey, y, x):
    return float(grey[min(max(y, 0), len(grey) - 1)][min(max(x, 0), len(grey[0]) - 1)])


def cubic(distance):
    d = abs(distance)
    return 1.5 * d**3 - 2.5 * d**2 + 1 if d <= 1 else -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2 if d < 2 else 0


def halved(grey):
    taps = [(offset, cubic((offset - 0.5) / 2) / 2) for offset in range(-3, 5)]

    def value(y, x):
        return sum(wy * wx * at(grey, 2 * y + dy, 2 * x + dx) for dy, wy in taps for dx, wx in taps)

    return [
        [min(255, max(0, round(value(y, x)))) for x in range(len(grey[0]) // 2)]
        for y in range(len(grey) // 2)
    ]


def places(grey):
    return [(y, x) for y in range(len(grey)) for x in range(len(grey[0]))]


def shares(values, lower_edges):
    counts = np.zeros(len(lower_edges))
    for value in values:
        counts[sum(edge <= value for edge in lower_edges) - 1] += 1
    return counts / max(1, counts.sum())


def edges(grey):
    strengths = [
        abs(sum(at(grey, y + dy, x + dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)) - 9 * grey[y][x])
        for y, x in places(grey)
        if grey[y][x] != 255
    ]
    return shares(strengths, [0, *(2 ** (k / 2) - 1 for k in range(2, 17))])


def least_turn(bits):
    return min(sum(bit << n for n, bit in enumerate(bits[turn:] + bits[:turn])) for turn in range(8))


def changes(bits):
    return sum(bits[n] != bits[n - 1] for n in range(8))


ALL_PATTERNS = [[code >> n & 1 for n in range(8)] for code in range(256)]
CLASSES = sorted({least_turn(bits) for bits in ALL_PATTERNS if changes(bits) <= 4})


def between(grey, y, x):
    top, left = math.floor(y), math.floor(x)
    return sum(
        (1 - abs(y - row)) * (1 - abs(x - column)) * at(grey, row, column)
        for row in (top, top + 1)
        for column in (left, left + 1)
    )


def texture(grey):
    found = []
    for y, x in places(grey):
        ring = [(y - math.sin(n * math.pi / 4), x + math.cos(n * math.pi / 4)) for n in range(8)]
        differences = [round(between(grey, *place) - grey[y][x], 6) for place in ring]
        bits = [int(difference > 0) for difference in differences]
        if max(map(abs, differences)) >= 5 and changes(bits) <= 4:
            found.append(least_turn(bits))
    return shares(found, CLASSES)


def hsv(blue, green, red):
    value, chroma = max(blue, green, red), max(blue, green, red) - min(blue, green, red)
    saturation = Fraction(chroma, value or 1)
    if saturation < Fraction(1, 50) or value / 255 < 0.02:
        return -1, saturation, value / 255
    start, rise = (
        (0, green - blue) if value == red else (2, blue - red) if value == green else (4, red - green)
    )
    return (start + Fraction(rise, chroma)) / 6 % 1, saturation, value / 255


def histograms(bgr):
    """Edge (80), texture (140) and colour (36) shares."""
    pixels = bgr.tolist()
    levels = [[[(114 * b + 587 * g + 299 * r + 500) // 1000 for b, g, r in row] for row in pixels]]
    for _ in range(4):
        levels.append(halved(levels[-1]))
    hues, saturations, values = zip(*(hsv(*pixel) for row in pixels for pixel in row), strict=True)
    colour = [
        shares(hues, [-1, *(k / 8 for k in range(7))]),
        shares(saturations, [0, 0.001, *(k / 8 for k in range(1, 9))]),
        shares(values, [0, 0.001, *(k / 16 for k in range(1, 17))]),
    ]
    return [np.concatenate(part) for part in (list(map(edges, levels)), list(map(texture, levels)), colour)]


def descriptor(parts):
    raised = [part**power for part, power in zip(parts, (0.35, 0.6, 0.15), strict=True)]
    units = [part / (np.linalg.norm(part) or 1) for part in raised]
    return np.concatenate([units[0], units[1], 0.35 * units[2]])
