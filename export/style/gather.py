"""Makes the training folders of the default style model: `python -m edgekit_export.style.gather --help`.

Each has a subfolder for each style, and a credits.json. Pictures are kept at the size that the model sees.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

import cv2
import msgspec
import numpy as np
import typer

from edgekit.cards import Credit
from edgekit.pictures import find_pictures, read_picture
from edgekit.style.preparation import MAX_STRIPS, resize, trim
from edgekit_export.captions.generator import lettering
from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.painting import mean_colour, plate
from edgekit_export.captions.generator.typesetting import EM_PX, SQUARE, Typesetter, common_words, set_line
from edgekit_export.captions.inputs import find_fonts, shipped_fonts
from edgekit_export.style.folders import CREDITS_NAME
from edgekit_export.style.net import PREPARATION

app = typer.Typer(help=__doc__, add_completion=False, no_args_is_help=True)
_RENDER_PX = 400
_LINES_OF_A_LOOK = 5
_VIEWS_OF_A_PHOTO = 4


def _sources(kind: str) -> list[list[str]]:
    rows = (line.split() for line in (Path(__file__).parent / "sources.txt").read_text().splitlines())
    return [row[1:] for row in rows if row[0] == kind]


def _save_style(folder: Path, pictures: Iterable[np.ndarray], quality: int = 90) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(map(trim, pictures)):
        sides = picture.shape[1::-1]
        scale = PREPARATION.side_px / min(max(sides), MAX_STRIPS * min(sides))
        small = resize(picture, *(max(1, round(side * min(scale, 1))) for side in sides))
        cv2.imwrite(str(folder / f"{number:03}.webp"), small, [cv2.IMWRITE_WEBP_QUALITY, quality])


def _save_credits(folder: Path, credits: list[Credit]) -> None:
    (folder / CREDITS_NAME).write_bytes(msgspec.json.encode(credits))


def _rendered(sources: Iterable[str | Path]) -> Iterator[np.ndarray]:
    """SVG text and picture files, without the blank ones and those that resvg refuses."""
    from resvg_py import svg_to_bytes

    for source in sources:
        if isinstance(source, Path) and source.suffix != ".svg":
            picture = read_picture(source).pixels
        else:
            text = source if isinstance(source, str) else source.read_text(errors="replace")
            try:
                png = svg_to_bytes(text, width=_RENDER_PX, dpi=96, skip_system_fonts=True, background="white")
            except ValueError:
                continue
            picture = read_picture(bytes(png)).pixels
        if picture.std() > 4:
            yield picture


@app.command()
def iconify(sets: Path, out: Path) -> None:
    """Render the Iconify sets of sources.txt. SETS is the folder `json` of the npm package @iconify/json."""
    credits = []
    for path in sorted(sets.glob("*.json")):
        counts = [int(count) for pattern, count in _sources("iconify") if fnmatch(path.stem, pattern)]
        if not counts:
            continue
        icons = json.loads(path.read_bytes())
        endings = sorted(icons.get("suffixes", []), key=len, reverse=True)
        variants = defaultdict(list)
        for name, icon in icons["icons"].items():
            if not icon.get("hidden") and "skin-tone" not in name and not name.startswith(("flag", "folder")):
                variants[next((f"-{end}" for end in endings if name.endswith(f"-{end}")), "")].append(name)
        for ending, names in variants.items():
            if "24px" in ending:  # the same style as its larger twin
                continue
            chosen = Dice(0).sample(names, min(len(names), counts[0]))
            template = (
                '<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left} {top} {width} {height}">{body}</svg>'
            )
            shared = {"left": 0, "top": 0, "width": 16, "height": 16} | icons
            drawings = (template.format_map(shared | icons["icons"][name]) for name in chosen)
            _save_style(out / f"{path.stem}{ending}", _rendered(drawings))
        about = icons["info"]
        title = f"{about['name']}, by {about['author']['name']} (Iconify set {path.stem})"
        credits.append(Credit(title, about["license"]["spdx"], about["author"].get("url", "")))
    _save_credits(out, credits)


@app.command()
def debian(share: Path, out: Path) -> None:
    """Render the Debian packages of sources.txt. SHARE is the usr/share into which they were unpacked."""
    credits = {}
    for package, licence, style, count, pattern in _sources("debian"):
        files = [path for path in sorted(share.glob(pattern)) if not path.is_symlink()]
        files = [path for path in files if "symbolic" not in path.name and "mirror" not in path.name]
        _save_style(out / style, _rendered(Dice(0).sample(files, min(len(files), int(count)))))
        credits[package] = Credit(f"Debian's {package}", licence, f"https://packages.debian.org/{package}")
    _save_credits(out, list(credits.values()))


def _view(dice: Dice, photo: np.ndarray, width: int, height: int, least_share: float) -> np.ndarray:
    scale = min(photo.shape[1] / width, photo.shape[0] / height) * dice.uniform(least_share, 1)
    wide, tall = max(1, int(width * scale)), max(1, int(height * scale))
    x, y = dice.randint(0, photo.shape[1] - wide), dice.randint(0, photo.shape[0] - tall)
    return resize(photo[y : y + tall, x : x + wide], width, height).copy()


def _programme(seed: int, typesetter: Typesetter, photos: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Caption crops with one font, look and plate, and with different words over different scenes."""
    dice = Dice(seed)
    face = typesetter.face(dice, typesetter.language(dice))
    make_look = dice.choice([lettering.plain_look, lettering.subtitle_look, lettering.variety_look])
    on_plate = make_look is lettering.plain_look or dice.chance(0.2)
    ground = dice.any_colour() if on_plate else mean_colour(dice.choice(photos), (0, 0, 99, 99))
    look, case = make_look(dice, ground), dice.weighted({"": 3, "upper": 1})
    usual_em_px = dice.scale(18, 56)
    for _ in range(_LINES_OF_A_LOOK):
        vertical = face.language in SQUARE and dice.chance(0.05)
        mask = set_line(dice, face, dice.scale(2.5, 16), case=case, vertical=vertical)
        em_px = usual_em_px * dice.scale(0.8, 1.25)
        height, width = (side * em_px / EM_PX for side in mask.shape)
        margin = round(em_px)
        size = round(width) + 2 * margin, round(height) + 2 * margin
        canvas = _view(dice, dice.choice(photos), *size, least_share=0.4)
        if on_plate:
            plate(canvas, Dice(seed), (0, 0, *size), ground)
        x, y, width, height = lettering.write(
            canvas, dice, mask, (margin, margin, width, height), em_px, look
        )
        left, top, right, bottom = (em_px * dice.uniform(-0.03, 0.18) for _ in range(4))
        yield canvas[int(y - top) : int(y + height + bottom), int(x - left) : int(x + width + right)]


@app.command()
def footage(photos: Path, out: Path, looks: int = 600) -> None:
    """Generate caption looks over some photos. Views of a photo make a style too, as shots of a scene do."""
    paths = list(find_pictures(photos))
    pictures = [read_picture(path, enough_px=512).pixels for path in paths]
    typesetter = Typesetter(find_fonts([]), common_words())
    for seed in range(looks):
        _save_style(out / f"caption-{seed:04}", _programme(seed, typesetter, pictures), quality=75)
    dice = Dice(0)
    for number, photo in enumerate(pictures):
        views = (_view(dice, photo, 320, dice.choice([180, 240]), 0.6) for _ in range(_VIEWS_OF_A_PHOTO))
        _save_style(out / f"scene-{number:04}", views, quality=75)
    fonts = [
        Credit(f"Debian's {name}", *found[:1], items=found[1]) for name, found in shipped_fonts().items()
    ]
    listed = msgspec.json.decode((photos / CREDITS_NAME).read_bytes(), type=list[Credit])
    _save_credits(out, [*listed, *fonts, Credit("Word lists of wordfreq, by Robyn Speer", "CC-BY-SA-4.0")])


if __name__ == "__main__":
    app()
