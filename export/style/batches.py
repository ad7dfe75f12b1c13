"""Training batches: groups of pictures in one style, which is a real one, a recoloured one or invented."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgekit.errors import InputError
from edgekit.pictures import read_picture
from edgekit_export.style.camera import photograph, reframe
from edgekit_export.style.chance import Chance
from edgekit_export.style.folders import Collection, for_each, joined
from edgekit_export.style.net import PREPARATION
from edgekit_export.style.restyling import is_on_paper, recolour, repaint, take_apart

GROUP = 4
INVENTED = 0.45
"""The share of the groups that are repainted in a new style."""
RECOLOURED = 0.5
"""The share of the other groups that get new colours."""
MAX_PICTURES = 100_000
"""All are held in memory, at up to 280 kB each."""


@dataclass(frozen=True)
class Examples:
    """Prepared pictures, in order of style, and the layers of those that can be repainted."""

    pictures: np.ndarray
    styles: np.ndarray
    on_paper: np.ndarray
    flat: np.ndarray
    """Which of the pictures `layers` and `facts` belong to."""
    layers: np.ndarray
    facts: np.ndarray

    @classmethod
    def read(cls, collections: Sequence[Collection]) -> "Examples":
        paths, styles = joined(collections, labelled=True)
        if len(paths) > MAX_PICTURES:
            raise InputError(f"training takes at most {MAX_PICTURES:,} pictures, not {len(paths):,}")

        def read(path: Path) -> tuple[np.ndarray, bool, tuple[np.ndarray, np.ndarray] | None]:
            pixels = read_picture(path, enough_px=PREPARATION.enough_px).pixels
            return PREPARATION(pixels)[0], is_on_paper(pixels), take_apart(pixels, PREPARATION.side_px)

        pictures, on_paper, parts = zip(*for_each(paths, lambda: read), strict=True)
        flat = [index for index, part in enumerate(parts) if part]
        layers, facts = (np.array([parts[index][slot] for index in flat]) for slot in (0, 1))
        return cls(np.stack(pictures), styles, np.array(on_paper), np.array(flat, int), layers, facts)


@dataclass(frozen=True)
class Batch:
    pictures: Tensor
    """N × 3 × side × side, from 0 to 255. Each run of GROUP pictures has one look."""
    lines: Tensor
    """A label that is equal for pictures whose looks differ in colour at most."""
    looks: Tensor
    """A label that is equal for pictures with the same look."""


class _Groups:
    """Draws groups of different pictures in one style. A style comes up as often as it has pictures."""

    def __init__(self, styles: np.ndarray, device: torch.device) -> None:
        first, after = (
            torch.tensor(styles.searchsorted(styles, side), device=device) for side in ("left", "right")
        )
        self._first, self._size = first, after - first

    def draw(self, groups: int) -> Tensor:
        device = self._first.device
        chosen = torch.randint(len(self._first), (groups, 1), device=device)
        size = self._size[chosen]
        stride = 1 + (torch.rand(groups, 1, device=device) * (size // GROUP)).long()
        return (self._first[chosen] + (chosen + stride * torch.arange(GROUP, device=device)) % size).flatten()


class Batches:
    def __init__(self, examples: Examples, device: torch.device) -> None:
        self._device = device
        self._invented = INVENTED if len(examples.flat) >= GROUP else 0
        self._pictures, self._styles, self._on_paper, self._layers, self._facts = (
            torch.as_tensor(array, device=device)
            for array in (
                examples.pictures,
                examples.styles,
                examples.on_paper,
                examples.layers,
                examples.facts,
            )
        )
        self._real, self._flat = (
            _Groups(examples.styles, device),
            _Groups(examples.styles[examples.flat], device),
        )

    def draw(self, groups: int) -> Batch:
        invented = int(groups * self._invented)
        chosen = self._real.draw(groups - invented)
        pictures = self._pictures[chosen].permute(0, 3, 1, 2).contiguous() / 255
        on_paper = self._on_paper[chosen].view(-1, 1, 1, 1).float()
        mirrored = Chance(len(chosen), 1, self._device).sometimes(0.3) * on_paper
        pictures = pictures.lerp(pictures.flip(3), mirrored)
        new_labels = -1 - torch.arange(groups * GROUP, device=self._device) // GROUP
        lines = self._styles[chosen]
        changed = int((groups - invented) * RECOLOURED) * GROUP
        pictures[:changed] = recolour(pictures[:changed], Chance(changed, GROUP, self._device))
        looks = torch.cat([new_labels[:changed], lines[changed:]])
        if invented:
            style = Chance(invented * GROUP, GROUP, self._device)
            # Some recipes are shown on drawings of all kinds, since the subject is no part of a style.
            anything = torch.randint(len(self._layers), (style.pictures,), device=self._device)
            source = torch.where(style.sometimes(0.2).flatten() > 0, anything, self._flat.draw(invented))
            pictures = torch.cat([pictures, repaint(self._layers[source], self._facts[source], style)])
            on_paper = torch.cat([on_paper, on_paper.new_ones(style.pictures, 1, 1, 1)])
            lines, looks = (torch.cat([labels, new_labels[len(chosen) :]]) for labels in (lines, looks))
        # In each group, one picture is moved, one photographed, one both, and one left as it is.
        place = torch.arange(len(pictures), device=self._device).view(-1, GROUP)
        for change, members in ((reframe, place[:, :2].flatten()), (photograph, place[:, 1:3].flatten())):
            pictures[members] = change(pictures[members], on_paper[members])
        return Batch(pictures * 255, lines, looks)
