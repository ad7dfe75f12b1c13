"""Takes a device's batch into the database: its records and its checkpoint together, or nothing."""

from collections import Counter, defaultdict
from typing import Any

import msgspec
from msgspec.structs import astuple

from edgekit.errors import EdgekitError
from edgekit.records import KIND_NUMBERS, make_id
from edgekit.server.connection import Connection, listed
from edgekit.server.database import Database
from edgekit.server.sources import note_sources
from edgekit.server.tokens import now_ms
from edgekit.store.notes import Checkpoint
from edgekit.store.rows import PLAIN_COLUMNS
from edgekit.store.words import terms_of
from edgekit.sync.wire import Batch, Receipt, Resume, decode_rows

MAX_REFUSALS = 10_000
_MILESTONE_CHANGES = 16_384
"""One checkpoint in so many changes is kept for good, for a store that is restored from a backup."""

_CONTENT = f"source, model, {PLAIN_COLUMNS}"
_AT = {name: place for place, name in enumerate(_CONTENT.split(", "))}
_SOURCE, _MODEL, _REVISION, _KIND, _END, _UTC, _CODE, _TEXT = (
    _AT[name] for name in ("source", "model", "revision", "kind", "end_ms", "utc_ms", "code", "text")
)
_UPDATE = f"UPDATE records SET ({_CONTENT}) = ({', '.join('?' * len(_AT))}) WHERE seq = ?"
_CHECKPOINT = "device = ? AND session = ? AND head = ? AND sent = ? AND settled = ? AND pictures = ?"

Content = tuple[Any, ...]
Id = tuple[int, int]


class StaleBatchError(EdgekitError):
    """A batch builds on a checkpoint that the server does not hold: a replay, or a restored server."""


class TooManyRefusalsError(EdgekitError):
    """So many of a device's records are unfit that something else must be wrong."""


def resume(database: Database, device: int, asked: Resume) -> Receipt:
    """The furthest checkpoint through which the device's history passes."""
    last_changes = dict(asked.sessions)
    with database.reading() as connection:
        rows = connection.rows(
            "SELECT session, head, sent, settled, pictures FROM checkpoints"
            f" WHERE device = ? AND session IN {listed(last_changes)} AND pictures >= ?",
            [device, int(asked.pictures)],
        )
        # Read second, so that it covers all that the checkpoint has passed.
        refused = connection.rows("SELECT id, reason FROM refusals WHERE device = ?", [device])
    usable = [
        Checkpoint(session, head, sent, settled, bool(pictures))
        for session, head, sent, settled, pictures in rows
        if head <= last_changes[session]
    ]
    return Receipt(max(usable, key=lambda point: (point.sent, point.head), default=None), dict(refused))


def take_batch(database: Database, device: int, batch: Batch) -> Receipt:
    rows, refused = decode_rows(batch.rows)
    health = batch.health and msgspec.json.encode(batch.health).decode()
    with database.writing() as connection:
        # This locks the device's row, so its batches take turns even in different processes.
        sql = "UPDATE devices SET seen_ms = ?, health = coalesce(?, health) WHERE id = ?"
        connection.run(sql, [now_ms(), health, device])
        _move_checkpoint(connection, device, batch.base, batch.reached)
        _note_refusals(connection, device, rows, refused)
        if rows:
            _write_records(connection, device, rows)
    return Receipt(batch.reached, refused)


def words_of(kind: int, text: str | None) -> list[str]:
    return terms_of(text) if text and kind < KIND_NUMBERS["watched"] else []


def _move_checkpoint(
    connection: Connection, device: int, base: Checkpoint | None, reached: Checkpoint
) -> None:
    def key(point: Checkpoint) -> list[int]:
        return [device, *map(int, astuple(point))]

    if base and not connection.value(f"SELECT 1 FROM checkpoints WHERE {_CHECKPOINT}", key(base)):
        raise StaleBatchError("the server does not hold the checkpoint on which this batch builds")
    if base == reached:
        return
    connection.run("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", key(reached))
    same_history = base and (base.session, base.pictures) == (reached.session, reached.pictures)
    if base and same_history and base.sent // _MILESTONE_CHANGES == reached.sent // _MILESTONE_CHANGES:
        connection.run(f"DELETE FROM checkpoints WHERE {_CHECKPOINT}", key(base))


def _note_refusals(connection: Connection, device: int, rows: list[Any], refused: dict[str, str]) -> None:
    """The checkpoint passes a refused record, so the refusal must outlast a lost receipt."""
    earlier = {name for (name,) in connection.rows("SELECT id FROM refusals WHERE device = ?", [device])}
    cured = earlier.intersection(make_id(*row[:2]) for row in rows) if earlier else set()
    if len((earlier - cured) | refused.keys()) > MAX_REFUSALS:
        raise TooManyRefusalsError(
            f"over {MAX_REFUSALS:,} of this device's records are unfit, the latest because"
            f" {next(iter(refused.values()))}; update the server"
        )
    connection.run_many(
        "DELETE FROM refusals WHERE device = ? AND id = ?", [(device, name) for name in cured]
    )
    connection.run_many(
        "INSERT INTO refusals VALUES (?, ?, ?)"
        " ON CONFLICT (device, id) DO UPDATE SET reason = excluded.reason",
        [(device, *refusal) for refusal in refused.items()],
    )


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


def _write_records(connection: Connection, device: int, rows: list[Any]) -> None:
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
