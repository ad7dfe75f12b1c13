"""The characters that a recogniser's classes stand for."""

from pathlib import Path

from edgekit.errors import ModelError

# The end of an ONNX metadata entry's key, and the tag of its value. onnxruntime could tell us, but the
# engine hands out no session, and a second one would cost 50 MB.
_KEY = b"\x0a\x09character\x12"
_TAIL_BYTES = 1 << 20  # metadata follows the graph


def load_dictionary(model: Path, dictionary: str | Path | None, classes: int) -> list[str]:
    """One string for each class: none, then the listed characters, then a space."""
    try:
        listed = (Path(dictionary).read_bytes() if dictionary else _embedded(model)).decode("utf-8-sig")
    except OSError as error:
        raise ModelError(f"{dictionary}: {error.strerror}; correct reading.dictionary") from error
    except UnicodeDecodeError as error:
        raise ModelError(f"{dictionary or model}: the dictionary is not UTF-8") from error
    if not listed:
        raise ModelError(f"{model}: carries no dictionary; name its text file in reading.dictionary")
    characters = ["", *listed.replace("\r\n", "\n").rstrip("\n").split("\n"), " "]
    if classes not in (len(characters), len(characters) - 1):
        raise ModelError(
            f"{dictionary or model}: lists {len(characters) - 2} characters, but the model has {classes - 2}"
        )
    return characters


def _embedded(model: Path) -> bytes:
    with model.open("rb") as file:
        file.seek(max(0, model.stat().st_size - _TAIL_BYTES))
        content = file.read()
    start = content.rfind(_KEY)
    if start < 0:
        return b""
    start, length = start + len(_KEY), 0
    for index, byte in enumerate(content[start : start + 5]):  # a protobuf varint
        length |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return content[start + index + 1 :][:length]
    return b""
