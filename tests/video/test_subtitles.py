import html
import json
import subprocess
import sys
from itertools import pairwise

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.subtitles.choice import choose_subtitles
from edgekit.subtitles.cues import Cue, make_cues
from edgekit.subtitles.files import write_subtitles
from edgekit.subtitles.lines import Line
from tests.video.clips import DEJAVU, Text

SIZE = (1280, 720)
UPPER, LOWER, TOP = (400, 600, 480, 36), (440, 645, 400, 36), (440, 40, 400, 36)
DIALOGUE = [Line(3 * n, 3 * n + 2.5, LOWER, f"Sentence {word}") for n, word in enumerate("abcdefgh")]


def shown(lines):
    return [(cue.start_s, cue.end_s, cue.rows) for cue in make_cues(lines)]


def events(path):
    return [(event.start, event.end, event.plaintext) for event in pysubs2.load(path)]


@pytest.mark.parametrize("ending", ["srt", "vtt", "ASS"])
def test_the_command_writes_each_format(ending, edgekit, two_cues, tmp_path):
    result = edgekit("subtitles", two_cues, "-o", path := tmp_path / "新 folder" / f"out.{ending}", "--json")
    assert events(path) == [(400, 1400, "Gate 12 is open"), (1800, 3000, "The last ferry has left")]
    assert pysubs2.load(path).format == ending.lower()
    assert [json.loads(line)["start_s"] for line in result.stdout.splitlines()] == [0.4, 1.8]


def test_an_unread_caption_is_counted_and_never_an_empty_cue(edgekit, clip, tmp_path):
    path = clip([Text("Красота в мелочах", 5, 30, font=DEJAVU), Text("Plain English", 35, 60)], 65)
    result = edgekit("subtitles", path, "-o", tmp_path / "out.srt")
    assert events(tmp_path / "out.srt") == [(1400, 2400, "Plain English")]
    assert "Unread lines left out: 1" in result.stderr


def test_a_video_without_captions_gives_an_empty_file(edgekit, clip, tmp_path):
    assert "0 cues" in edgekit("subtitles", clip([], 30), "-o", tmp_path / "out.srt").stderr
    assert (tmp_path / "out.srt").read_text() == ""


def test_bad_input_leaves_an_older_file_alone(edgekit, two_cues, tmp_path):
    (target := tmp_path / "out.srt").write_text("precious")
    (broken := tmp_path / "broken.mp4").write_bytes(two_cues.read_bytes()[:9000])
    assert "broken.mp4: not a video" in edgekit("subtitles", broken, "-o", target, status=1).stderr
    assert ".srt, .vtt or .ass" in edgekit("subtitles", two_cues, "-o", tmp_path / "a.txt", status=1).stderr
    assert target.read_text() == "precious"


def test_without_the_extra_run_works_and_subtitles_says_what_to_install(two_cues, tmp_path, listed):
    def bare(*arguments):
        code = "import sys; sys.modules.update(rapidocr=None, pysubs2=None); import edgekit.__main__"
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert "pip install '.[read]'" in bare("subtitles", two_cues, "-o", tmp_path / "a.srt").stderr
    assert bare("run", two_cues, "--data", tmp_path).returncode == 0
    assert [(r.text, r.unread) for r in listed(tmp_path, "caption")] == [(None, False)] * 2


@pytest.mark.parametrize("ending", ["srt", "vtt", "ass"])
def test_text_never_becomes_markup(ending, tmp_path):
    text = r"<i>a</i> {\an8} C:\New --> R&D 1 < 2"
    write_subtitles([Cue(1, 2, [Line(1, 2, LOWER, text)])], path := tmp_path / f"a.{ending}", SIZE)
    [(_, _, read)] = events(path)
    assert html.unescape(read).replace("\u2060", "") == text.replace("{", "｛").replace("}", "｝")


def test_ragged_edges_make_one_cue():
    assert shown([Line(1.04, 3, LOWER, "two"), Line(1, 3.08, UPPER, "one")]) == [(1, 3.08, ["one", "two"])]


def test_a_line_that_stays_is_in_both_cues():
    lines = [Line(0, 4, UPPER, "stays"), Line(0, 1.92, LOWER, "first"), Line(2, 4, LOWER, "second")]
    assert shown(lines) == [(0, 1.92, ["stays", "first"]), (2, 4, ["stays", "second"])]


def test_lines_far_apart_are_separate_cues():
    assert shown([Line(0, 4, TOP, "song"), Line(1, 2, LOWER, "talk")]) == [(0, 4, ["song"]), (1, 2, ["talk"])]


def test_columns_are_read_from_the_right():
    lines = [Line(0, 2, (1000, 50, 40, 300), "second"), Line(0, 2, (1060, 50, 40, 300), "first")]
    assert shown(lines) == [(0, 2, ["first", "second"])]


@given(
    st.lists(st.tuples(st.integers(0, 200), st.integers(12, 90), st.sampled_from([UPPER, LOWER])), max_size=9)
)
def test_cues_in_one_place_never_overlap_and_lose_no_long_line(spans):
    lines = [Line(at / 25, (at + n) / 25, box, f"line{i}") for i, (at, n, box) in enumerate(spans)]
    cues = make_cues(lines)
    assert all(cue.start_s < cue.end_s and cue.lines for cue in cues)
    assert all(first.end_s <= second.start_s for first, second in pairwise(cues))
    words = {word for cue in cues for row in cue.rows for word in row.split()}
    assert words >= {line.text for line in lines if line.end_s - line.start_s > 2}


@pytest.mark.parametrize(
    "others",
    [
        [Line(0, 24, (1100, 30, 150, 36), "NEWS")],
        [Line(n, n + 2, (1100, 30, 150, 36), "NEWS") for n in range(0, 24, 3)],
        [Line(n, n + 1, (40, 650, 120, 36), f"12:00:{n:02}") for n in range(24)],
        [Line(0, 24, (540, 690, 200, 20), "example.org")],
        [Line(3 * n, 3 * n + 3, (150 * n, 300, 200, 36), "ripped by me") for n in range(6)],
        [Line(4, 8, (60, 480, 200, 22), "Our reporter")],
    ],
    ids=["logo", "blinking logo", "clock", "address", "hopping watermark", "strap"],
)
def test_other_overlays_are_not_subtitles(others):
    assert choose_subtitles([*DIALOGUE, *others], SIZE) == DIALOGUE


def test_a_logo_alone_is_no_subtitle_and_a_line_moved_to_the_top_is():
    assert choose_subtitles([Line(0, 9, (1100, 30, 150, 36), "NEWS")], SIZE) == []
    lines = [*DIALOGUE, Line(24, 26, TOP, "Out of the way")]
    assert choose_subtitles(lines, SIZE) == lines


def test_lines_that_differ_only_in_a_sign_stay_apart():
    assert len(shown([Line(0, 1, LOWER, "It is -5"), Line(1, 2, LOWER, "It is +5")])) == 2


def test_a_line_under_its_speaker_is_a_subtitle():
    lines = [*DIALOGUE, Line(24, 26, (60, 645, 300, 36), "Over here")]
    assert choose_subtitles(lines, SIZE) == lines
