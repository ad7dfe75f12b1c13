"""Every format that has been released must open in this release. tests/fixtures/make.py saves them."""

import json
import shutil
from pathlib import Path

import numpy as np
import psycopg
import pytest

from edgekit.cards import CARD_FORMAT
from edgekit.records import Filter
from edgekit.server import schema
from edgekit.store import Store, database
from edgekit.style.encoder import StyleEncoder
from edgekit.sync import wire
from edgekit.sync.config import SyncConfig
from tests.fixtures.make import IMAGE
from tests.server.harness import as_json, running, sync
from tests.store.helpers import fill, is_intact, jpeg, stored

FOLDERS = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def old(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "old")


def expected(old):
    return json.loads((old / "expected.json").read_text())


def assert_holds(old, records):
    """A later release may add fields."""
    for record, saved in zip(records, expected(old)["records"], strict=True):
        assert saved.items() <= record.items()


def test_a_new_format_comes_with_its_fixture():
    assert len(FOLDERS) >= max(CARD_FORMAT, database.FORMAT, schema.FORMAT, wire.FORMAT)


def test_an_old_store_and_its_model(old):
    assert_holds(old, as_json(old / "store"))
    [caption] = stored(old / "store", Filter(text="東京 gate"))
    [picture] = stored(old / "store", Filter(kinds=("picture",)))
    with Store(old / "store") as store:
        assert store.picture(caption.id) == jpeg(1, 99)
        assert store.style_model().identity == picture.model
        code = StyleEncoder(store.style_model(), threads=1).encode(IMAGE)
    assert np.abs(np.subtract(list(code), list(picture.code))).max() <= 2  # processors round differently
    fill(old / "store", 2)
    assert [record.model for record in stored(old / "store")] == [picture.model] * 6
    assert is_intact(old / "store")


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_an_old_server_database(old, kind, request):
    url = request.getfixturevalue("postgres").new_database() if kind == "postgres" else None
    if url:
        with psycopg.connect(url) as connection:
            connection.execute((old / "server.sql").read_text())
    with running(old / "server", url) as server:
        assert_holds(old, server.held())
        [caption] = server.get("/v1/records", text="東京")["records"]
        assert len(server.get("/v1/search", like=caption["id"])["records"]) == 4
        fill(old / "store", 2)
        # The two new captions, and the shot that was left open.
        assert sync(old / "store", SyncConfig(server.url, expected(old)["device_token"])).acknowledged == 3
        assert server.held() == as_json(old / "store")


def test_an_old_devices_messages(old, server):
    headers = {"Authorization": f"Bearer {server.device().token}"}
    for path, name in ((wire.RESUME_PATH, "resume.bin"), (wire.BATCH_PATH, "batch.bin")):
        server.client.post(path, content=(old / name).read_bytes(), headers=headers).raise_for_status()
    assert_holds(old, server.held())
