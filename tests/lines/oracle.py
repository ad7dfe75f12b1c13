"""Thinning and HBOP, pixel by pixel, straight from the papers."""

import math

import numpy as np

RING = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]


def thin(ink):
    """Guo and Hall's A1, in their notation: p2 is north, and the rest follow clockwise."""
    image = np.pad(ink, 1).astype(int)
    while True:
        before = image.copy()
        for half in (0, 1):
            seen = image.copy()
            for y, x in np.argwhere(seen):
                p2, p3, p4, p5, p6, p7, p8, p9 = (int(seen[y + dy, x + dx]) for dy, dx in RING)
                pieces = (
                    (not p2 and (p3 or p4))
                    + (not p4 and (p5 or p6))
                    + (not p6 and (p7 or p8))
                    + (not p8 and (p9 or p2))
                )
                n1 = (p9 or p2) + (p3 or p4) + (p5 or p6) + (p7 or p8)
                n2 = (p2 or p3) + (p4 or p5) + (p6 or p7) + (p8 or p9)
                side = ((p2 or p3 or not p5) and p4) if half else ((p6 or p7 or not p9) and p8)
                if pieces == 1 and 2 <= min(n1, n2) <= 3 and not side:
                    image[y, x] = 0
        if (image == before).all():
            return image[1:-1, 1:-1].astype(bool)


def patterns():
    """Every pair of neighbours that is straight or bends by 45°, with the mean direction of its two arms."""
    for first in range(8):
        for second in range(first + 3, min(first + 6, 8)):
            doubled = sum(np.exp(2j * math.atan2(-dy, dx)) for dy, dx in (RING[first], RING[second]))
            yield RING[first], RING[second], round(np.angle(doubled) / 2 / (math.pi / 8)) % 8


def votes(lines):
    padded, counts, table = np.pad(lines, 1), np.zeros((*lines.shape, 8), int), list(patterns())
    for y, x in np.argwhere(lines):
        for (dy1, dx1), (dy2, dx2), direction in table:
            counts[y, x, direction] += padded[y + 1 + dy1, x + 1 + dx1] and padded[y + 1 + dy2, x + 1 + dx2]
    return counts


def histograms(counts, cells):
    edges = [len(counts) * n // cells for n in range(cells + 1)]
    values = []
    for row in range(cells):
        for column in range(cells):
            cell = counts[edges[row] : edges[row + 1], edges[column] : edges[column + 1]].sum(axis=(0, 1))
            values += list(cell / max(cell.sum(), 1))
    return np.array(values)
