"""Keeps a copy of a store's style model in its folder, so that an update of edgekit cannot change it."""

import os
import re
from pathlib import Path

from edgekit.cards import CARD_NAME, Model, find_model
from edgekit.errors import ModelError
from edgekit.store.config import MODELS_FOLDER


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
