"""The server's tables. Step N takes a database from format N to N + 1, and a released step never changes.

Each database fills in the names in braces: its types, and the tables through which it finds words and codes.
"""

BRIEF_MS = 600_000
"""Most records are briefer than this, so those that reach into a window began shortly before it.

The others are lasting, and only they have a `lasts_until_ms`.
"""

MIGRATIONS = [
    f"""
    CREATE TABLE tokens (
        name TEXT PRIMARY KEY, role TEXT NOT NULL, digest TEXT NOT NULL UNIQUE,
        created_ms BIGINT NOT NULL, revoked_ms BIGINT
    );
    CREATE TABLE devices (id {{serial}}, name TEXT NOT NULL UNIQUE, seen_ms BIGINT, health TEXT);
    CREATE TABLE records (
        seq {{serial}},
        device BIGINT NOT NULL, session BIGINT NOT NULL, number BIGINT NOT NULL,
        revision BIGINT NOT NULL, start_ms BIGINT NOT NULL, end_ms BIGINT,
        utc_ms BIGINT NOT NULL, monotonic_ms BIGINT,
        kind SMALLINT NOT NULL, utc_trusted SMALLINT NOT NULL, unread SMALLINT NOT NULL,
        x INTEGER, y INTEGER, width INTEGER, height INTEGER, score INTEGER,
        model TEXT, code {{blob}}, source TEXT NOT NULL, role TEXT, text TEXT, hbop {{blob}}, objects TEXT,
        lasts_until_ms BIGINT GENERATED ALWAYS AS (CASE
            WHEN end_ms IS NULL THEN 1000000000000000
            WHEN end_ms - start_ms > {BRIEF_MS} THEN utc_ms + end_ms - start_ms
        END) STORED
    );
    CREATE UNIQUE INDEX records_by_id ON records (session, number, device);
    CREATE INDEX records_by_time ON records (kind, utc_ms);
    CREATE INDEX records_by_device ON records (kind, device, utc_ms);
    CREATE INDEX lasting_records ON records (lasts_until_ms, utc_ms, device) WHERE lasts_until_ms IS NOT NULL;
    CREATE TABLE source_parts (
        part TEXT, device BIGINT, first_ms BIGINT NOT NULL, last_ms BIGINT NOT NULL,
        PRIMARY KEY (part, device)
    );
    CREATE TABLE pictures (seq {{key}}, jpeg {{blob}} NOT NULL);
    CREATE TABLE boots (device BIGINT, session BIGINT, boot_id TEXT NOT NULL, PRIMARY KEY (device, session));
    CREATE TABLE tallies (
        device BIGINT, kind SMALLINT, model TEXT, records BIGINT NOT NULL, PRIMARY KEY (device, kind, model)
    );
    CREATE TABLE checkpoints (
        device BIGINT, session BIGINT, head BIGINT, sent BIGINT, settled BIGINT, pictures SMALLINT,
        PRIMARY KEY (device, session, head, sent, settled, pictures)
    );
    CREATE TABLE refusals (device BIGINT, id TEXT, reason TEXT NOT NULL, PRIMARY KEY (device, id));
    {{search_tables_1}}
    """
]
FORMAT = len(MIGRATIONS)

SHARED_TABLES = (
    *("tokens", "devices", "records", "source_parts", "pictures", "boots", "tallies"),
    *("checkpoints", "refusals"),
)
"""What `edgekit move` copies. The tables for search are made anew from `records`."""
SERIAL_COLUMNS = {"devices": "id", "records": "seq"}
GENERATED_COLUMNS = ("lasts_until_ms",)
