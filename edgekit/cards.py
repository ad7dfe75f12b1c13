"""Model cards, and finding a model's files.

A model is a folder: `card.json`, and for each of its graphs the files `GRAPH.PRECISION.FORMAT`, such as
`net.int8.onnx`. Shipped models are in `edgekit/models/TASK/NAME/`.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from edgekit.errors import ModelError

CARD_FORMAT = 1
CARD_NAME = "card.json"
MAX_CARD_BYTES = 4 << 20
SHIPPED = Path(__file__).parent / "models"

# A plain name, so that a card cannot point outside its folder.
FileName = Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\.(float|int8)\.(onnx|tflite)\Z")]


class Credit(msgspec.Struct, frozen=True, omit_defaults=True):
    """A data set or font that a model learnt from."""

    name: str
    licence: str
    url: str = ""
    items: list[str] = []


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What a model is, how to feed it and where it came from."""

    format: int = CARD_FORMAT
    task: str
    name: str
    version: int = 1
    files: dict[FileName, str]
    """SHA-256 of each file."""
    input_shapes: dict[str, list[int | None]]
    """The shape of each graph's first input; null where any size goes."""
    preparation: dict[str, Any] = {}
    thresholds: dict[str, float] = {}
    training_data: list[Credit] = []
    command: str = ""


class _Versioned(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Model:
    """A card and its folder."""

    card: Card
    folder: Path
    chosen_file: str | None = None
    """Set when the user named one file, which then fixes the back end and the precision."""

    @property
    def identity(self) -> str:
        """The name and a digest of the files: two trainings under one name must not pass for one model."""
        digest = hashlib.sha256("".join(sorted(self.card.files.values())).encode()).hexdigest()
        return f"{self.card.name}-{digest[:8]}"

    def read(self, file_name: str) -> bytes:
        """Returns one of the model's files, checked against the card."""
        path = self.folder / file_name
        if file_name not in self.card.files:
            raise ModelError(f"{self.folder / CARD_NAME}: the card lists no {file_name}")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}; install or export the model again") from error
        if hashlib.sha256(content).hexdigest() != self.card.files[file_name]:
            raise ModelError(f"{path}: does not match its card; install or export the model again")
        return content


def shipped_names(task: str) -> list[str]:
    return sorted(path.parent.name for path in (SHIPPED / task).glob(f"*/{CARD_NAME}"))


def read_card(path: Path) -> Card:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CARD_BYTES + 1)
        if len(content) > MAX_CARD_BYTES:
            raise ModelError(f"{path}: a model card may have at most {MAX_CARD_BYTES >> 20} MiB")
        text = content.decode("utf-8-sig")
        if msgspec.json.decode(text, type=_Versioned).format > CARD_FORMAT:
            raise ModelError(f"{path}: made by a newer edgekit; update edgekit to use it")
        return msgspec.json.decode(text, type=Card)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}; a model's files need their card beside them") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ModelError(f"{path}: not a model card ({error})") from error


def find_model(task: str, name_or_path: str | Path) -> Model:
    """Finds a model by its shipped name, or by its folder, its card or one of its files."""
    names = shipped_names(task)
    path = SHIPPED / task / name_or_path if name_or_path in names else Path(name_or_path)
    if not path.exists():
        raise ModelError(f"{name_or_path}: no such {task} model; give a file or one of: {', '.join(names)}")
    folder = path if path.is_dir() else path.parent
    card = read_card(path if path.suffix == ".json" else folder / CARD_NAME)
    if card.task != task:
        raise ModelError(f"{name_or_path}: this is a {card.task} model, not a {task} model")
    if path.is_dir() or path.suffix == ".json":
        return Model(card, folder)
    if path.name not in card.files:
        raise ModelError(f"{path}: not one of the files on the card beside it")
    return Model(card, folder, path.name)
