import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from edgekit.records import Filter, FoundObject
from edgekit.store import Store, StoreError, Writer
from tests.store.helpers import (
    ALL,
    NOON_S,
    HandClock,
    add_captions,
    code,
    fill,
    is_intact,
    jpeg,
    open_writer,
    stored,
    wait_for,
)


def test_every_field_reads_back_as_it_was_reported(tmp_path):
    reported = []
    with open_writer(tmp_path, on_stored=reported.append, clock=HandClock()) as writer:
        record_id = writer.watch_live("ch 1 ニュース", 0.0).add(
            "shot",
            np.float32(1.25),
            end_s=2.00049,
            box=np.array([1, 2, 3, 4]),
            code=code(1),
            text="a\0b \udcff",
            score=np.float32(0.5),
            role="logo",
            hbop=bytes(range(200)),
            objects=[FoundObject("eye", (5, 6, 7, 8), 0.91234)],
            picture=jpeg(1),
        )
    [record] = stored(tmp_path)
    assert reported == [record]
    assert (record.id, record.start_s, record.end_s, record.box) == (record_id, 1.25, 2.0, (1, 2, 3, 4))
    assert (record.text, record.objects) == ("a\\0b \\udcff", (FoundObject("eye", (5, 6, 7, 8), 0.912),))
    assert (record.utc_s, record.utc_trusted, record.boot_id) == (NOON_S + 1.25, True, "boot-1")
    with Store(tmp_path) as store:
        assert store.picture(record_id) == jpeg(1)
        assert record.model == store.style_model().identity


def test_a_caption_is_durable_while_open_and_closing_it_is_a_revision(tmp_path):
    reported = []
    with open_writer(tmp_path, on_stored=reported.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        record_id = watch.add("caption", 1.0, box=(0, 0, 9, 9), code=code(1))
        wait_for(lambda: reported)
        assert [(r.id, r.end_s, r.revision) for r in stored(tmp_path)] == [(record_id, None, 1)]
        watch.revise(record_id, end_s=3.0, text="Gate 12")
        writer.flush()
        watch.revise(record_id, end_s=3.0)
    assert [(r.end_s, r.text, r.revision) for r in stored(tmp_path)] == [(3.0, "Gate 12", 2)]


@pytest.mark.parametrize("prompt", [False, True])
def test_text_waits_for_company_unless_alerts_need_it(tmp_path, prompt):
    clock = HandClock()
    with open_writer(tmp_path, clock=clock, prompt_text=prompt) as writer:
        record_id = writer.watch_live("hdmi", 0.0).add("caption", 0.0)
        writer.flush()
        writer.revise(record_id, text="Flood")
        clock.now_s += 0.7
        writer.step()
        assert [record.text for record in stored(tmp_path)] == ["Flood" if prompt else None]


def test_a_better_picture_alone_is_a_revision(tmp_path):
    [record_id] = fill(tmp_path, 1, picture_bytes=100)
    with Writer(tmp_path) as writer:
        writer.revise(record_id, picture=jpeg(9))
    with Store(tmp_path) as store:
        assert (store.picture(record_id), store.get(record_id).revision) == (jpeg(9), 2)


def test_ids_do_not_repeat_in_a_clone(tmp_path):
    fill(tmp_path / "a", 3)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert not set(fill(tmp_path / "a", 3)) & set(fill(tmp_path / "b", 3))


def run_file(folder, path, count, *, complete, recipe=""):
    with open_writer(folder) as writer:
        if watch := writer.watch_file(path, recipe=recipe):
            add_captions(watch, count)
            watch.finish(complete=complete)
        return watch is not None


def test_a_file_that_is_run_again_is_revised_and_not_repeated(tmp_path):
    video, folder = tmp_path / "a.mp4", tmp_path / "store"
    video.write_bytes(b"one")
    assert run_file(folder, video, 3, complete=False)
    first = stored(folder)
    assert run_file(folder, video, 5, complete=True)
    assert not run_file(folder, video, 5, complete=True)
    assert run_file(folder, video, 5, complete=True, recipe="another model")
    assert len(stored(folder)) == 5
    assert stored(folder)[:3] == first
    video.write_bytes(b"two")
    assert run_file(folder, video, 5, complete=True)
    assert len(stored(folder)) == 10


def test_a_second_run_that_is_interrupted_cuts_nothing_short(tmp_path):
    def run(recipe, until_s):
        with open_writer(tmp_path) as writer:
            watch = writer.watch_file("film", key="film", recipe=recipe)
            watch.advance(0.0)
            watch.revise(watch.add("caption", 1.0), end_s=min(9.0, until_s))
            watch.advance(until_s)
            watch.finish(complete=until_s == 100)
        return [(record.kind, record.end_s) for record in stored(tmp_path, ALL)]

    whole = [("watched", 100), ("caption", 9)]
    assert run("plain", 100) == run("drawn", 2) == whole
    assert run("plain", 100) == whole  # the file no longer counts as done


def test_an_outage_closes_captions_and_parts_the_watched_spans(tmp_path):
    clock = HandClock()
    with open_writer(tmp_path, clock=clock) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        watch.add("caption", 1.0)
        watch.advance(5.0)
        watch.outage("no signal")
        watch.advance(9.0)
        clock.now_s = 12.0
        watch.advance(12.0)
        watch.finish(complete=False)
    assert [(r.kind, r.start_s, r.end_s, r.text) for r in stored(tmp_path, ALL)] == [
        ("watched", 1, 5, None),
        ("caption", 1, 5, None),
        ("outage", 5, 9, "no signal"),
        ("watched", 9, 12, None),
    ]


def test_times_are_corrected_once_the_clock_is_set(tmp_path):
    with open_writer(tmp_path, clock=HandClock(500.0, trusted=False, boot_id="earlier")) as writer:
        writer.watch_live("hdmi", 0.0).add("caption", 1.0, end_s=2.0)
    clock = HandClock(1000.0, trusted=False)
    with open_writer(tmp_path, clock=clock) as writer:
        add_captions(writer.watch_live("hdmi", 0.0), 1200)
        writer.flush()
        assert not any(record.utc_trusted for record in stored(tmp_path))
        clock.offset_s, clock.is_set = NOON_S, True
    earlier, *corrected = stored(tmp_path)
    assert (earlier.utc_s, earlier.utc_trusted) == (501.0, False)
    assert [(r.utc_s, r.utc_trusted) for r in corrected] == [(NOON_S + n, True) for n in range(1200)]


WRITE_UNTIL_KILLED = """
import itertools, sys
from edgekit.store import Writer
writer = Writer(sys.argv[1], on_stored=lambda record: print(record.id, flush=True))
watch = writer.watch_live("hdmi", 0.0)
for second in itertools.count():
    watch.add("caption", second, text="still open", picture=bytes(3000))
    watch.advance(second + 0.5)
    writer.flush()
"""


def test_a_killed_writer_loses_nothing_that_it_reported(tmp_path):
    reported = set()
    for lines in (1, 7, 40):
        command = [sys.executable, "-c", WRITE_UNTIL_KILLED, tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            reported |= {process.stdout.readline().strip() for _ in range(lines)}
            process.send_signal(signal.SIGKILL)
            reported |= set(process.stdout.read().split())
        assert reported <= {record.id for record in stored(tmp_path)}
    Writer(tmp_path).close()
    assert is_intact(tmp_path)
    session = stored(tmp_path)[-1].id[:16]
    last_run = [record for record in stored(tmp_path) if record.id.startswith(session)]
    assert {record.end_s for record in last_run} == {stored(tmp_path, Filter(kinds=("watched",)))[-1].end_s}


def test_a_second_writer_is_refused_while_readers_work(tmp_path):
    fill(tmp_path, 2)
    with Writer(tmp_path):
        with pytest.raises(StoreError, match=r"another edgekit \(process \d+\) is writing"):
            Writer(tmp_path)
        assert len(stored(tmp_path)) == 2
    Writer(tmp_path).close()


@pytest.mark.parametrize(
    ("pragma", "message"), [("user_version = 99", "newer edgekit"), ("application_id = 7", "another program")]
)
def test_a_newer_or_foreign_database_is_refused_untouched(tmp_path, pragma, message):
    fill(tmp_path, 2)
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        connection.execute(f"PRAGMA {pragma}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    for opener in (Writer, Store):
        with pytest.raises(StoreError, match=message):
            opener(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_a_store_keeps_the_style_model_that_it_began_with(tmp_path):
    fill(tmp_path / "store", 1)
    [record] = stored(tmp_path / "store")
    other = shutil.copytree(tmp_path / "store" / "models" / record.model, tmp_path / "other")
    card = other / "card.json"
    card.write_text(card.read_text().replace('"paper"', '"other"'))
    with Writer(tmp_path / "store") as writer:
        assert writer.style_model().identity == record.model
        with pytest.raises(StoreError, match="reencode"):
            writer.style_model(other)
        identity = writer.style_model(other, replace=True).identity
        writer.revise(record.id, code=code(5))
    [revised] = stored(tmp_path / "store")
    assert (revised.model, revised.code) == (identity, code(5))
