"""The size cap and the full disk."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edgekit.records import Filter
from edgekit.store import StorageConfig, Store, StoreFullError, Writer, cap
from edgekit.store.notes import Checkpoint, SyncNote, write_sync_note
from edgekit.store.status import status_of
from tests.store.helpers import add_captions, code, fill, is_intact, open_writer, stored, wait_for
from tests.video.servers import rtsp_url, unused_port

SMALL = StorageConfig(max_mb=4)


def status(folder):
    with Store(folder) as store:
        return status_of(store)


def mark_synced(folder, refused=()):
    with Store(folder) as store:
        session, head = store.head()
    checkpoint = Checkpoint(session, head, head, head, False)
    write_sync_note(folder, SyncNote(checkpoint=checkpoint, refused=dict.fromkeys(refused, "no")))


def add_bulky(watch, count):
    return [watch.add("shot", 1.0, end_s=2.0, hbop=bytes(400), code=code(n)) for n in range(count)]


def test_old_pictures_go_first_and_the_cap_holds_throughout(tmp_path):
    ids = []
    with open_writer(tmp_path, SMALL) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        for first in range(0, 1500, 100):
            ids += add_captions(watch, 100, first, picture_bytes=6000)
            writer.flush()
            mark_synced(tmp_path)
            assert status(tmp_path).size_bytes <= 4_000_000
    assert [record.id for record in stored(tmp_path)] == ids
    with Store(tmp_path) as store:
        kept = [store.picture(record_id) is not None for record_id in ids]
    assert kept == sorted(kept)
    assert 100 < sum(kept) < 1500


def test_at_the_cap_only_synced_records_make_way(tmp_path):
    notices = []
    with open_writer(tmp_path, SMALL, on_notice=notices.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        ids = add_bulky(watch, 6000)
        assert "only unsynced" in wait_for(lambda: status(tmp_path).paused)
        held = [record.id for record in stored(tmp_path)]
        assert held == ids[: len(held)] != ids
        mark_synced(tmp_path, refused=ids[:1])
        wait_for(lambda: not status(tmp_path).paused)
    left = [record.id for record in stored(tmp_path)]
    assert {ids[0], *ids[len(held) :]} <= set(left)
    assert ids[1] not in left
    assert "paused" in notices[0] and "writing again" in notices[-1]
    assert status(tmp_path).size_bytes <= 4_000_000
    assert is_intact(tmp_path)


def test_unsynced_records_are_dropped_only_by_choice_and_aloud(tmp_path):
    notices = []
    with open_writer(tmp_path, StorageConfig(4, "drop-oldest"), on_notice=notices.append) as writer:
        ids = add_bulky(writer.watch_live("hdmi", 0.0), 6000)
    left = [record.id for record in stored(tmp_path)]
    assert left == ids[-len(left) :]
    assert status(tmp_path).dropped_unsynced == len(ids) - len(left) > 0
    assert "being dropped" in notices[0]


def test_a_drop_to_make_room_for_upkeep_is_aloud_too(tmp_path):
    notices = []
    with open_writer(tmp_path, StorageConfig(4, "drop-oldest"), on_notice=notices.append) as writer:
        add_bulky(writer.watch_live("hdmi", 0.0), 600)
        writer.flush()
        with writer._disk_lock:
            writer._keeper.cap.make_room(2_000_000)
    assert status(tmp_path).dropped_unsynced
    assert ["being dropped" in notice for notice in notices] == [True]


def test_a_file_that_does_not_fit_is_an_error_and_can_be_run_again(tmp_path):
    with (
        pytest.raises(StoreFullError, match="records were not stored"),
        open_writer(tmp_path, SMALL) as writer,
    ):
        watch = writer.watch_file("film", key="film")
        add_bulky(watch, 6000)
        watch.finish(complete=True)
    with Writer(tmp_path, StorageConfig(100)) as writer:
        assert writer.watch_file("film", key="film")


def test_the_names_of_pruned_files_do_not_fill_the_store(tmp_path):
    with open_writer(tmp_path, SMALL) as writer:
        for n in range(4000):
            watch = writer.watch_file(f"{n:0800}", key=str(n))
            watch.add("picture", code=code(n))
            watch.finish(complete=True)
            if n % 100 == 0:
                writer.flush()
                mark_synced(tmp_path)
    assert stored(tmp_path)[-1].source == f"{3999:0800}"


def test_a_lower_cap_shrinks_the_file_and_is_remembered(tmp_path):
    fill(tmp_path, 1000, picture_bytes=6000)
    Writer(tmp_path, SMALL).close()
    Writer(tmp_path).close()
    assert status(tmp_path).size_bytes <= status(tmp_path).max_bytes == 4_000_000
    assert len(stored(tmp_path)) == 1000


def test_the_whole_folder_stays_inside_the_smallest_cap(tmp_path):
    with Writer(tmp_path, StorageConfig(max_mb=16)) as writer:
        writer.style_model()
        watch = writer.watch_live("hdmi", 0.0)
        for first in range(0, 600, 50):
            add_captions(watch, 50, first, picture_bytes=25_000)
            writer.flush()
            held_bytes = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
            assert held_bytes - 4096 < status(tmp_path).size_bytes <= held_bytes <= 16_000_000
    assert len(stored(tmp_path)) == 600


@pytest.mark.parametrize(("age_days", "left"), [(6, ["2"]), (8, [])])
def test_damaged_databases_make_way_at_the_cap(tmp_path, age_days, left):
    for name in "12":
        (copy := tmp_path / "damaged" / name).mkdir(parents=True)
        (copy / "store.db").write_bytes(bytes(800_000))
        os.utime(copy, (time.time() - age_days * 86_400,) * 2)
    notices = []
    with open_writer(tmp_path, SMALL, on_notice=notices.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        add_captions(watch, 5)
        writer.flush()
        assert not notices
        add_captions(watch, 500, 5, picture_bytes=6000)
    assert [copy.name for copy in (tmp_path / "damaged").iterdir()] == left
    assert ["was deleted" in notice for notice in notices] == [True] * (2 - len(left))


def fill_disk(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "hog").write_bytes(bytes(64 << 20))


def pause_and_recover(disk):
    folder, reported = disk / "store", []
    with open_writer(folder, on_stored=reported.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        ids = add_captions(watch, 5)
        writer.flush()
        fill_disk(disk)
        ids += add_captions(watch, 300, 5, picture_bytes=3000)
        assert "disk is full" in wait_for(lambda: status(folder).paused)
        assert [record.id for record in reported] == [record.id for record in stored(folder)] == ids[:5]
        (disk / "hog").unlink()
        wait_for(lambda: not status(folder).paused)
    assert [record.id for record in stored(folder)] == ids
    assert is_intact(folder)
    fill_disk(disk)
    assert len(stored(folder, Filter(text="line"))) == status(folder).records == 305


def start_once_there_is_room(disk):
    """With a store that has been used, and then with none. The stream's port is closed."""
    ids = fill(disk / "used", 5)
    for folder in (disk / "used", disk / "new"):
        fill_disk(disk)
        command = [sys.executable, "-m", "edgekit", "run", "--no-read", "--data", folder]
        refused = subprocess.run([*command, "demo"], capture_output=True, text=True)
        assert refused.returncode == 1 and "disk is full" in refused.stderr.splitlines()[0]
        with subprocess.Popen([*command, rtsp_url(unused_port())], stderr=subprocess.PIPE, text=True) as run:
            try:
                assert "writes are paused" in run.stderr.readline()
                assert folder.name == "new" or (status(folder).running and status(folder).paused)
                (disk / "hog").unlink()
                assert any("trying again" in line for line in run.stderr)
                assert not status(folder).paused
            finally:
                run.terminate()
            run.communicate()
        assert run.returncode == 0
    assert [record.id for record in stored(disk / "used")] == ids


def salvage_once_there_is_room(disk):
    folder = disk / "store"
    ids = fill(folder, 300)
    with open_writer(folder) as writer:
        fill_disk(disk)
        (folder / "check-wanted").touch()
        wait_for(lambda: status(folder).paused)
        ids += add_captions(writer.watch_live("hdmi", 0.0), 5)
        (disk / "hog").unlink()
        wait_for(lambda: not writer.paused)
    assert [record.id for record in stored(folder)] == ids
    assert status(folder).salvaged


def fit_a_disk_that_is_smaller_than_the_cap(disk):
    folder, ids, notices = disk / "store", [], []
    cap.DISK_RESERVE_BYTES = 7_000_000  # this runs in a process of its own
    (disk / "system").write_bytes(bytes(6_000_000))
    with open_writer(folder, StorageConfig(max_mb=32), on_notice=notices.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        for first in range(0, 1000, 20):
            ids += add_captions(watch, 20, first, picture_bytes=25_000)
            writer.flush()
    assert [record.id for record in stored(folder)] == ids
    with Store(folder) as store:
        assert store.picture(ids[-200]) and not store.picture(ids[0])
    assert ["nearly full" in notice for notice in notices] == [True]


@pytest.mark.parametrize(
    "scenario",
    [
        pause_and_recover,
        start_once_there_is_room,
        salvage_once_there_is_room,
        fit_a_disk_that_is_smaller_than_the_cap,
    ],
)
def test_on_a_really_full_disk(tmp_path, scenario):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("needs unshare and user namespaces, to mount a small disk")
    python = f"import sys, tests.store.test_space as t; t.{scenario.__name__}(t.Path(sys.argv[1]))"
    shell = 'mount -t tmpfs -o size=24m none "$2" && "$0" -c "$1" "$2"'
    command = ["unshare", "-Urm", "sh", "-c", shell, sys.executable, python, tmp_path]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
