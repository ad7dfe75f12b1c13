"""Chooses a detector's scales and window sizes from the sizes in its training data."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edgekit.errors import InputError
from edgekit.lines.cells import LARGEST_PX, SMALLEST_PX, WINDOW_PX
from edgekit.lines.design import MAX_PAGE_PX, Design
from edgekit.lines.hbop import SIZE_PX
from edgekit.lines.ink import darkness
from edgekit_export.lines.examples import IGNORED, Page

MARGIN = 1.2
"""A window's side over the longer side of the box in it."""
_PAGE_NET_SIZES_PX = [28, 64, 140]
_PAPER_PAGE_PX = 1600  # its integral images take 32 bytes a pixel


def _count_steps(ratio: float, step: float, most: int) -> int:
    return min(most, 1 + max(0, math.ceil(math.log(ratio, step))))


def design_for_pages(
    pages: Iterable[Page], labels: list[str], *, paper_cells: int | None = None, page_px: int | None = None
) -> Design:
    """Scales pages so that the small objects have 18 to 32 px, and adds levels until the large ones fit."""
    shapes = [
        (max(p.pixels.shape), p.boxes[p.labels != IGNORED, 2:], p.labels[p.labels != IGNORED]) for p in pages
    ]
    usual_px = float(np.median([long_px for long_px, _, _ in shapes]))
    sides = np.concatenate([sides * min(1, usual_px / long_px) for long_px, sides, _ in shapes])
    numbers = np.concatenate([numbers for _, _, numbers in shapes])
    sizes = np.sqrt(sides.prod(axis=1))
    small, typical, large = np.percentile(sizes, [5, 50, 98]).tolist()
    longest_px = page_px or (_PAPER_PAGE_PX if paper_cells else MAX_PAGE_PX)
    zoom = min(max(1, 18 / small), 32 / small, 3, longest_px / usual_px)
    if small * zoom < SMALLEST_PX:
        raise InputError(
            f"boxes of {small:.2g} px are too small for pages of {usual_px:.0f} px; "
            "give boxes in pixels, raise --page-px, or cut very large sheets into parts"
        )
    page_px = page_px or max(64, round(usual_px * zoom))
    if not paper_cells:
        return Design(
            method="page-net",
            labels=labels,
            zoom=zoom,
            page_px=page_px,
            levels=_count_steps(large * zoom / LARGEST_PX, 3, 4),
            level_step=3,
            sizes_px=_PAGE_NET_SIZES_PX,
            crop_px=8 * round(np.clip(MARGIN * typical * zoom, 32, 160) / 8),
        )
    windows = MARGIN * sides.max(axis=1)
    least, most = (np.percentile(windows, [3, 97]) * zoom).clip(3 * paper_cells + 5, 1000).tolist()
    shares = [np.median((sides / windows[:, None])[numbers == n], axis=0) for n in range(len(labels))]
    return Design(
        method="paper",
        labels=labels,
        zoom=zoom,
        page_px=page_px,
        sizes_px=[round(least * 1.25**step) for step in range(_count_steps(most / least, 1.25, 16))],
        crop_px=round(np.clip(np.median(windows) * zoom, 3 * paper_cells + 5, SIZE_PX)),
        cells=paper_cells,
        box_shares=[(float(width), float(height)) for width, height in shares],
    )


def design_for_crops(
    positives: Sequence[np.ndarray],
    labels: list[str],
    *,
    paper_cells: int | None = None,
    page_px: int | None = None,
) -> Design:
    """Searches at least from half to two and a half times the usual crop's size, as the paper does."""
    heights, widths = np.array([crop.shape for crop in positives]).T
    small, typical, large = np.percentile(np.sqrt(heights * widths), [2, 50, 98]).tolist()
    aspect = float(np.median(widths / heights).clip(1 / 8, 8))
    if paper_cells:
        return Design(
            method="paper",
            labels=labels,
            zoom=min(2, 50 / typical),
            page_px=page_px or _PAPER_PAGE_PX,
            aspect=aspect,
            sizes_px=[25, 50, 75, 100, 125],
            crop_px=round(np.clip(typical, 3 * paper_cells + 5, SIZE_PX)) if small == large else SIZE_PX,
            cells=paper_cells,
        )
    small, large = max(WINDOW_PX / 1.6, min(small, typical / 2)), max(large, 2.5 * typical)
    step = 2 ** (1 / 3)
    return Design(
        method="window-net",
        labels=labels,
        zoom=WINDOW_PX / small,
        page_px=page_px or MAX_PAGE_PX,
        levels=_count_steps(large / small, step, 16),
        level_step=step,
        aspect=aspect,
        sizes_px=[WINDOW_PX],
        crop_px=WINDOW_PX,
    )


def pyramid_pages(pages: Iterable[Page], design: Design) -> Iterator[Page]:
    """Each level of each grey page, as the detector sees it."""
    for page in pages:
        height, width = page.pixels.shape
        for level in range(design.levels):
            size = design.size_at(design.first_scale(width, height) / design.level_step**level, width, height)
            if level == 0 or min(size) >= WINDOW_PX:
                factors = (size[0] / width, size[1] / height) * 2
                yield Page(darkness(page.pixels, size), page.boxes * factors, page.labels)
