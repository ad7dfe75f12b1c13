import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from edgekit.records import Filter
from edgekit.store import Store, StoreDamagedError, Writer, salvage
from edgekit.store.database import PAGE_BYTES
from edgekit.store.pages import rows_in
from tests.store.helpers import ALL, add_captions, fill, is_intact, jpeg, open_writer, stored, wait_for

COUNT = 400


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    fill(folder, COUNT, picture_bytes=1500)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


def overwrite(folder, offset, content):
    with (folder / "store.db").open("r+b") as file:
        file.seek(offset)
        file.write(content)


def root_offset(folder, table):
    with Store(folder) as store:
        return (store.value("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]) - 1) * PAGE_BYTES


def carry_on(folder):
    """Runs on a damaged store. Returns the old records that are left, and the notices."""
    notices = []
    with open_writer(folder, on_notice=notices.append) as writer:
        [new_id] = add_captions(writer.watch_live("hdmi", 0.0), 1)
    *left, new = stored(folder)
    assert new.id == new_id
    assert is_intact(folder)
    return left, notices


@pytest.mark.parametrize("place", ["header", "records", "pictures", "models", "facts", "words_data"])
def test_a_lost_header_or_root_page_loses_no_record(original, folder, place):
    overwrite(folder, 0 if place == "header" else root_offset(folder, place), b"\xff" * PAGE_BYTES)
    damaged = (folder / "store.db").read_bytes()
    left, [notice] = carry_on(folder)
    assert left == stored(original)
    assert f"salvaged {COUNT} records and {COUNT} pictures" in notice
    assert (folder / "damaged" / "1" / "store.db").read_bytes() == damaged
    assert stored(folder, Filter(text="line 77")) == [left[77]]
    with Store(folder) as store:
        assert store.picture(left[77].id) == jpeg(77, 1500)
        assert store.fact("salvaged") in notice


def test_a_file_cut_short_keeps_what_is_left(original, folder):
    path = folder / "store.db"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 100])
    left, _ = carry_on(folder)
    assert set(left) <= set(stored(original))
    assert len(left) > COUNT * 0.4


@pytest.mark.parametrize("seed", range(6))
def test_noise_costs_only_the_records_that_it_hits(original, folder, seed):
    dice = random.Random(seed)
    for _ in range(5):
        offset = dice.randrange(100, (folder / "store.db").stat().st_size - 4096)
        overwrite(folder, offset, dice.randbytes(4096))
    left, _ = carry_on(folder)
    assert len(set(left) & set(stored(original))) > COUNT * 0.8


def test_a_file_of_noise_is_set_aside_and_only_the_latest_few_are_kept(folder):
    for _ in range(5):
        (folder / "store.db").write_bytes(random.Random(1).randbytes(50_000))
        assert carry_on(folder)[0] == []
    assert sorted(path.name for path in (folder / "damaged").iterdir()) == ["3", "4", "5"]


def test_records_that_were_only_in_the_log_are_salvaged(folder, tmp_path):
    with open_writer(folder) as writer:
        add_captions(writer.watch_live("hdmi", 0.0), 20)
        writer.flush()
        expected = stored(folder, ALL)
        crashed = shutil.copytree(folder, tmp_path / "crashed")
    salvage.salvage(crashed)
    assert stored(crashed, ALL) == expected


def test_a_running_writer_repairs_what_a_reader_finds(folder):
    notices = []
    with open_writer(folder, on_notice=notices.append) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        open_id = watch.add("caption", 1.0)
        writer.flush()
        with closing(sqlite3.connect(folder / "store.db")) as connection, connection:
            connection.execute("UPDATE records SET kind = 99 WHERE number = 9")
        with pytest.raises(StoreDamagedError):
            stored(folder, ALL), Store(folder).by_numbers([9])
        wait_for(lambda: notices)
        watch.revise(open_id, end_s=7.0)
    assert len(stored(folder)) == COUNT
    assert (stored(folder)[-1].id, stored(folder)[-1].end_s) == (open_id, 7.0)


def test_a_power_cut_between_the_renames_loses_nothing(original, folder):
    (folder / "store.db").rename(folder / "salvage.ready")
    Writer(folder).close()
    assert stored(folder) == stored(original)


def test_pages_give_the_rows_that_sqlite_gives(tmp_path):
    dice = random.Random(0)
    rows = {
        dice.getrandbits(63): [
            dice.getrandbits(n % 64) * (-1) ** n,
            "é" * (n % 7),
            dice.randbytes(n * 7),
            None,
        ]
        for n in range(600)
    }
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        connection.executescript(f"PRAGMA page_size = {PAGE_BYTES}; CREATE TABLE t (a, b, c, d)")
        values = [(rowid, *row) for rowid, row in rows.items()]
        connection.executemany("INSERT INTO t (rowid, a, b, c, d) VALUES (?, ?, ?, ?, ?)", values)
    assert dict(rows_in(tmp_path / "db")) == rows
