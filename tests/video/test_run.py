"""`edgekit run` on files."""

import json
import shutil
import signal
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from edgekit.cards import find_model
from edgekit.config import Config, ReadingConfig
from edgekit.pipeline.listener import Listener
from edgekit.pipeline.models import Models
from edgekit.pipeline.run import Run
from edgekit.reading.dictionary import load_dictionary
from edgekit.reading.reader import shipped_recogniser
from edgekit.sources.demo import CUES
from edgekit.store import Store
from tests.video.clips import Text, frames, make_clip, scenery
from tests.video.kills import kill_rounds


def run(source, data, *listeners, stop=None):
    Run(Config(source=str(source), data=str(data)), listeners, stop).run()


def timed(records):
    return [(record.start_s, record.end_s, record.text) for record in records]


def test_the_demo_finds_its_own_captions_each_time(edgekit, listed, tmp_path):
    wanted = [(start_s, end_s, line) for start_s, end_s, text in CUES for line in text.split("\n")]
    for _ in range(2):
        result = edgekit("run", "demo", "--data", tmp_path)
        assert sorted(timed(listed(tmp_path, "caption"))) == sorted(wanted)
        assert all(text in result.stdout for _, _, text in wanted)
    assert timed(listed(tmp_path, "shot")) == [(0, 3, None), (3, 6, None), (6, 9, None)]
    assert str(tmp_path / "demo.png") in result.stderr
    assert (cv2.imread(str(tmp_path / "demo.png")) == (0, 220, 0)).all(axis=2).sum() > 2000


def test_a_video_gives_records_with_codes_and_pictures_once(edgekit, two_cues, listed, tmp_path):
    video = shutil.copy(two_cues, tmp_path / "字幕 take 1.mp4")
    data = tmp_path / "store"
    result = edgekit("run", video, "--data", data, "--json", "--draw", tmp_path / "marked")
    captions, shots = listed(data, "caption"), listed(data, "shot")
    assert timed(captions) == [(0.4, 1.4, "Gate 12 is open"), (1.8, 3.0, "The last ferry has left")]
    assert timed(shots) == timed(listed(data, "watched")) == [(0, 3, None)]
    printed = {record["id"]: record for record in map(json.loads, result.stdout.splitlines())}
    assert printed == {record.id: record.to_json() for record in captions + shots}
    assert len(shots[0].hbop) == 200 and shots[0].objects is None
    assert all(len(record.code) == 48 for record in captions + shots)
    with Store(data) as store:
        assert all(300 < len(store.picture(record.id)) < 12_000 for record in captions + shots)
    assert len(list((tmp_path / "marked").iterdir())) == 2
    again = edgekit("run", video, "--data", data)
    assert "already in the store" in again.stderr and listed(data, "caption") == captions


def test_a_corrected_dictionary_has_a_file_read_again(two_cues, listed, tmp_path):
    characters = "\n".join(load_dictionary(shipped_recogniser(), None, 18710)[1:-1])
    dictionary, data = tmp_path / "dictionary.txt", tmp_path / "store"
    config = Config(source=str(two_cues), data=str(data), reading=ReadingConfig(dictionary=str(dictionary)))
    for content, text in ((characters.replace("G", "K"), "Kate 12 is open"), (characters, "Gate 12 is open")):
        dictionary.write_text(content, "utf-8")
        Run(config, ()).run()
        assert [record.text for record in listed(data, "caption")] == [text, "The last ferry has left"]


def test_a_run_that_was_stopped_is_completed_without_repeats(two_cues, listed, tmp_path):
    stop = threading.Event()

    class Stopper(Listener):
        def progress(self, done):
            if done >= 0.39:
                stop.set()

    run(two_cues, tmp_path, Stopper(), stop=stop)
    [partial] = listed(tmp_path, "caption")
    assert (partial.end_s, partial.text) == (1.24, "Gate 12 is open")
    run(two_cues, tmp_path)
    first, _ = listed(tmp_path, "caption")
    assert (first.id, first.end_s) == (partial.id, 1.4) and len(listed(tmp_path, "shot")) == 1


def test_sigterm_closes_the_open_caption(running, listed, tmp_path):
    path = make_clip(tmp_path / "part.h264", [Text("Still showing", 0, 25)], 25, scenery(pan_px=0))
    (long := tmp_path / "long.h264").write_bytes(path.read_bytes() * 1500)
    process = running(long, "--data", tmp_path / "store")
    process.until(kind="caption", end_s=None)
    assert process.stop(signal.SIGTERM) == 143
    [caption], [watched] = listed(tmp_path / "store", "caption"), listed(tmp_path / "store", "watched")
    assert 0 < caption.end_s == watched.end_s < 1500 and caption.text == "Still showing"


def test_a_folder_goes_on_past_bad_files(edgekit, two_cues, listed, tmp_path):
    (folder := tmp_path / "in").mkdir()
    cv2.imwrite(str(folder / "a 字.JPG"), next(frames([Text("On a still", 0, 1)], 1, scenery((3200, 1800)))))
    cv2.imwrite(str(folder / "b.png"), scenery()(0))
    shutil.copy(two_cues, folder / "c.mp4")
    (folder / "b2.png").write_bytes((folder / "b.png").read_bytes()[:999])
    (folder / "d.mkv").touch()
    (folder / "e.mp4").write_bytes(two_cues.read_bytes()[:9000])
    (folder / "f.jpg").symlink_to("gone")
    for junk in ("Thumbs.db", "._b.png"):
        (folder / junk).write_text("junk")
    for _ in range(2):
        result = edgekit("run", folder, "--data", tmp_path / "store", status=1)
        named = [line.partition(": ")[0] for line in result.stderr.splitlines() if "already" not in line]
        assert named == [str(folder / name) for name in ("b2.png", "d.mkv", "e.mp4", "f.jpg")]
        pictures, captions = (listed(tmp_path / "store", kind) for kind in ("picture", "caption"))
        assert [caption.text for caption in captions] == [
            "On a still",
            "Gate 12 is open",
            "The last ferry has left",
        ]
    x, y, width, height = captions[0].box
    assert abs(x + width / 2 - 1600) < 40 and 1550 < y + height / 2 < 1650
    styles = edgekit("style", *(picture.source for picture in pictures), "--json").stdout.splitlines()
    assert [json.loads(line)["code"] for line in styles] == [picture.code.hex() for picture in pictures]


@pytest.mark.parametrize("name", ["picture", "picture.mp4"])
def test_a_picture_is_known_by_its_content(name, listed, tmp_path):
    Image.fromarray(scenery()(0)).save(tmp_path / name, "PNG")
    run(tmp_path / name, tmp_path / "store")
    assert len(listed(tmp_path / "store", "picture")) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.mp4"], "absent.mp4: No such file"),
        (["rtsp:/me:hunter2@127.0.0.1/a"], "edgekit: no such file; write a stream's address"),
        (["."], "no pictures or videos"),
        ([], "name a SOURCE"),
        (["demo", "--watch", "0,500,1280,200"], "fractions of the frame"),
    ],
)
def test_a_mistake_gets_one_line_and_makes_no_store(arguments, message, edgekit, tmp_path):
    result = edgekit("run", *arguments, "--data", "store", cwd=tmp_path, status=1)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "store").exists()


def test_no_signal_does_not_flood(clip, listed, tmp_path):
    """Ten minutes at one frame a second: noisy colour bars, and then a card."""
    dice = np.random.default_rng(0)
    colours = np.uint8([[(b, g, r) for g in (191, 0) for r in (191, 0) for b in (191, 0)]])
    bars = cv2.resize(colours, (320, 180), interpolation=cv2.INTER_NEAREST)

    def noisy(index):
        return (bars * (index < 400) + dice.normal(20, 8, (180, 320, 1))).clip(0, 255).astype(np.uint8)

    run(clip([Text("No signal", 400, 600, at=(0.5, 0.55), height=0.12)], 600, noisy, fps=1), tmp_path)
    assert len(listed(tmp_path, "caption")) <= 1 and len(listed(tmp_path, "shot")) <= 2


def test_a_listener_hears_of_every_frame_and_record(two_cues, tmp_path):
    calls = []

    class Ear(Listener):
        def __getattribute__(self, name):
            return lambda *arguments: calls.append(name)

    run(two_cues, tmp_path, Ear())
    assert (calls[0], calls[-1]) == ("started", "close")
    assert calls.count("alive") >= 75 and calls.count("stored") >= 3


def test_kill_9_loses_nothing_that_was_printed(tmp_path):
    tally = kill_rounds(tmp_path, 6)
    assert tally.after_printing >= 4 and (tally.lost, tally.damaged, tally.complaints) == (0, 0, 0)


def test_the_noisiest_pictures_keep_to_their_byte_limits():
    models = Models(Config(), find_model("style", "default"), None)
    noise = np.random.default_rng(0).integers(0, 2, (256, 1600, 3), np.uint8) * 255
    assert 3000 < len(models.describe_view(noise[:, :256])["picture"]) <= 7500
    assert 1500 < len(models.describe_caption(noise, (10, 10, 1500, 32))["picture"]) <= 3500
