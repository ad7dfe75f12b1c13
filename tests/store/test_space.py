"""The size cap and the full disk."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest

from edgekit.records import Filter
from edgekit.store import StorageConfig, Store, StoreFullError, Writer, backlog, cap, claim, keeper
from edgekit.store.backup import back_up
from edgekit.store.notes import Checkpoint, SyncNote, write_sync_note
from tests.store.helpers import (
    NOON_S,
    HandClock,
    add_captions,
    code,
    fill,
    is_intact,
    jpeg,
    open_writer,
    status,
    stored,
    wait_for,
)
from tests.video.servers import rtsp_url, unused_port

SMALL = StorageConfig(max_mb=4)
DAY_S = 86_400


def mark_synced(folder, refused=()):
    with Store(folder) as store:
        session, head = store.head()
    checkpoint = Checkpoint(session, head, head, head, False)
    write_sync_note(folder, SyncNote(checkpoint=checkpoint, refused=dict.fromkeys(refused, "no")))


def add_bulky(watch, count):
    return [watch.add("shot", 1.0, end_s=2.0, hbop=bytes(400), code=code(n)) for n in range(count)]


def set_aside(folder, name, size_bytes, age_days):
    (copy := folder / "damaged" / name).mkdir(parents=True)
    (copy / "store.db").write_bytes(bytes(size_bytes))
    os.utime(copy, (time.time() - age_days * DAY_S,) * 2)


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


def test_a_full_backlog_loses_pictures_and_then_live_records_and_counts_them(tmp_path, monkeypatch):
    notices = []
    with open_writer(tmp_path, StorageConfig(max_mb=4), on_notice=notices.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        add_bulky(watch, 5000)
        wait_for(lambda: writer.paused)
        with writer._disk_lock:
            monkeypatch.setattr(backlog, "MAX_QUEUED_BYTES", writer._backlog._size_bytes + backlog.ROW_BYTES)
            ids = [watch.add("shot", 3.0, end_s=4.0, picture=jpeg(n)) for n in range(5)]
            for record_id in ids:
                watch.revise(record_id, end_s=5.0)
            with pytest.raises(StoreFullError):
                writer.watch_file("a.png", key="a").add("picture")
        wait_for(lambda: mark_synced(tmp_path) or not writer.paused)
    assert [(record.id, record.end_s) for record in stored(tmp_path)[-2:]] == [(ids[0], 5.0), (ids[1], 5.0)]
    with Store(tmp_path) as store:
        assert store.picture(ids[0]) is None
    assert status(tmp_path).lost == 3
    assert sum("being lost" in notice for notice in notices) == 1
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
        set_aside(tmp_path, name, 800_000, age_days)
    notices = []
    with open_writer(tmp_path, SMALL, on_notice=notices.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        add_captions(watch, 5)
        writer.flush()
        assert not notices
        add_captions(watch, 500, 5, picture_bytes=6000)
    assert [copy.name for copy in (tmp_path / "damaged").iterdir()] == left
    assert ["was deleted" in notice for notice in notices] == [True] * (2 - len(left))


def damaged_copy_survives_the_cap(writer):
    add_captions(writer.watch_live("hdmi", 0.0), 120, picture_bytes=25_000)
    writer.flush()
    return (writer.folder / "damaged" / "1").exists()


@pytest.mark.parametrize("how", ["by hand", "by a time service", "between runs"])
def test_a_damaged_database_has_its_week_from_when_a_stale_clock_is_set(tmp_path, how):
    (tmp_path / "store.db").write_bytes(b"noise" * 10_000)
    clock = HandClock(NOON_S - 30 * DAY_S, trusted=False)
    with ExitStack() as run:
        writer = run.enter_context(open_writer(tmp_path, SMALL, clock=clock))
        os.utime(tmp_path / "damaged" / "1", (clock.utc_s(),) * 2)  # as the kernel would have dated it
        if how == "between runs":
            writer.close()
        with writer._disk_lock:
            clock.offset_s, clock.is_set = NOON_S, how != "by hand"
        if how == "between runs":
            writer = run.enter_context(open_writer(tmp_path, SMALL, clock=clock))
        assert damaged_copy_survives_the_cap(writer)
    for days, survives in ((6, True), (8, False)):
        clock.now_s = days * DAY_S
        with open_writer(tmp_path, SMALL, clock=clock) as writer:
            assert damaged_copy_survives_the_cap(writer) == survives


def test_setting_the_clock_after_a_later_boot_adds_no_week(tmp_path):
    (tmp_path / "store.db").write_bytes(b"noise" * 10_000)
    Writer(tmp_path, SMALL, clock=HandClock()).close()
    clock = HandClock(NOON_S + DAY_S, trusted=False, boot_id="boot-2")
    with open_writer(tmp_path, SMALL, clock=clock) as writer:
        clock.offset_s, clock.is_set = NOON_S + 8 * DAY_S, True
        assert not damaged_copy_survives_the_cap(writer)


def fill_disk(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "hog").write_bytes(bytes(64 << 20))


def leave_free(disk, size_bytes):
    (disk / "hog").write_bytes(bytes(shutil.disk_usage(disk).free - size_bytes))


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


def back_up_from_it(disk):
    ids = fill(disk / "store", 5)
    fill_disk(disk)
    with TemporaryDirectory() as elsewhere:
        back_up(disk / "store", copy := Path(elsewhere))
        assert [record.id for record in stored(copy)] == ids
        assert is_intact(copy)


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
                assert status(folder).running and "disk is full" in status(folder).paused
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


def salvage_at_the_start_only_when_there_is_more_room(disk):
    folder, salvages_at_each_poll = disk / "store", []
    ids = fill(folder, 3000)
    (folder / "check-wanted").touch()
    leave_free(disk, 200_000)

    def keep_waiting():
        salvages_at_each_poll.append(salvage.call_count)
        if len(salvages_at_each_poll) == 10:
            (disk / "hog").unlink()
        return True

    with (
        patch.object(claim, "RETRY_S", 0.1),
        patch.object(keeper, "salvage", wraps=keeper.salvage) as salvage,
    ):
        Writer(folder, keep_waiting=keep_waiting).close()
    assert salvages_at_each_poll == [1] * 10
    assert [record.id for record in stored(folder)] == ids
    assert status(folder).salvaged


def lower_the_cap_without_room_to_shrink_the_file(disk):
    folder, notices = disk / "store", []
    ids = fill(folder, 560, StorageConfig(max_mb=32), picture_bytes=25_000)
    size_bytes = (folder / "store.db").stat().st_size
    leave_free(disk, 6_000_000)
    with open_writer(folder, StorageConfig(max_mb=16), on_notice=notices.append) as writer:
        ids += add_captions(writer.watch_live("hdmi", 0.0), 5, 560)
    assert not notices
    assert [record.id for record in stored(folder)] == ids
    assert (folder / "store.db").stat().st_size == size_bytes
    assert is_intact(folder)


def drop_an_expired_damaged_database_before_any_picture(disk):
    folder, ids, notices = disk / "store", [], []
    cap.DISK_RESERVE_BYTES = 7_000_000  # this runs in a process of its own
    set_aside(folder, "1", 8_000_000, age_days=8)
    with open_writer(folder, StorageConfig(max_mb=40), on_notice=notices.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        for first in range(0, 340, 20):
            ids += add_captions(watch, 20, first, picture_bytes=25_000)
            writer.flush()
    with Store(folder) as store:
        assert all(map(store.picture, ids))
    assert not any((folder / "damaged").iterdir())
    assert ["nearly full, so the damaged database" in notice for notice in notices] == [True]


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
        back_up_from_it,
        start_once_there_is_room,
        salvage_once_there_is_room,
        salvage_at_the_start_only_when_there_is_more_room,
        lower_the_cap_without_room_to_shrink_the_file,
        drop_an_expired_damaged_database_before_any_picture,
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
