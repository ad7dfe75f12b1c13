"""Packed copies of the style codes, so that a search loads a million of them without reading a million rows.

Block B holds the records numbered from B × BLOCK_RECORDS, each at its own slot. The writer deletes a block
when one of its codes changes and packs it again later; readers take what is not packed from the rows.
"""

import sqlite3

from edgekit.records import CODE_BYTES

BLOCK_RECORDS = 1024
Block = tuple[bytes, bytes, bytes]
"""Each slot's model (0 where there is no code), kind and code."""


def pack(connection: sqlite3.Connection, block: int) -> Block:
    models, kinds = bytearray(BLOCK_RECORDS), bytearray(BLOCK_RECORDS)
    codes = bytearray(BLOCK_RECORDS * CODE_BYTES)
    for slot, model, kind, code in connection.execute(
        "SELECT number - ?1, model, kind, code FROM records"
        " WHERE number >= ?1 AND number < ?1 + ?2 AND length(code) = ?3",
        (block * BLOCK_RECORDS, BLOCK_RECORDS, CODE_BYTES),
    ):
        models[slot], kinds[slot] = model, kind
        codes[slot * CODE_BYTES : (slot + 1) * CODE_BYTES] = code
    return bytes(models), bytes(kinds), bytes(codes)


def read(connection: sqlite3.Connection, block: int) -> Block:
    found = connection.execute("SELECT models, kinds, codes FROM code_blocks WHERE block = ?", (block,))
    return found.fetchone() or pack(connection, block)


def occupied(connection: sqlite3.Connection) -> list[int]:
    """The blocks that hold a record, in order."""
    rows = connection.execute(
        """WITH RECURSIVE found (block) AS (
            SELECT min(number) / ?1 FROM records
            UNION ALL
            SELECT (SELECT min(number) / ?1 FROM records WHERE number >= (block + 1) * ?1)
            FROM found WHERE block IS NOT NULL
        ) SELECT block FROM found WHERE block IS NOT NULL""",
        (BLOCK_RECORDS,),
    )
    return [block for (block,) in rows]


def discard(connection: sqlite3.Connection, number: int) -> None:
    connection.execute("DELETE FROM code_blocks WHERE block = ?", (number // BLOCK_RECORDS,))


def unpacked(connection: sqlite3.Connection) -> list[int]:
    """The blocks worth packing: not the one still being filled, nor those that pruning has nearly emptied."""
    packed = {block for (block,) in connection.execute("SELECT block FROM code_blocks")}
    count = "SELECT count(*) FROM records WHERE number >= ?1 * ?2 AND number < (?1 + 1) * ?2"
    return [
        block
        for block in occupied(connection)[:-1]
        if block not in packed
        and connection.execute(count, (block, BLOCK_RECORDS)).fetchone()[0] > BLOCK_RECORDS // 2
    ]


def save(connection: sqlite3.Connection, block: int) -> None:
    connection.execute("INSERT INTO code_blocks VALUES (?, ?, ?, ?)", (block, *pack(connection, block)))
