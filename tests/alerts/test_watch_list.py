import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.alerts.config import AlertsConfig
from edgekit.alerts.watch_list import Alert, WatchList
from edgekit.config import ConfigError, parse_config
from edgekit.records import Record
from edgekit.store.words import fts5_query, terms_of

WORDS = st.lists(
    st.sampled_from(["rain", "Rains", "café", "CAFE", "地", "地震", "震", "a"]), min_size=1, max_size=4
)


def caption(number=1, **fields):
    return Record(id=f"{1:016x}-{number}", kind="caption", source="tv", **fields)


@given(WORDS, WORDS, st.sampled_from(["{}", '"{}"', "{}*"]))
def test_an_alert_is_raised_just_when_search_would_find_the_text(shown, wanted, form):
    text, query = " ".join(shown), form.format(" ".join(wanted[:2]))
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE t USING fts5(terms, tokenize=ascii)")
    index.execute("INSERT INTO t VALUES (?)", [" ".join(terms_of(text))])
    found = index.execute("SELECT 1 FROM t WHERE t MATCH ?", [fts5_query(query)]).fetchall()
    index.close()
    assert len(list(WatchList(AlertsConfig(words=(query,)), bytes).alerts(caption(text=text)))) == len(found)


def test_each_record_raises_an_alert_once():
    codes = {"a.png": bytes(48), "b.png": bytes([10] * 48)}
    watch_list = WatchList(AlertsConfig(("rain",), tuple(codes), within=5), codes.get)
    near, far = bytes([13, 14] + [10] * 46), bytes([5] * 48)
    assert list(watch_list.alerts(caption(code=near))) == [Alert("picture", "b.png", 5)]
    assert list(watch_list.alerts(caption(code=near, text="Rain!"))) == [Alert("words", "rain")]
    assert list(watch_list.alerts(caption(code=near, text="Rain!", end_s=3))) == []
    assert list(watch_list.alerts(caption(2, code=far, text="Rain!"))) == [Alert("words", "rain")]


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ('[mqtt]\nbroker = "mqtt://me:hunter2@10.0.0.2"', "username and password"),
        ('[mqtt]\nbroker = "10.0.0.2"\nusername = "me"\npassword = "hunter2"', "allow_plain"),
        ('[mqtt]\nbroker = "http://10.0.0.2:8123"', "mqtt://"),
        ('[mqtt]\nbroker = "mqtt://a..b"', "mqtt://"),
        ('[mqtt]\nbroker = "mqtt://10.0.0.2?password=hunter2"', "mqtt://"),
        ('[mqtt]\nprefix = "home/#"', "wildcards"),
        ('[mqtt]\nname = "living room"', "A-Z"),
        ('[alerts]\npictures = ["a.png"]', "within"),
        ('[alerts]\nwords = ["!!"]', "no letters"),
    ],
)
def test_a_mistake_names_its_fix_and_no_password(text, fix):
    with pytest.raises(ConfigError, match=fix) as caught:
        parse_config(text.encode())
    assert "hunter2" not in str(caught.value)
