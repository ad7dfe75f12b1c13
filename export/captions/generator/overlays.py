"""Which overlays each kind of programme has."""

from collections.abc import Callable

from edgekit_export.captions.generator.blocks import (
    columns,
    label_row,
    paragraph,
    subtitles,
    tag,
    telop,
    title,
)
from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.graphics import corner_logo, ornament
from edgekit_export.captions.generator.materials import Frame, Materials
from edgekit_export.captions.generator.screen import Screen
from edgekit_export.captions.generator.straps import strap

Tries = dict[Callable[[Screen], None], list[float]]
"""The chance of each try at each overlay. An earlier one gets the room."""

_PROGRAMMES: dict[str, tuple[float, Tries]] = {
    "none": (12, {}),
    "film": (27, {subtitles: [1], tag: [0.12], columns: [0.06]}),
    "news": (23, {strap: [1], tag: [0.55, 0.25], subtitles: [0.2], label_row: [0.1], columns: [0.15]}),
    "variety": (21, {telop: [1, 0.4, 0.15], tag: [0.6, 0.3], columns: [0.2], label_row: [0.07]}),
    "social": (8, {paragraph: [0.9], tag: [0.3], subtitles: [0.25]}),
    "documentary": (5, {tag: [1, 0.3], columns: [0.3], label_row: [0.15]}),
    "opening": (4, {title: [1], tag: [0.3], subtitles: [0.2]}),
}
"""Each kind's share of the frames, and its overlays."""
_IN_ANY_PROGRAMME: Tries = {corner_logo: [0.35, 0.1], ornament: [0.2]}


def add_overlays(frame: Frame, dice: Dice, materials: Materials) -> None:
    screen = Screen(frame, dice, materials)
    shares = {name: share for name, (share, _) in _PROGRAMMES.items()}
    shares["social"] *= 5 if screen.height > screen.width else 1
    _, tries = _PROGRAMMES[dice.weighted(shares)]
    for add, chances in (tries | _IN_ANY_PROGRAMME).items():
        for chance in chances:
            if dice.chance(chance):
                add(screen)
