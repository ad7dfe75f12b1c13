import json
import shutil

import pytest

from edgekit.store import StorageConfig, Store, Writer
from edgekit.store.status import status_of
from tests.store.helpers import fill, is_intact, open_writer, stored


def test_list_prints_the_public_fields(edgekit, tmp_path):
    ids = fill(tmp_path, 30)
    lines = [json.loads(line) for line in edgekit("list", "--data", tmp_path, "--json").stdout.splitlines()]
    assert [line["id"] for line in lines] == ids
    assert len(lines[1].pop("code")) == 96
    expected = {"kind": "caption", "source": "hdmi", "start_s": 1, "end_s": 1.5, "box": [1, 600, 400, 40]}
    assert expected.items() <= lines[1].items()
    options = ["--since", "2027-01-15T21:00:10+09:00", "--text", "line", "--newest", "--limit", 2]
    printed = edgekit("list", "--data", tmp_path, *options).stdout
    assert [line.split()[0] for line in printed.splitlines()] == [ids[29], ids[28]]


def test_list_keeps_a_caption_from_steering_the_terminal(edgekit, tmp_path):
    with open_writer(tmp_path) as writer:
        writer.watch_live("hdmi", 0.0).add("caption", text="a\x1b[2J\nb")
    assert edgekit("list", "--data", tmp_path).stdout.endswith("a [2J b\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "no store here"),
        (["--kind", "captions"], "use one of"),
        (["--since", "03/04/2027"], "not a time"),
        (["--from", "nan"], "not a usable"),
    ],
)
def test_list_names_a_mistake_in_one_line(edgekit, tmp_path, options, message):
    [line] = edgekit("list", "--data", tmp_path, *options, status=1).stderr.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_status(edgekit, tmp_path):
    assert "none here yet" in edgekit("status", "--data", tmp_path).stdout
    fill(tmp_path, 3)
    with Writer(tmp_path):
        status = json.loads(edgekit("status", "--data", tmp_path, "--json").stdout)
    assert (status["records"], status["backlog"], status["running"], status["paused"]) == (3, 3, True, None)
    assert "not running" in edgekit("status", "--data", tmp_path).stdout


def test_a_backup_beside_a_writer_is_a_whole_store(edgekit, tmp_path):
    folder, copy = tmp_path / "store", tmp_path / "usb" / "copy"
    with open_writer(folder, StorageConfig(max_mb=50_000)) as writer:
        writer.watch_live("hdmi", 0.0).add("caption", text="only in the log so far")
        writer.flush()
        edgekit("backup", copy, "--data", folder)
    assert sorted(path.name for path in copy.iterdir()) == ["models", "store.db", "writer.lock"]
    assert stored(copy) == stored(folder) != []
    assert is_intact(copy)
    with Store(copy) as store:
        assert store.style_model().card.name == "paper"
        assert status_of(store).max_bytes == 50e9
    assert "exists already" in edgekit("backup", copy, "--data", folder, status=1).stderr
    (folder / "store.db").write_bytes(b"noise" * 999)
    assert "damaged" in edgekit("backup", tmp_path / "second", "--data", folder, status=1).stderr
    assert not (tmp_path / "second").exists()


def test_damage_that_a_reader_met_shows_until_it_is_salvaged(edgekit, tmp_path):
    fill(tmp_path, 3)
    (tmp_path / "check-wanted").touch()
    assert "Damaged" in edgekit("status", "--data", tmp_path).stdout
    assert "damaged" in edgekit("doctor", "--only", "store", "--data", tmp_path, status=1).stdout
    Writer(tmp_path).close()
    assert "Damaged" not in edgekit("status", "--data", tmp_path).stdout


@pytest.mark.parametrize("with_log", [False, True])
def test_an_emptied_database_is_reported_and_its_log_is_salvaged(edgekit, tmp_path, with_log):
    folder, notices = tmp_path / "crashed", []
    with open_writer(tmp_path / "store") as writer:
        record_id = writer.watch_live("hdmi", 0.0).add("caption", text="only in the log so far")
        writer.flush()
        shutil.copytree(tmp_path / "store", folder)
    (folder / "store.db").write_bytes(b"")
    if not with_log:
        (folder / "store.db-wal").unlink()
    assert "damaged" in edgekit("list", "--data", folder, status=1).stderr
    Writer(folder, on_notice=notices.append).close()
    assert "found damaged" in notices[0]
    assert [record.id for record in stored(folder)] == [record_id] * with_log
