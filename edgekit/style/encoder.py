"""Pictures to style codes."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from edgekit.boxes import Box, cut, require_inside
from edgekit.cards import Model, find_model
from edgekit.engine import Engine
from edgekit.errors import ModelError
from edgekit.pictures import read_picture, require_bgr
from edgekit.records import CODE_BYTES
from edgekit.style.preparation import FITS, MAX_STRIPS, PYRAMID_MIN_PX


class Preparation(msgspec.Struct, frozen=True):
    """The `preparation` of a style model's card."""

    fit: str
    side_px: Annotated[int, msgspec.Meta(ge=PYRAMID_MIN_PX, le=4096)]
    colour_bytes: Annotated[int, msgspec.Meta(ge=0, lt=CODE_BYTES)] = 0
    """How many bytes, at the end of the code, hold colour. 0 where colour is mixed into all."""

    @classmethod
    def of(cls, model: Model) -> "Preparation":
        try:
            preparation = msgspec.convert(model.card.preparation, cls)
        except msgspec.ValidationError as error:
            raise ModelError(f"{model.folder}: the card's preparation is wrong ({error})") from error
        if preparation.fit not in FITS:
            raise ModelError(f"{model.folder}: the card's fit must be one of {', '.join(FITS)}")
        return preparation

    @property
    def enough_px(self) -> int:
        """A long side beyond this adds nothing to the code: see `read_picture`."""
        return self.side_px * (MAX_STRIPS if self.fit == "square" else 1)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The graph's input for a BGR picture."""
        return np.ascontiguousarray(FITS[self.fit](image, self.side_px))[None]


class StyleEncoder:
    """Gives a picture's style as 48 bytes. Pictures in one style have codes at a small Euclidean distance.

    >>> code = StyleEncoder().encode(cv2.imread("drawing.png"))

    `model` is a shipped name, or the folder or a file of your own. Give each thread its own encoder.
    """

    def __init__(
        self, model: str | Path | Model = "default", *, backend: str = "auto", threads: int | None = None
    ) -> None:
        self.model = model if isinstance(model, Model) else find_model("style", model)
        self._prepare = Preparation.of(self.model)
        self._engine = Engine(self.model, backend=backend, threads=threads)
        self.colour_bytes = self._prepare.colour_bytes
        self.enough_px = self._prepare.enough_px

    def encode(self, image: np.ndarray) -> bytes:
        """The code of a BGR uint8 picture of any size."""
        require_bgr(image)
        return self._engine.run(self._prepare(image))[0].tobytes()

    def encode_file(self, source: str | Path | bytes, box: Box | None = None) -> bytes:
        """The code of a picture file, or of a box in it. A large JPEG is decoded at reduced size."""
        picture = read_picture(source, enough_px=None if box else self.enough_px)
        if box is None:
            return self.encode(picture.pixels)
        require_inside(box, picture.width, picture.height)
        return self.encode(cut(picture.pixels, box))
