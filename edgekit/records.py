"""Records: what the pipeline finds, the store keeps, sync sends and the server shows."""

import re
import time
from datetime import datetime, timezone
from typing import Any

import msgspec

from edgekit.errors import InputError

CODE_BYTES = 48
KINDS = ("caption", "shot", "picture")
SPAN_KINDS = ("watched", "outage")
"""Spans tell "not shown" from "not watching". They travel like records, and are listed only on request."""

# Stores, servers and the wire all hold these numbers, so they never change.
KIND_NUMBERS = {"caption": 1, "shot": 2, "picture": 3, "watched": 64, "outage": 65}
_KIND_NAMES = {number: name for name, number in KIND_NUMBERS.items()}

_ID = re.compile(r"([0-7][0-9a-f]{15})-([1-9][0-9]{0,14})")
_AGE = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhdw])")
_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class FoundObject(msgspec.Struct, frozen=True, array_like=True):
    """Something that a line-art detector found in a shot or picture."""

    label: str
    box: tuple[int, int, int, int]
    score: float


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """One revision of a caption, shot, picture or span. Times are kept to the millisecond."""

    id: str
    revision: int = 1
    kind: str
    source: str
    start_s: float = 0.0
    """Seconds into the file, or since the run began for a live source."""
    end_s: float | None = None
    """None while it still shows."""
    box: tuple[int, int, int, int] | None = None
    code: bytes | None = None
    model: str | None = None
    """The identity of the style model that made `code`."""
    text: str | None = None
    """A caption's words, or the cause of an outage."""
    unread: bool = False
    """The reader tried and could not read it."""
    score: float | None = None
    role: str | None = None
    """A label of the writing program's own. `run` sets none."""
    hbop: bytes | None = None
    objects: tuple[FoundObject, ...] | None = None
    """None if no detector ran."""
    utc_s: float = 0.0
    """Unix time at which a live record began, or at which a file's record was stored."""
    utc_trusted: bool = False
    boot_id: str | None = None
    monotonic_s: float | None = None
    """For a live record, its start on the monotonic clock of the boot `boot_id`."""

    def to_json(self) -> dict[str, Any]:
        """The fields that commands and the server print."""
        objects = [{"label": o.label, "box": list(o.box), "score": o.score} for o in self.objects or ()]
        return {
            "id": self.id,
            "kind": self.kind,
            "source": self.source,
            "start_s": self.start_s,
            "end_s": self.end_s,
            "box": self.box and list(self.box),
            "code": self.code.hex() if self.code else None,
            "text": self.text,
            "unread": self.unread,
            "revision": self.revision,
            "model": self.model,
            "score": self.score,
            "role": self.role,
            "hbop": self.hbop.hex() if self.hbop else None,
            "objects": None if self.objects is None else objects,
            "utc": format_utc(self.utc_s),
            "utc_trusted": self.utc_trusted,
            "boot_id": self.boot_id,
            "monotonic_s": self.monotonic_s,
        }

    def to_line(self) -> str:
        """One line for a terminal."""
        if self.kind == "picture":
            when = ""
        elif self.boot_id:
            length = "open" if self.end_s is None else f"{self.end_s - self.start_s:.2f} s"
            when = f"{format_utc(self.utc_s)}{'' if self.utc_trusted else '?'} {length}"
        else:
            when = f"{self.start_s:.2f}-" + ("open" if self.end_s is None else f"{self.end_s:.2f} s")
        found = ", ".join(o.label for o in self.objects or ())
        what = self.text or ("(unread)" if self.unread else found)
        parts = (self.id, f"{self.kind:7}", self.source, when, self.role and f"[{self.role}]", what)
        return printable("  ".join(part for part in parts if part))


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    """Which records are wanted. The default is every caption, shot and picture."""

    kinds: tuple[str, ...] = KINDS
    source: str | None = None
    """A source's name, or a folder that holds it."""
    exact_source: bool = False
    since_utc_s: float | None = None
    until_utc_s: float | None = None
    from_s: float | None = None
    to_s: float | None = None
    """Both pairs of times keep the records that overlap them; this pair is on the clock of `start_s`."""
    text: str | None = None
    """Words that must all occur. "Quotes" keep words together, and a final * matches a word's beginning."""

    def __post_init__(self) -> None:
        for kind in self.kinds:
            if kind not in KIND_NUMBERS:
                raise InputError(f"unknown kind {kind!r}; use one of: {', '.join(KIND_NUMBERS)}")
        for time_s in (self.since_utc_s, self.until_utc_s, self.from_s, self.to_s):
            if time_s is not None and not abs(time_s) < 1e12:
                raise InputError(f"{time_s} is not a usable number of seconds")


def kind_name(number: int) -> str:
    return _KIND_NAMES[number]


def make_id(session: int, number: int) -> str:
    """Each writer draws a random `session`, so that no power cut, clone or restore can repeat an id."""
    return f"{session:016x}-{number}"


def split_id(text: str) -> tuple[int, int] | None:
    """The session and number of an id, or None if `text` does not look like one."""
    match = _ID.fullmatch(text)
    return (int(match[1], 16), int(match[2])) if match else None


def number_of(record_id: str) -> int:
    return int(record_id.rpartition("-")[2])


def format_utc(utc_s: float) -> str:
    return datetime.fromtimestamp(utc_s, timezone.utc).isoformat(timespec="milliseconds")[:-6] + "Z"


def parse_utc(text: str) -> float:
    """Unix time from an ISO 8601 date or time, which is UTC unless it says otherwise, or an age like 2h."""
    text = text.strip()
    if age := _AGE.fullmatch(text):
        return time.time() - float(age[1]) * _UNIT_S[age[2]]
    try:
        moment = datetime.fromisoformat(re.sub("[Zz]$", "+00:00", text))  # Python 3.10 does not know "Z"
        return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
    except ValueError:
        raise InputError(
            f"{text!r} is not a time; write 2027-03-01, 2027-03-01T18:30+09:00, or an age such as 90m or 7d"
        ) from None


def printable(text: str) -> str:
    """Keeps control characters in captions and file names from steering a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
