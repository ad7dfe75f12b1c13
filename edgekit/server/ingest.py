"""Takes a device's batch into the database: its records and its checkpoint together, or nothing."""

from typing import Any

import msgspec
from msgspec.structs import astuple

from edgekit.errors import EdgekitError
from edgekit.records import make_id
from edgekit.server.connection import Connection, listed
from edgekit.server.database import Database
from edgekit.server.revisions import write_records
from edgekit.server.tokens import now_ms
from edgekit.store.notes import Checkpoint
from edgekit.sync.wire import Batch, Receipt, Resume, decode_rows

MAX_REFUSALS = 10_000
_MILESTONE_CHANGES = 16_384
"""One checkpoint in so many changes is kept for good, for a store that is restored from a backup."""

_CHECKPOINT = "device = ? AND session = ? AND head = ? AND sent = ? AND settled = ? AND pictures = ?"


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
            write_records(connection, device, rows)
    return Receipt(batch.reached, refused)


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
