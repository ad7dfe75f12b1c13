"""The style models that the server has, with which it encodes a picture to search by."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from edgekit.cards import Model, find_model, shipped_names
from edgekit.errors import InputError, ModelError
from edgekit.store.config import MODELS_FOLDER
from edgekit.store.database import FILE_NAME
from edgekit.store.style_model import keep_copy

if TYPE_CHECKING:
    from edgekit.boxes import Box
    from edgekit.style.encoder import StyleEncoder


class StyleModels:
    """The shipped models, those that were named, and those in the data folder, by their identities."""

    def __init__(self, folder: Path, named: Iterable[str] = ()) -> None:
        self._folder = folder
        found = [find_model("style", name) for name in (*shipped_names("style"), *named)]
        self._models = {model.identity: model for model in found}
        self._encoders: dict[str, StyleEncoder] = {}
        self._lock = threading.Lock()  # also keeps two huge pictures from being decoded at once
        if not (folder / FILE_NAME).exists():
            # Devices keep the model that they began with, so the server needs it after its own update too.
            for model in self._models.values():
                with suppress(OSError):
                    keep_copy(folder, model)

    def find(self, identity: str) -> Model | None:
        if identity not in self._models:
            for copy in (self._folder / MODELS_FOLDER).glob("*"):
                if copy.name == identity:
                    with suppress(ModelError):
                        self._models[identity] = find_model("style", copy)
        return self._models.get(identity)

    def colour_bytes(self, identity: str) -> int:
        from edgekit.style.encoder import Preparation

        return Preparation.of(self._require(identity)).colour_bytes

    def encode(self, identity: str, picture: bytes, box: "Box | None") -> bytes:
        from edgekit.style.encoder import StyleEncoder

        with self._lock:
            if identity not in self._encoders:
                self._encoders[identity] = StyleEncoder(self._require(identity), threads=1)
            return self._encoders[identity].encode_file(picture, box)

    def _require(self, identity: str) -> Model:
        if model := self.find(identity):
            return model
        raise InputError(f"the server lacks the style model {identity}; start it with --style-model FILE")
