"""Pictures in a folder for each style."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from edgekit.cards import Credit
from edgekit.commands._output import progress
from edgekit.errors import InputError
from edgekit.parallel import map_in_order
from edgekit.pictures import find_pictures

CREDITS_NAME = "credits.json"
Result = TypeVar("Result")


@dataclass(frozen=True)
class Collection:
    """The pictures below a folder. The name of the subfolder that holds a picture is its style."""

    folder: Path
    paths: list[Path]
    style_names: list[str]
    styles: np.ndarray
    """For each picture, an index into `style_names`."""

    @classmethod
    def read(cls, folder: Path) -> "Collection":
        if not folder.is_dir():
            raise InputError(f"{folder}: not a folder")
        paths = [Path(path) for path in find_pictures(folder)]
        if len(paths) < 2:
            raise InputError(f"{folder}: fewer than two pictures in this folder")
        parts = [path.relative_to(folder).parts for path in paths]
        names, styles = np.unique([part[0] if len(part) > 1 else "" for part in parts], return_inverse=True)
        return cls(folder, paths, names.tolist(), styles)

    @property
    def is_labelled(self) -> bool:
        return len(set(self.style_names) - {""}) > 1

    def require_labels(self) -> None:
        if not self.is_labelled:
            raise InputError(f"{self.folder}: needs a subfolder for each style, and two styles or more")
        if self.style_names[0] == "":
            loose = self.paths[int(self.styles.argmin())]
            raise InputError(f"{loose}: has no style; move it into its style's subfolder")

    def twins_in(self, folder: Path) -> list[Path]:
        """For each picture, the file at the same place below another folder, whatever its ending."""
        twins = {path.relative_to(folder).with_suffix(""): path for path in Collection.read(folder).paths}
        places = [path.relative_to(self.folder).with_suffix("") for path in self.paths]
        if missing := [place for place in places if place not in twins]:
            raise InputError(f"{folder}: has no picture named {missing[0]}, which {self.folder} has")
        return [twins[place] for place in places]

    def credits(self) -> list[Credit]:
        """What `credits.json` in the folder lists, for the model's card."""
        path = self.folder / CREDITS_NAME
        if not path.exists():
            return [Credit(self.folder.resolve().name, "not stated")]
        try:
            return msgspec.json.decode(path.read_text("utf-8-sig"), type=list[Credit])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(
                f"{path}: not a list of credits, each with a name and a licence ({error})"
            ) from error


def joined(collections: Sequence[Collection], *, labelled: bool) -> tuple[list[Path], np.ndarray]:
    """All the pictures in order of style, and their styles. No style spans two collections."""
    paths: list[Path] = []
    styles: list[int] = []
    for collection in collections:
        if labelled:
            collection.require_labels()
        order = np.argsort(collection.styles, kind="stable")
        paths += [collection.paths[index] for index in order]
        styles += (collection.styles[order] + (styles[-1] + 1 if styles else 0)).tolist()
    return paths, np.array(styles)


def for_each(
    paths: Sequence[Path], make_worker: Callable[[], Callable[[Path], Result]], threads: int | None = None
) -> list[Result]:
    """Each file's result. A bad file stops the work: no score or model may rest on a silent subset."""
    results = []
    with progress("Pictures", len(paths)) as advance:
        for _, result in map_in_order(make_worker, paths, threads):
            if isinstance(result, InputError):
                raise result
            results.append(result)
            advance(len(results))
    return results
