"""What a device and a server say to each other: "EK", a format byte, and deflated MessagePack.

Messages are maps, so a later release can add a field that this one passes over.
"""

import zlib
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from edgekit.errors import InputError
from edgekit.records import make_id
from edgekit.store.notes import Checkpoint, Int63
from edgekit.store.rows import PLAIN_TYPES, Count, check_plain

FORMAT = 1
MEDIA_TYPE = "application/vnd.edgekit.sync"
RESUME_PATH, BATCH_PATH = "/v1/sync/resume", "/v1/sync/batch"
_MAGIC = b"EK"

MAX_BODY_BYTES = 4 << 20
MAX_INFLATED_BYTES = 8 << 20
MAX_ROWS = 10_000
MAX_SESSIONS = 1000
MAX_ROW_BYTES = 512 << 10
MAX_PICTURE_BYTES = 256 << 10
MAX_TEXT_CHARACTERS = 10_000

Message = TypeVar("Message")
_Name = Annotated[str, Meta(max_length=200)]
_Source = Annotated[str, Meta(max_length=4096)]
_Row: Any = tuple.__class_getitem__(
    (Int63, Count, _Source, _Name | None, _Name | None, *PLAIN_TYPES, bytes | None)
)
"""Session, number, source, model, boot id, `PLAIN_COLUMNS`, and a picture."""


class WireError(InputError):
    """A message cannot be understood."""


class NewerFormatError(WireError):
    """A message comes from a newer release."""


class TooLargeError(WireError):
    """A message passes a limit of size."""


class Health(msgspec.Struct, frozen=True, kw_only=True):
    version: _Name
    frame_rate: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    temperature_c: Annotated[float, Meta(ge=-300, le=1000)] | None = None
    free_bytes: Int63
    backlog: Int63
    paused: Annotated[str, Meta(max_length=2000)] | None = None
    lost: Int63 = 0
    """Records that were lost while writes were paused, or dropped unsynced at the cap."""
    heartbeat_s: Annotated[float, Meta(ge=0, le=86400)] = 60.0


class Resume(msgspec.Struct, frozen=True):
    """Asks from where to go on."""

    sessions: Annotated[list[tuple[Int63, Int63]], Meta(max_length=MAX_SESSIONS)]
    """Some of the store's sessions, each with its last change."""
    pictures: bool


class Batch(msgspec.Struct, frozen=True, omit_defaults=True):
    """Takes a server that holds `base` to `reached`. A heartbeat is a batch with `health`."""

    base: Checkpoint | None
    reached: Checkpoint
    rows: Annotated[list[msgspec.Raw], Meta(max_length=MAX_ROWS)]
    """Decoded one by one, so that a bad row costs only itself."""
    health: Health | None = None


class Receipt(msgspec.Struct, frozen=True):
    """Answers both. It is sent only after the commit."""

    checkpoint: Checkpoint | None
    refused: dict[str, str]
    """Reasons by id: for this batch's records or, on resuming, for all of the device's."""


class _RowStart(msgspec.Struct, array_like=True):
    session: Int63
    number: Count


_decode_row = msgspec.msgpack.Decoder(_Row).decode
_encode = msgspec.msgpack.Encoder().encode
_ILLEGIBLE = (msgspec.DecodeError, ValueError, RecursionError)


def pack(message: msgspec.Struct) -> bytes:
    return _MAGIC + bytes([FORMAT]) + zlib.compress(_encode(message))


def unpack(content: bytes, kind: type[Message]) -> Message:
    if len(content) < 3 or not content.startswith(_MAGIC) or not content[2]:
        raise WireError("not an edgekit sync message")
    if content[2] > FORMAT:
        raise NewerFormatError(f"sync format {content[2]} is newer than this release's; update edgekit")
    inflater = zlib.decompressobj()
    try:
        inflated = inflater.decompress(content[3:], MAX_INFLATED_BYTES + 1)
    except zlib.error as error:
        raise WireError(f"the message is damaged ({error})") from error
    if len(inflated) > MAX_INFLATED_BYTES:
        raise TooLargeError(f"a message may inflate to at most {MAX_INFLATED_BYTES >> 20} MiB")
    if not inflater.eof or inflater.unused_data:
        raise WireError("the message is cut short, or something follows it")
    try:
        return msgspec.msgpack.decode(inflated, type=kind)
    except _ILLEGIBLE as error:
        raise WireError(f"the message is malformed ({error})") from error


def is_fit_picture(content: bytes) -> bool:
    return len(content) <= MAX_PICTURE_BYTES and content.startswith(b"\xff\xd8\xff")


def encode_row(row: tuple[Any, ...]) -> msgspec.Raw:
    """Of a row that is too large, only the id goes, for the server to note as refused."""
    encoded = _encode(row)
    return msgspec.Raw(encoded if len(encoded) <= MAX_ROW_BYTES else _encode(row[:2]))


def decode_rows(rows: list[msgspec.Raw]) -> tuple[list[tuple[Any, ...]], dict[str, str]]:
    """The good rows, and the reason for refusing each of the others."""
    good, refused = [], {}
    for raw in rows:
        try:
            good.append(_checked(raw))
        except _ILLEGIBLE as error:
            try:
                start = msgspec.msgpack.decode(raw, type=_RowStart)
            except _ILLEGIBLE:
                raise WireError("a record has no id") from error
            id_alone = bytes(raw) == _encode((start.session, start.number))
            reason = f"larger than {MAX_ROW_BYTES >> 10} KiB" if id_alone else str(error)[:200]
            refused[make_id(start.session, start.number)] = reason.replace("\0", "")
    return good, refused


def _checked(raw: msgspec.Raw) -> tuple[Any, ...]:
    if len(raw) > MAX_ROW_BYTES:
        raise ValueError(f"larger than {MAX_ROW_BYTES >> 10} KiB")
    row = _decode_row(raw)
    check_plain(row[5:23])
    source, model, boot_id = row[2:5]
    role, code, text, _, _, picture = row[18:]
    if "\0" in f"{source}{model}{boot_id}{role}{text}":
        raise ValueError("it holds a NUL character")
    if text and len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"its text is longer than {MAX_TEXT_CHARACTERS:,} characters")
    if code and not model:
        raise ValueError("its code names no model")
    if picture is not None and not is_fit_picture(picture):
        raise ValueError(f"its picture is not a JPEG of at most {MAX_PICTURE_BYTES >> 10} KiB")
    return row
