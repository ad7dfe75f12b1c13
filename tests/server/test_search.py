"""One contract for SQLite, PostgreSQL, a database moved from one to the other, and a device's own store."""

import csv
import io
import math
import socket

import pytest

from edgekit.records import Filter, format_utc
from edgekit.server.move import move_to_postgres
from tests.server.harness import as_json, running, sync
from tests.store.helpers import NOON_S, HandClock, add_captions, code, fill, jpeg, open_writer, stored

TEXTS = ["Café CRÈME", "東京都の天気", "Gate 12 is open", "open the gate", "=1+1", 'it\'s "5%" \\ ?\n\u2028']
DEVICE = socket.gethostname()


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder, clock = tmp_path_factory.mktemp("card"), HandClock()
    with open_writer(folder, clock=clock) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        watch.add("caption", 0.0, end_s=5000.0, role="logo", code=code("logo"), picture=jpeg(0))
        add_captions(watch, 600, first=1)
        watch.outage("no signal")
        for n, text in enumerate(TEXTS):
            watch.add("caption", 4000.0 + 10 * n, end_s=4005.0 + 10 * n, text=text, code=code(text))
        watch.advance(5000.0)
        clock.now_s = 5000.0
        watch.finish(complete=False)
        writer.watch_file("art/a.png", key="a").add("picture", code=code("a"))
        for name in ("a.mp4", "films/a.mp4"):
            add_captions(writer.watch_file(name, key=name), 3, first=700 + len(name))
    return folder


@pytest.fixture(scope="module", params=["sqlite", "postgres", "moved", "own store"])
def server(request, card, tmp_path_factory):
    folder = card if request.param == "own store" else tmp_path_factory.mktemp("server")
    url = request.getfixturevalue("postgres").new_schema() if request.param in ("postgres", "moved") else None
    if request.param != "own store":
        with running(folder, url if request.param == "postgres" else None) as first:
            sync(card, first.device(DEVICE, pictures=True))
            first.device("idle")
    if request.param == "moved":
        assert move_to_postgres(folder, url) == len(stored(card))
    with running(folder, url) as server:
        yield server


def all_pages(server, path, **parameters):
    records, cursor = [], ""
    while cursor is not None:
        page = server.get(path, cursor=cursor, **parameters)
        records += page["records"]
        cursor = page["next"]
    return records


def test_it_holds_the_stores_records(server, card):
    assert server.held() == as_json(card)
    assert server.get("/v1/stats")["kinds"] == {"caption": 613, "shot": 0, "picture": 1}
    assert {device["name"]: device["records"] for device in server.get("/v1/devices")["devices"]}[
        DEVICE
    ] == 614
    assert server.client.get(f"/v1/records/{stored(card)[0].id}/picture").content == jpeg(0)


@pytest.mark.parametrize(
    ("parameters", "wanted"),
    [
        ({}, Filter()),
        ({"device": DEVICE, "kind": "picture"}, Filter(kinds=("picture",))),
        ({"source": "a.mp4"}, Filter(source="a.mp4")),
        ({"source": "hdmi", "from_s": 10, "to_s": 20}, Filter(source="hdmi", from_s=10, to_s=20)),
        (
            {"since": "2027-01-15T22:06:52 09:00", "until": format_utc(NOON_S + 4031)},
            Filter(since_utc_s=NOON_S + 4012, until_utc_s=NOON_S + 4031),
        ),
        ({"since": format_utc(NOON_S + 550)}, Filter(since_utc_s=NOON_S + 550)),
        *[
            ({"text": words}, Filter(text=words))
            for words in ("cafe creme", "京都", "gate OPEN", '"open the"', "gat*", "it's 5% \\", "line")
        ],
    ],
)
def test_pages_give_what_the_store_gives_newest_first(server, card, parameters, wanted):
    expected = [record.id for record in reversed(stored(card, wanted))]
    found = all_pages(server, "/v1/records", limit=max(1, len(expected) // 3), **parameters)
    assert [record["id"] for record in found] == expected != []


@pytest.mark.parametrize(
    ("parameters", "wanted"),
    [
        ({}, Filter()),
        ({"device": DEVICE}, Filter()),
        ({"kind": "picture"}, Filter(kinds=("picture",))),
        ({"text": "gate"}, Filter(text="gate")),
        ({"from_s": 100, "to_s": 125}, Filter(from_s=100, to_s=125)),
    ],
)
def test_search_by_style_gives_the_nearest(server, card, parameters, wanted):
    like = stored(card)[7]
    expected = sorted((math.dist(like.code, record.code), record.id) for record in stored(card, wanted))[:10]
    first = server.get("/v1/search", like=like.id, limit=5, **parameters)
    rest = first["next"] and server.get(
        "/v1/search", like=like.id, limit=5, cursor=first["next"], **parameters
    )
    found = first["records"] + (rest["records"] if rest else [])
    assert [record["id"] for record in found] == [record_id for _, record_id in expected]
    assert [record["distance"] for record in found] == pytest.approx([far for far, _ in expected], abs=0.01)
    assert (first["model"], first["other_models"]) == (like.model, 0)


def test_colour_can_be_ignored(server, card, monkeypatch):
    monkeypatch.setattr("edgekit.server.styles.StyleModels.colour_bytes", lambda *_: 8)
    like = stored(card)[7]
    [found] = server.get("/v1/search", like=(like.code[:40] + bytes(8)).hex(), colour_weight=0, limit=1)[
        "records"
    ]
    assert (found["id"], found["distance"]) == (like.id, 0)


def test_the_timeline_tells_not_shown_from_not_watching(server):
    window = {"since": format_utc(NOON_S + 300), "until": format_utc(NOON_S + 6000)}
    live, *files = server.get("/v1/timeline", **window)["lanes"]
    spans = [(span["kind"], span["start_s"] - NOON_S, span["end_s"] - NOON_S) for span in live["spans"]]
    assert spans == [("watched", 0, 600), ("outage", 600, 4000), ("watched", 4000, 5000)]
    assert sum(mark["count"] for mark in live["captions"]) == 302 + len(TEXTS)
    assert [(lane["source"], len(lane["captions"]) > 0) for lane in files] == [
        ("a.mp4", True),
        ("films/a.mp4", True),
    ]
    assert [sum(mark["count"] for mark in lane["captions"]) for lane in files] == [3, 3]


def test_the_map_gives_each_record_a_cell(server):
    assert len({tuple(record["cell"]) for record in server.get("/v1/map", limit=30)["records"]}) == 30


def test_exported_text_stays_text(server):
    window = {"source": "hdmi", "from_s": 4000}
    table = server.client.get("/v1/export", params={"format": "csv", **window}).content.decode("utf-8-sig")
    texts = [row["text"] for row in csv.DictReader(io.StringIO(table, newline=""))]
    assert texts == [TEXTS[5], "'=1+1", *TEXTS[3::-1], ""]
    assert len(server.client.get("/v1/export", params=window).text.splitlines()) == 7


@pytest.mark.parametrize(
    ("path", "parameters", "status", "message"),
    [
        ("/v1/records", {"device": "no\0such"}, 404, "no such device"),
        ("/v1/records", {"since": "yesterday"}, 400, "not a time"),
        ("/v1/records", {"cursor": "9" * 30}, 400, "cursor"),
        ("/v1/records", {"limit": 0}, 422, "limit: "),
        ("/v1/records", {"from_s": "inf"}, 400, "not a usable"),
        ("/v1/export", {"text": "!!"}, 400, "no letters"),
        ("/v1/search", {"like": "0123456789abcdef-1"}, 404, "no such record"),
        ("/v1/search", {"like": "00" * 48, "model": "other"}, 400, "no code comes from"),
        ("/v1/search", {"like": "00" * 48, "colour_weight": 0}, 400, "colour"),
        ("/v1/timeline", {"since": "1h", "until": "2h"}, 400, "before"),
    ],
)
def test_a_mistake_is_named(server, path, parameters, status, message):
    assert message in server.get(path, status, **parameters)["detail"]


def test_codes_of_two_models_are_never_compared(tmp_path, new_database):
    with running(tmp_path / "server", new_database()) as server:
        ids = fill(tmp_path / "a", 5)
        fill(tmp_path / "b", 3)
        with open_writer(tmp_path / "b") as writer:
            writer._keeper.tables.connection.execute("UPDATE models SET identity = 'other-01234567'")
        for name in "ab":
            sync(tmp_path / name, server.device(name))
        page = server.get("/v1/search", like=ids[0])
        assert (sorted(record["id"] for record in page["records"]), page["other_models"]) == (ids, 3)
        response = server.client.post("/v1/search?model=other-01234567", content=b"picture")
        assert "--style-model" in response.json()["detail"]
