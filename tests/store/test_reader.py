import random
import sqlite3
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.errors import InputError
from edgekit.records import Filter, format_utc, make_id, number_of, parse_utc, split_id
from edgekit.store import Store
from edgekit.store.words import fts5_query, terms_of
from tests.store.helpers import NOON_S, HandClock, code, fill, open_writer, stored

TEXTS = ["Café CRÈME", "東京都の天気", "ＡＢＣ１２３", "Gate 12 is open", "open the gate", 'say "NEAR" OR -x']


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with open_writer(folder, clock=HandClock()) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        for n, text in enumerate(TEXTS):
            watch.add("caption", 10.0 * n, end_s=10.0 * n + 5, text=text, code=code(n))
        for name in ("./art/a_1.png", "art/sub/b.png", "artful/a%1.png"):
            writer.watch_file(name, key=name).add("picture", code=code(name))
    return folder


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("cafe creme", [0]),
        ("京都", [1]),
        ("天", [1]),
        ("都東", []),
        ("abc123", [2]),
        ("GATE open", [3, 4]),
        ('"open the"', [4]),
        ("“is open”", [3]),
        ("gat", []),
        ("gat*", [3, 4]),
        ("near OR -x", [5]),
    ],
)
def test_text_search(folder, words, found):
    assert [record.text for record in stored(folder, Filter(text=words))] == [TEXTS[n] for n in found]


@given(st.text(max_size=40))
def test_any_text_finds_itself_and_no_query_is_a_syntax_error(text):
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE VIRTUAL TABLE words USING fts5 (terms, tokenize = ascii)")
    connection.execute("INSERT INTO words VALUES (?)", [" ".join(terms_of(text))])
    with suppress(InputError):
        assert connection.execute("SELECT 1 FROM words WHERE words MATCH ?", [fts5_query(text)]).fetchall()
    connection.close()


@pytest.mark.parametrize(
    ("source", "count"), [("art", 2), ("./art/", 2), ("b.png", 1), ("a_1.png", 1), ("a", 0), ("hdmi", 6)]
)
def test_a_source_is_a_name_a_file_or_a_folder(folder, source, count):
    assert len(stored(folder, Filter(source=source))) == count


def test_times_keep_the_records_that_overlap_them(folder):
    by_utc = Filter(kinds=("caption",), since_utc_s=NOON_S + 12, until_utc_s=NOON_S + 30)
    for wanted in (by_utc, Filter(source="hdmi", from_s=12, to_s=30)):
        assert [record.text for record in stored(folder, wanted)] == TEXTS[1:3]


def test_packed_codes_follow_the_rows(tmp_path):
    ids = fill(tmp_path, 2500)
    with open_writer(tmp_path) as writer:
        writer.revise(ids[5], code=code("new"))
    with Store(tmp_path) as store:
        assert store.value("SELECT count(*) FROM code_blocks") == 2
        for wanted in (Filter(), Filter(from_s=1000, to_s=2100), Filter(kinds=("shot",))):
            records = list(store.records(wanted))
            numbers, codes, _ = store.codes(wanted)
            assert numbers.tolist() == [number_of(record.id) for record in records]
            assert codes.tobytes() == b"".join(record.code for record in records)
        assert store.get(ids[5]).code == code("new")
        assert [record.id for record in store.records(newest_first=True, limit=2100)] == ids[:-2101:-1]
        assert store.codes(model="another").other_models == 2500


def test_summaries_hide_no_record_from_a_filter_by_time(tmp_path):
    dice, clock = random.Random(0), HandClock(NOON_S + 10_000, trusted=False)
    with open_writer(tmp_path, clock=clock) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        ids = [watch.add("caption", n, end_s=None if n in (5, 1100) else n + 1) for n in range(3500)]
        writer.flush()
        watch.revise(ids[5], end_s=1500)
        clock.offset_s, clock.is_set = NOON_S, True
    everything = stored(tmp_path)
    with Store(tmp_path) as store:
        for since_s in [-5, 1023, 1024, 1500, 3600, *(dice.uniform(0, 3500) for _ in range(5))]:
            wanted = Filter(since_utc_s=NOON_S + since_s, until_utc_s=NOON_S + since_s + 30)
            expected = [r for r in everything if r.start_s < since_s + 30 and (r.end_s or 1e9) >= since_s]
            assert (
                list(store.records(wanted))
                == list(store.records(wanted, newest_first=True))[::-1]
                == expected
            )


def test_whole_blocks_give_the_same_codes_as_their_rows(tmp_path):
    dice, clock = random.Random(1), HandClock()
    with open_writer(tmp_path, clock=clock) as writer:
        watches = {name: writer.watch_live(name, 0.0) for name in ("a", "b", "c")}
        for n, name in enumerate("a" * 2100 + "ab" * 300 + "b" * 2600 + "a" * 1500 + "c"):
            record_id = watches[name].add(dice.choice(["caption", "shot"]), n, end_s=n + 1, code=code(n))
            if n % 700 == 0:
                writer.flush()
                writer.revise(record_id, text="revised")
    everything = stored(tmp_path)
    with Store(tmp_path) as store:
        assert store.value("SELECT group_concat(sole_source, '') FROM summaries") == "1102200"
        for source in ("a", "b", "c", "d", None) * 4:
            since_s, until_s = (dice.choice([None, dice.uniform(0, 7000)]) for _ in range(2))
            kinds = dice.choice([("shot",), ("caption", "shot")])
            times = {"since_utc_s": since_s and NOON_S + since_s, "until_utc_s": until_s and NOON_S + until_s}
            wanted = Filter(kinds=kinds, source=source, **times)
            expected = [
                record
                for record in everything
                if source in (None, record.source)
                and record.kind in kinds
                and record.end_s >= (since_s or 0)
                and record.start_s < (until_s or 1e9)
            ]
            assert list(store.records(wanted)) == expected
            assert store.codes(wanted).codes.tobytes() == b"".join(record.code for record in expected)


def test_hbops_come_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("edgekit.store.reader._PAGE_RECORDS", 1)
    with open_writer(tmp_path) as writer:
        watch = writer.watch_file("a", key="a")
        for hbop in (b"ab", None, b"cd", b"longer", b"ef"):
            watch.add("picture", hbop=hbop)
    with Store(tmp_path) as store:
        batches = [(numbers.tolist(), rows.tobytes()) for numbers, rows in store.hbops(2)]
    assert batches == [([1, 3], b"abcd"), ([5], b"ef")]


@given(st.integers(0, 2**63 - 1), st.integers(1, 10**14), st.integers(0, 4 * 10**12))
def test_ids_and_times_survive_printing(session, number, utc_ms):
    assert split_id(make_id(session, number)) == (session, number)
    assert parse_utc(format_utc(utc_ms / 1000)) == utc_ms / 1000
