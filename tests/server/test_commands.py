"""The server's and sync's commands, as their users type them."""

import json
import os
import socket
import sqlite3
import sys
from contextlib import closing

import httpx
import pytest

from edgekit.server import schema
from edgekit.server.database import DatabaseError, open_database
from edgekit.server.move import move_to_postgres
from edgekit.server.tokens import add_token, list_tokens
from edgekit.store import Writer
from tests.server.harness import as_json, running, serve_command, sync
from tests.store.helpers import fill


def test_from_a_first_token_to_a_synced_device(edgekit, tmp_path):
    card, data = tmp_path / "card", ["--data", tmp_path / "server"]
    ids = fill(card, 5)
    [device] = edgekit("token", "add", "lobby", "--role", "device", *data).stdout.splitlines()
    [viewer] = edgekit("token", "add", "me", "--role", "viewer", *data).stdout.splitlines()
    with serve_command(sys.executable, "-m", "edgekit", "serve", *data) as (url, _):
        assert url.startswith("http://127.0.0.1:")
        command, environment = (
            ["sync", "--data", card, "--server", url],
            os.environ | {"EDGEKIT_TOKEN": device},
        )
        with Writer(card):
            assert "Sent 5 records" in edgekit(*command, env=environment).stdout
        stats = httpx.get(f"{url}/v1/stats", headers={"Authorization": f"Bearer {viewer}"}, trust_env=False)
        assert stats.json()["records"] == 5
        with Writer(card) as writer:
            writer.revise(ids[0], text="x" * 20_000)
        config = tmp_path / "config.toml"
        config.write_text(f'data = "card"\n[sync]\nserver = "{url}/"\ntoken = "{device}"\n')
        assert f"{ids[0]}: refused" in edgekit("sync", "--config", config, status=1).stderr
        edgekit("token", "revoke", "lobby", *data)
        assert "unknown or revoked" in edgekit(*command, env=environment, status=1).stderr
    listed = [json.loads(line) for line in edgekit("token", "list", "--json", *data).stdout.splitlines()]
    assert [(token["name"], bool(token["revoked"])) for token in listed] == [("lobby", True), ("me", False)]
    assert not (tmp_path / "server" / "server.db-wal").exists()


def test_serve_names_a_port_that_is_taken(edgekit, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = edgekit("serve", "--data", tmp_path, "--port", taken.getsockname()[1], status=1)
    assert "cannot listen on 127.0.0.1" in result.stderr


def test_devices_go_on_after_a_move_without_sending_anything_again(edgekit, tmp_path, postgres):
    card, folder, url = tmp_path / "card", tmp_path / "server", postgres.new_database()
    fill(card, 20)
    with running(folder) as server:
        config = server.device()
        sync(card, config)
    assert "Moved 20 records" in edgekit("move", "--data", folder, "--to", url).stderr
    with pytest.raises(DatabaseError, match="already holds"):
        move_to_postgres(folder, url)
    fill(card, 3, first=20)
    with running(folder, url) as server:
        server.device("a second device")
        assert sync(card, type(config)(server.url, config.token)).acknowledged == 3
        assert server.held() == as_json(card)


def test_a_migration_is_whole_or_undone_and_a_newer_database_is_refused(tmp_path, new_database, monkeypatch):
    url = new_database()
    with open_database(tmp_path, url) as database:
        add_token(database, "box", "device")
    with monkeypatch.context() as next_release:
        for module in ("database", "sqlite", "postgres"):
            next_release.setattr(f"edgekit.server.{module}.FORMAT", schema.FORMAT + 1)
        step = "ALTER TABLE tokens ADD COLUMN note {blob}"
        next_release.setattr("edgekit.server.database.MIGRATIONS", [*schema.MIGRATIONS, f"{step}; nonsense"])
        with pytest.raises(DatabaseError, match="nonsense"):
            open_database(tmp_path, url)
        next_release.setattr("edgekit.server.database.MIGRATIONS", [*schema.MIGRATIONS, step])
        with open_database(tmp_path, url) as database, database.reading() as connection:
            assert connection.rows("SELECT name, note FROM tokens") == [("box", None)]
            assert len(list_tokens(database)) == 1
    with pytest.raises(DatabaseError, match="newer edgekit"):
        open_database(tmp_path, url)


def test_an_unfit_database_is_explained_without_its_password(tmp_path, postgres):
    with closing(sqlite3.connect(tmp_path / "server.db")) as connection:
        connection.execute("CREATE TABLE theirs (a)")
    absent = postgres.url("absent").replace("edgekit@", "edgekit:secret@")
    for url, message in [
        (None, "another program's"),
        (absent, "does not exist"),
        (absent.replace("secret", "secret%"), "percent-encoded"),
        (postgres.new_database("TEMPLATE template0 ENCODING LATIN1"), "UTF8"),
    ]:
        with pytest.raises(DatabaseError, match=message) as raised:
            open_database(tmp_path, url)
        assert "secret" not in str(raised.value)
