"""Moves a server from SQLite to PostgreSQL."""

from collections.abc import Callable
from pathlib import Path

from edgekit.records import KIND_NUMBERS
from edgekit.server.connection import Connection
from edgekit.server.database import DatabaseError, open_database
from edgekit.server.revisions import words_of
from edgekit.server.schema import GENERATED_COLUMNS, SERIAL_COLUMNS, SHARED_TABLES

_STEP_ROWS = 2000


def move_to_postgres(
    folder: Path,
    url: str,
    *,
    index_memory_mb: int = 1000,
    on_progress: Callable[[float], None] = lambda share: None,
) -> int:
    """Copies one moment of the SQLite database, whole or not at all. Returns the number of records."""
    if not url:
        raise DatabaseError("give the address of a PostgreSQL database")
    with (
        open_database(folder, create=False) as old,
        open_database(folder, url) as new,
        old.reading() as source,
        new.writing() as target,
    ):
        from edgekit.server.postgres import CREATE_CODE_INDEX

        target.run(f"LOCK TABLE {', '.join(SHARED_TABLES)} IN EXCLUSIVE MODE")
        if any(target.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in SHARED_TABLES):
            raise DatabaseError(f"{new.name}: already holds tokens or records; move into an empty database")
        target.run("DROP INDEX codes_by_style")  # building it at the end is many times as fast
        for table in SHARED_TABLES:
            _copy(source, target, table, on_progress)
        for table, column in SERIAL_COLUMNS.items():
            target.run(
                f"SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}"
            )
        target.run(f"SET LOCAL maintenance_work_mem = '{index_memory_mb:d}MB'")
        target.run(CREATE_CODE_INDEX)
        target.run(f"ANALYZE {', '.join(SHARED_TABLES)}, words, codes")
        return target.value("SELECT count(*) FROM records WHERE kind < ?", [KIND_NUMBERS["watched"]])


def _copy(source: Connection, target: Connection, table: str, on_progress: Callable[[float], None]) -> None:
    last_seq = source.value("SELECT max(seq) FROM records")
    described = source.run(f"SELECT * FROM {table} LIMIT 0").description
    columns = [name for name, *_ in described if name not in GENERATED_COLUMNS]
    cursor = source.run(f"SELECT {', '.join(columns)} FROM {table}")
    while rows := cursor.fetchmany(_STEP_ROWS):
        target.insert(table, ", ".join(columns), rows)
        if table == "records":
            seq, kind, text, code = map(columns.index, ("seq", "kind", "text", "code"))
            target.index_words({row[seq]: words_of(row[kind], row[text]) for row in rows}, revised=False)
            target.index_codes({row[seq]: row[code] for row in rows}, revised=False)
            on_progress(rows[-1][seq] / last_seq)
