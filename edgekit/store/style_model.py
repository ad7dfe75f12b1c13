"""Chooses a store's style model, and keeps a copy in its folder, which no update of edgekit can change."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from edgekit.cards import CARD_NAME, Model, find_model
from edgekit.errors import ModelError
from edgekit.store.config import MODELS_FOLDER
from edgekit.store.database import StoreError


class Choice(NamedTuple):
    model: Model
    settled: bool
    """It is the store's own whole copy of its present model, so nothing needs writing."""


def choose_model(
    folder: Path, current: str | None, wanted: str | Path | None, has_codes: Callable[[], bool]
) -> Choice:
    """Holds a store to `current`, the identity of the model that it began with, once it has codes."""
    if current and wanted is None and (copy := whole_copy(folder, current)):
        return Choice(copy, settled=True)
    model = find_model("style", wanted or "default")
    if current and model.identity != current:
        # After an update, a shipped model's name still means the edition that the store began with.
        if wanted == current.rpartition("-")[0] and (copy := whole_copy(folder, current)):
            return Choice(copy, settled=True)
        if has_codes():
            raise StoreError(
                f"{folder}: its codes come from the style model {current}, not {model.identity};"
                " use that model, another --data folder, or `edgekit reencode`"
            )
    return Choice(model, settled=False)


def keep_copy(folder: Path, model: Model) -> None:
    """Copies the model into the store's folder, unless it is there and whole."""
    if not re.fullmatch(r"\w[^/\0]*", model.identity):
        raise ModelError(f"{model.folder}: a model's name must begin with a letter or digit, and hold no /")
    target = folder / MODELS_FOLDER / model.identity
    if whole_copy(folder, model.identity):
        return
    target.mkdir(parents=True, exist_ok=True)
    contents = {name: model.read(name) for name in model.card.files}
    contents[CARD_NAME] = (model.folder / CARD_NAME).read_bytes()
    for name, content in contents.items():
        (target / name).write_bytes(content)
    flush_to_disk(*(target / name for name in contents), target, target.parent, folder)


def whole_copy(folder: Path, identity: str) -> Model | None:
    try:
        copy = find_model("style", folder / MODELS_FOLDER / identity)
        for name in copy.card.files:
            copy.read(name)
    except ModelError:
        return None
    return copy


def flush_to_disk(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
