import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.config import Config, ConfigError, load_config, parse_config, with_settings
from edgekit.pictures import write_picture
from tests.video.clips import scenery

CLEAN = """source = "rtsp://camera.invalid/映像"
threads = 2

[capture]
size = [1280, 720]
fps = 30

[captions]
ignore = [[0.8, 0, 0.2, 0.2]]

[storage]
max_mb = 500
"""
SAVED = {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "notepad unicode": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "classic mac": CLEAN.replace("\n", "\r").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "tabs and comments": CLEAN.replace(" = ", "\t=\t").replace("\n", "  # 注\n\t").encode(),
    "single quotes": CLEAN.replace('"', "'").encode(),
    "spread arrays": CLEAN.replace("720]", "\n720,\n]").replace("30", "30.0").encode(),
    "dotted and inline": (
        'source = "rtsp://camera.invalid/映像"\nthreads = 2\ncapture = {size = [1280, 720], fps = 30}\n'
        "captions.ignore = [[0.8, 0, 0.2, 0.2]]\nstorage.max_mb = 500"
    ).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved_it_means_the_same(way):
    config = parse_config(SAVED[way])
    assert config == parse_config(CLEAN.encode())
    assert (config.capture.size, config.storage.max_mb) == ((1280, 720), 500)


@pytest.mark.parametrize(
    ("text", "named", "fix"),
    [
        ("[capture]\nfsp = 3", "capture.fsp", "did you mean fps"),
        ("[Captions]", "Captions", "did you mean captions"),
        ("[capture]\nsource = 'csi'", "capture.source", "above the first section"),
        ("max_mb = 9", "max_mb", "under [storage]"),
        ("[sync]\nzzz = 1", "sync.zzz", "server, token"),
        ("[capture]\nfps = '30'", "capture.fps", "without quotes"),
        ("[capture]\nfps = nan", "capture.fps", "from 0.1 to 240"),
        ("[capture]\nsize = '1280x720'", "capture.size", "[1280, 720]"),
        ("[capture]\nformat = 'MJPG'", "capture.format", '"mjpeg"'),
        ("[capture]\ncorners = [[0,0],[0,1],[1,1],[1,0]]", "corners", "clockwise"),
        ("[captions]\nwatch = [[0, 500, 1280, 200]]", "captions.watch", "fractions"),
        ("[reading]\nenabled = 'no'", "reading.enabled", "true or false"),
        ("[reading]\nenabled = False", "enabled", "true or false"),
        ("[alerts]\nwords = [2027]", "alerts.words", '"2027"'),
        ("storage = 5", "storage", "[storage] on a line"),
        ("source = “csi”", "source", "straight quotes"),
        ("source = rtsp://me:hunter2@camera.invalid", "source", '"quotes"'),
        ("source: 'csi'", "source", "key = value"),
        ('data = "C:\\users"', "data", "single quotes"),
        ("threads\u00a0= 2", "line 1", "non-breaking"),
        ("threads = 1\nthreads = 2\n", "threads", "line 2"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(text, named, fix):
    with pytest.raises(ConfigError) as caught:
        parse_config(text.encode(), "box.toml")
    message = str(caught.value)
    assert message.startswith("box.toml: ") and named in message and fix in message
    assert "hunter2" not in message and "\n" not in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [("# é".encode("cp1252"), "UTF-8"), (b"#" * 300_000, "at most"), (b"a = " + b"[" * 9000, "not valid")],
    ids=["cp1252", "huge", "deep"],
)
def test_unusable_files_are_refused(content, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(content)


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text("[]=\"'.,\n\\ 1a{}#-", max_size=4))
def test_any_slip_gives_a_configuration_or_a_message(at, removed, typed):
    with suppress(ConfigError):
        assert isinstance(parse_config((CLEAN[:at] + typed + CLEAN[at + removed :]).encode()), Config)


def test_paths_count_from_the_file_and_names_stay_names(tmp_path):
    (tmp_path / "mine").mkdir()
    file = tmp_path / "box.toml"
    file.write_text('source = "in"\ndata = "/srv/x"\nstyle.model = "paper"\nlines.model = "mine"')
    config = load_config(file)
    assert (config.source, config.data) == (str(tmp_path / "in"), "/srv/x")
    assert (config.style.model, config.lines.model) == ("paper", str(tmp_path / "mine"))
    for source in ("csi", "demo", "0", "rtsp://camera.invalid/a"):
        file.write_text(f'source = "{source}"')
        assert load_config(file).source == source


def test_where_the_file_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert load_config() == Config()
    (tmp_path / "edgekit").mkdir()
    (tmp_path / "edgekit" / "config.toml").write_text("threads = 3")
    assert load_config().threads == 3
    monkeypatch.setenv("EDGEKIT_CONFIG", str(tmp_path / "absent.toml"))
    with pytest.raises(ConfigError, match=r"absent\.toml: No such file"):
        load_config()


def test_every_command_finds_the_store_that_the_file_names(edgekit, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    write_picture(picture := tmp_path / "edgekit/in.png", scenery()(0))
    (file := tmp_path / "edgekit/config.toml").write_text('data = "索引"\nreading.enabled = false', "utf-16")
    stored = json.loads(edgekit("run", picture, "--json").stdout)
    file.write_text('data = "索引"\nthreads = "a mistake that only run minds"', "utf-8")
    assert json.loads(edgekit("list", "--json").stdout) == stored
    assert json.loads(edgekit("search", "--like", stored["id"], "--json").stdout)["distance"] == 0
    assert str(tmp_path / "edgekit/索引") in edgekit("status").stdout
    edgekit("backup", tmp_path / "copy")
    assert str(tmp_path / "copy") in edgekit("status", "--data", tmp_path / "copy").stdout
    (tmp_path / "other.toml").write_text('data = "other"\nreading.enabled = false')
    edgekit("run", picture, "--config", tmp_path / "other.toml")
    assert (tmp_path / "other/store.db").exists()
    file.write_text("data = 5")
    assert "config.toml: data: write" in edgekit("list", status=1).stderr


def test_options_override_only_what_they_name():
    config = with_settings(
        parse_config(CLEAN.encode()), {"threads": None, "capture": {"fps": 5, "size": None}}
    )
    assert (config.threads, config.capture.fps, config.capture.size) == (2, 5, (1280, 720))


def test_the_manual_shows_valid_files_and_every_key():
    from msgspec.inspect import type_info

    from edgekit.config import _keys

    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    for example in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        parse_config(example.encode())
    for key in _keys(type_info(Config)):
        assert f"`{key}`" in page or f"`[{key.partition('.')[0]}]`" in page, key
