"""Writes a device's records: the highest revision of each, once, with all that indexes and counts it."""

from collections import Counter, defaultdict
from typing import Any

from edgekit.records import KIND_NUMBERS
from edgekit.server.connection import Connection, listed
from edgekit.server.sources import note_sources
from edgekit.store.rows import PLAIN_COLUMNS
from edgekit.store.words import terms_of

_CONTENT = f"source, model, {PLAIN_COLUMNS}"
_AT = {name: place for place, name in enumerate(_CONTENT.split(", "))}
_SOURCE, _MODEL, _REVISION, _KIND, _END, _UTC, _CODE, _TEXT = (
    _AT[name] for name in ("source", "model", "revision", "kind", "end_ms", "utc_ms", "code", "text")
)
_UPDATE = f"UPDATE records SET ({_CONTENT}) = ({', '.join('?' * len(_AT))}) WHERE seq = ?"

Content = tuple[Any, ...]
Id = tuple[int, int]


def words_of(kind: int, text: str | None) -> list[str]:
    return terms_of(text) if text and kind < KIND_NUMBERS["watched"] else []


def _rank(content: Content) -> tuple[bool, int]:
    """The highest revision wins. No record opens again, so a restored store's closing of one wins too."""
    return content[_END] is not None, content[_REVISION]


def _is_copy(content: Content, original: Content) -> bool:
    """Whether a record that a cloned card inherited adds nothing to what the card's original has sent."""
    same = all(content[_AT[name]] == original[_AT[name]] for name in ("source", "start_ms", "code"))
    return content == original or (same and _rank(content) < _rank(original))


def _held(
    connection: Connection, device: int, ids: list[Id]
) -> tuple[dict[Id, Any], dict[Id, list[Content]]]:
    """The seq and content that the device has under these ids, and what other devices have under them."""
    numbers = defaultdict(list)
    for session, number in ids:
        numbers[session].append(number)
    connection.lock_sessions(numbers)  # clones with tokens of their own may send the same records at once
    own, others = {}, defaultdict(list)
    for session, wanted in numbers.items():
        highest = connection.value("SELECT max(number) FROM records WHERE session = ?", [session]) or 0
        if known := [number for number in wanted if number <= highest]:
            sql = f"SELECT device, number, seq, {_CONTENT} FROM records WHERE session = ? AND number IN "
            for row in connection.rows(sql + listed(known), [session]):
                if row[0] == device:
                    own[session, row[1]] = row[2], row[3:]
                else:
                    others[session, row[1]].append(row[3:])
    return own, others


def write_records(connection: Connection, device: int, rows: list[Any]) -> None:
    """Takes rows as `wire.decode_rows` gives them."""
    incoming: dict[Id, Content] = {}
    for row in rows:
        content = row[2:4] + row[5:23]
        if row[:2] not in incoming or _rank(content) > _rank(incoming[row[:2]]):
            incoming[row[:2]] = content
    own, others = _held(connection, device, list(incoming))
    new = [
        record_id
        for record_id, content in incoming.items()
        if record_id not in own
        and not (record_id in others and any(_is_copy(content, other) for other in others[record_id]))
    ]
    seqs = dict(zip(new, connection.new_seqs(len(new)), strict=True))
    tallies = _insert(connection, device, [(seq, *name, incoming[name]) for name, seq in seqs.items()])
    newer = [
        (seq, old, incoming[name]) for name, (seq, old) in own.items() if _rank(incoming[name]) > _rank(old)
    ]
    tallies.update(_revise(connection, newer))
    note_sources(connection, device, ((content[_SOURCE], content[_UTC]) for content in incoming.values()))
    connection.run_many(
        "INSERT INTO tallies VALUES (?, ?, ?, ?)"
        " ON CONFLICT (device, kind, model) DO UPDATE SET records = tallies.records + excluded.records",
        [(device, *key, count) for key, count in tallies.items() if count],
    )
    connection.run_many(
        "INSERT INTO boots VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        list({(device, row[0], row[4]) for row in rows if row[4]}),
    )
    # The same revision comes again with its picture when the owner turns pictures on.
    seqs.update({name: seq for name, (seq, old) in own.items() if _rank(incoming[name]) >= _rank(old)})
    connection.run_many(
        "INSERT INTO pictures VALUES (?, ?) ON CONFLICT (seq) DO UPDATE SET jpeg = excluded.jpeg",
        [(seqs[row[:2]], row[23]) for row in rows if row[23] and row[:2] in seqs],
    )


def _tally_key(content: Content) -> tuple[int, str]:
    return content[_KIND], content[_MODEL] if content[_CODE] else ""


def _insert(connection: Connection, device: int, new: list[Any]) -> Counter[tuple[int, str]]:
    connection.insert(
        "records", f"device, seq, session, number, {_CONTENT}", [(device, *row[:3], *row[3]) for row in new]
    )
    words = {row[0]: words_of(row[3][_KIND], text) for row in new if (text := row[3][_TEXT])}
    connection.index_words(words, revised=False)
    connection.index_codes({row[0]: row[3][_CODE] for row in new}, revised=False)
    return Counter(_tally_key(row[3]) for row in new)


def _revise(connection: Connection, newer: list[tuple[int, Content, Content]]) -> Counter[tuple[int, str]]:
    connection.run_many(_UPDATE, [(*new, seq) for seq, _, new in newer])
    words, codes = {}, {}
    tallies: Counter[tuple[int, str]] = Counter()
    for seq, old, new in newer:
        if (old[_KIND], old[_TEXT]) != (new[_KIND], new[_TEXT]):
            words[seq] = words_of(new[_KIND], new[_TEXT])
        if (_tally_key(old), old[_CODE]) != (_tally_key(new), new[_CODE]):
            codes[seq] = new[_CODE]
        tallies[_tally_key(old)] -= 1
        tallies[_tally_key(new)] += 1
    connection.index_words(words, revised=True)
    connection.index_codes(codes, revised=True)
    return tallies
