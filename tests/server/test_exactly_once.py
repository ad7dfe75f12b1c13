"""Sync from real stores into both databases."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from msgspec.structs import replace

from edgekit.records import FoundObject
from edgekit.server import ingest, revisions
from edgekit.store import Writer
from edgekit.store.salvage import salvage
from edgekit.sync import wire
from edgekit.sync.link import PassingError, SyncError
from edgekit.sync.sender import Sender
from tests.server.harness import as_json, sync
from tests.store.helpers import add_captions, code, fill, jpeg, open_writer, status


@pytest.fixture
def card(tmp_path):
    return tmp_path / "card"


def test_every_field_and_revision_arrives_once(server, card):
    config = server.device()
    with open_writer(card) as writer:
        watch = writer.watch_live("hdmi ニュース", 0.0)
        objects = [FoundObject("eye\t\\", (1, 2, 3, 4), 0.5)]
        shot = watch.add("shot", 1.0, code=code(1), hbop=bytes(200), objects=objects, score=0.25, role="logo")
        caption = watch.add("caption", 2.0, box=(1, 2, 3, 4), text="first \\N 'words'")
        writer.flush()
        assert sync(card, config).acknowledged == 2
        assert server.held() == as_json(card)
        watch.revise(caption, end_s=4.0, text="second", code=code(2))
    assert sync(card, config).acknowledged == 1
    assert sync(card, config).acknowledged == 0
    assert server.held() == as_json(card)
    stats = server.get("/v1/stats")
    assert (stats["records"], stats["spans"], list(stats["models"].values())) == (2, 1, [2])
    assert server.get("/v1/records", text="first")["records"] == []
    assert [record["id"] for record in server.get("/v1/records", text="second")["records"]] == [caption]
    assert [record["id"] for record in server.get("/v1/search", like=shot)["records"]] == [shot, caption]
    assert (status(card).backlog, status(card).server) == (0, server.url)


def test_a_revised_code_is_found_by_its_new_value(server, card):
    config, ids = server.device(), fill(card, 20)
    sync(card, config)
    assert server.get("/v1/search", like=code(3).hex())["records"][0]["id"] == ids[3]
    with open_writer(card) as writer:
        writer.revise(ids[3], code=code("new"))
        writer.revise(ids[4], code=None)
    sync(card, config)
    found = server.get("/v1/search", like=code("new").hex(), limit=30)["records"]
    assert (found[0]["id"], found[0]["distance"]) == (ids[3], 0)
    assert sorted(record["id"] for record in found) == sorted({*ids} - {ids[4]})


def test_pictures_leave_only_once_they_are_turned_on(server, card):
    config, ids = server.device(), fill(card, 300, picture_bytes=3000)
    assert sync(card, config).link.sent_bytes < 300 * 120
    server.get(f"/v1/records/{ids[0]}/picture", 404)
    sync(card, replace(config, pictures=True))
    assert all(record["has_picture"] for record in server.get("/v1/records", limit=300)["records"])
    assert server.client.get(f"/v1/records/{ids[299]}/picture").content == jpeg(299, 3000)
    with Writer(card) as writer:
        writer.revise(ids[0], text="revised")
    assert sync(card, replace(config, pictures=True)).link.sent_bytes < 1000


@pytest.mark.parametrize("own_token", [False, True])
def test_a_cloned_card_and_a_reflashed_one(server, card, tmp_path, own_token):
    config = server.device()
    other = server.device("clone") if own_token else config
    fill(card, 10)
    sync(card, config)
    fill(card, 5)
    clone, reflashed = shutil.copytree(card, tmp_path / "clone"), tmp_path / "reflashed"
    for turn in (1, 2):
        for folder, settings in ((clone, other), (card, config), (reflashed, config)):
            fill(folder, 7, first=100 * turn)
            sync(folder, settings)
    assert server.held() == as_json(card, clone, reflashed)


def test_clones_that_first_call_at_the_same_moment(server, card, tmp_path, monkeypatch):
    fill(card, 5)
    shutil.copytree(card, tmp_path / "clone")
    both_looked, insert = threading.Barrier(2), revisions._insert

    def insert_late(*arguments):
        with suppress(threading.BrokenBarrierError):  # when they take turns, the other never comes
            both_looked.wait(1)
        return insert(*arguments)

    monkeypatch.setattr(revisions, "_insert", insert_late)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sync, [card, tmp_path / "clone"], [server.device("one"), server.device("two")]))
    assert server.held() == as_json(card)


def test_a_store_restored_from_the_middle_of_a_run(server, card, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_MILESTONE_CHANGES", 16)
    config = server.device()
    with open_writer(card) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        for first in range(0, 100, 10):
            add_captions(watch, 10, first)
            writer.flush()
            if first == 60:
                left_open = watch.add("caption", 70.0)
                writer.flush()
                backup = shutil.copytree(card, tmp_path / "backup")
                watch.revise(left_open, text="read later")
            sync(card, config)
    # The note beside the database is newer than the database, as when only store.db is put back.
    shutil.copy(card / "sync.json", backup)
    fill(backup, 40, first=500)
    assert status(backup).backlog == 111
    assert sync(backup, config).acknowledged < 111
    assert [record["id"] for record in server.held()] == [record["id"] for record in as_json(card, backup)]
    assert server.get(f"/v1/records/{left_open}")["end_s"] == 70.0


def test_a_salvaged_store_leaves_no_gap(server, card):
    config = server.device()
    fill(card, 10)
    with Sender(card, config) as sender:
        sender.send_backlog()
        salvage(card)
        fill(card, 10, first=10)
        sender.send_backlog()
    assert server.held() == as_json(card)


def test_a_refused_record_blocks_nothing_and_is_offered_again(server, card, monkeypatch):
    config, ids = server.device(), fill(card, 5)
    with Writer(card) as writer:
        writer.revise(ids[1], text="x" * 20_000)
        writer.revise(ids[2], hbop=bytes(9 << 20))
    fill(card, 5, first=5)
    with Sender(card, config) as sender:
        exchange = sender.link.exchange

        def lose_the_receipt(path, message):
            receipt = exchange(path, message)
            if path == wire.BATCH_PATH:
                raise PassingError("lost")
            return receipt

        sender.link.exchange = lose_the_receipt
        with pytest.raises(PassingError):
            sender.step()
    assert sync(card, config).refused.keys() == status(card).refused.keys() == {ids[1], ids[2]}
    assert status(card).refused[ids[2]] == "larger than 512 KiB"
    assert (server.get("/v1/stats")["records"], status(card).backlog) == (8, 2)
    assert server.get("/v1/devices")["devices"][0]["refused"] == 2
    monkeypatch.setattr(wire, "MAX_TEXT_CHARACTERS", 20_000)  # as an update of the server might
    with Writer(card) as writer:
        writer.revise(ids[2], hbop=None)
    assert sync(card, config).refused == {}
    assert server.held() == as_json(card)
    assert server.get("/v1/devices")["devices"][0]["refused"] == 0


def test_a_device_cannot_change_another_devices_records(server, card, tmp_path):
    ids = fill(card, 3)
    forged = shutil.copytree(card, tmp_path / "forged")
    with open_writer(forged) as writer:
        writer.revise(ids[0], text="forged", code=code("forged"))
    first, second = server.device("first"), server.device("second")
    sync(card, first)
    sync(forged, second)
    assert server.held(device="first") == as_json(card)
    assert [record["text"] for record in server.held(device="second")] == ["forged"]
    with pytest.raises(SyncError, match="needs a device's token"):
        sync(card, replace(first, token=server.viewer_token))


def test_a_heartbeat_carries_the_devices_health(server, card):
    fill(card, 3)
    server.device("never heard from")
    rates = [None]
    with Sender(card, server.device(), frame_rate=lambda: rates[-1]) as sender:
        sender.send_backlog()
        rates.append(9.5)
        sender.send_backlog()
        sender.send_backlog()
    box, silent = server.get("/v1/devices")["devices"]
    assert (box["state"], box["records"], silent["state"]) == ("online", 3, "new")
    assert (box["health"]["frame_rate"], box["health"]["backlog"]) == (9.5, 0)
    assert box["health"]["free_bytes"] > 0
    assert {"version", "temperature_c"} <= box["health"].keys()
    metrics = server.client.get("/metrics").text
    assert 'edgekit_device_frames_per_second{device="box"} 9.5' in metrics
    assert 'edgekit_request_seconds_count{route="/v1/sync/batch",status="200"} 2.0' in metrics
    with server.database.writing() as connection:
        connection.run("UPDATE devices SET seen_ms = seen_ms - 200000")
    assert server.get("/v1/devices")["devices"][0]["state"] == "silent"
