"""Tokens. Each is 256 random bits, so a plain hash keeps it safe at rest."""

import hashlib
import secrets
import time
import unicodedata
from typing import NamedTuple

from edgekit.errors import InputError
from edgekit.records import format_utc
from edgekit.server.database import Database

ROLES = ("device", "viewer")
MAX_NAME_CHARACTERS = 100


class Holder(NamedTuple):
    name: str
    role: str
    device: int | None


def now_ms() -> int:
    return round(time.time() * 1000)


def add_token(database: Database, name: str, role: str) -> str:
    """Returns the token, which is not stored. A revoked device can get a new one, and keeps its records."""
    name = _tidy(name)
    if role not in ROLES:
        raise InputError(f"unknown role {role!r}; use one of: {', '.join(ROLES)}")
    token = f"ek_{secrets.token_hex(32)}"
    with database.writing() as connection:
        added = connection.run(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, NULL) ON CONFLICT (name) DO UPDATE"
            " SET role = excluded.role, digest = excluded.digest, created_ms = excluded.created_ms,"
            " revoked_ms = NULL WHERE tokens.revoked_ms IS NOT NULL",
            [name, role, _digest(token), now_ms()],
        )
        if not added.rowcount:
            raise InputError(f"{name}: has a token already; to replace it, first `edgekit token revoke` it")
        if role == "device":
            connection.run("INSERT INTO devices (name) VALUES (?) ON CONFLICT DO NOTHING", [name])
    return token


def revoke_token(database: Database, name: str) -> None:
    with database.writing() as connection:
        sql = "UPDATE tokens SET revoked_ms = coalesce(revoked_ms, ?) WHERE name = ?"
        if not connection.run(sql, [now_ms(), _tidy(name)]).rowcount:
            raise InputError(f"{name}: no such token; `edgekit token list` shows them")


def list_tokens(database: Database) -> list[dict[str, str | None]]:
    with database.reading() as connection:
        rows = connection.rows("SELECT name, role, created_ms, revoked_ms FROM tokens")
    return [
        {
            "name": name,
            "role": role,
            "created": format_utc(created_ms / 1000),
            "revoked": revoked_ms and format_utc(revoked_ms / 1000),
        }
        for name, role, created_ms, revoked_ms in sorted(rows)
    ]


def holder_of(database: Database, token: str) -> Holder | None:
    with database.reading() as connection:
        rows = connection.rows(
            "SELECT name, role, id FROM tokens LEFT JOIN devices USING (name)"
            " WHERE digest = ? AND revoked_ms IS NULL",
            [_digest(token)],
        )
    return Holder(*rows[0]) if rows else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _tidy(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise InputError(f"a name has 1 to {MAX_NAME_CHARACTERS} printable characters")
    return name
