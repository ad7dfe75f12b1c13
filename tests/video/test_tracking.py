"""What users of subtitle extractors complain of, on generated clips and with the shipped models."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgekit.boxes import cut
from edgekit.captions.detector import Caption, CaptionDetector
from edgekit.config import CaptionsConfig, CaptureConfig, Config
from edgekit.sources.frames import Frame
from edgekit.sources.video_file import VideoFile
from edgekit.tracking.captions import CaptionTracker, Stage
from edgekit.tracking.edges import Layout
from edgekit.tracking.extent import measure_ends
from edgekit.tracking.shots import ShotTracker
from tests.video.clips import CJK, DEJAVU, Text, frames, scenery, score


def expected(texts):
    return [(text.first, text.last, text.words) for text in texts]


def test_edges_fall_on_the_exact_frames(clip, cues_of):
    assert cues_of(clip([Text("On the second", 25, 50)], 60)) == [(1.0, 2.0, "On the second")]


def test_captions_on_the_first_and_last_frames(clip, lines_of):
    texts = [Text("There from the start", 0, 20), Text("There to the end", 44, 50)]
    assert lines_of(clip(texts, 50)) == expected(texts)


def test_a_fifth_of_a_second_counts_whenever_it_comes(clip, lines_of):
    texts = [Text(f"Blink number {n}", 3 + 13 * n, 8 + 13 * n) for n in range(1, 7)]
    assert lines_of(clip(texts, 95)) == expected(texts)


@pytest.mark.parametrize(
    "versions",
    [
        ["Gate 12 is open", "Gate 13 is open", "Gate 18 is open", "Gate 16 is open"],
        ["We will wait for the next boat here", "We will wait for the next coat here"],
        ["今天我们一起去看大海", "今天他们一起去看大海", "今天他们一起去看火海"],
    ],
    ids=["digit", "letter", "han"],
)
def test_one_changed_character_is_a_new_caption(versions, clip, lines_of):
    font = DEJAVU if versions[0].isascii() else CJK
    texts = [Text(words, 5 + 22 * n, 27 + 22 * n, font=font) for n, words in enumerate(versions)]
    assert lines_of(clip(texts, texts[-1].last + 5)) == expected(texts)


def test_a_short_line_on_a_still_1080p_picture_is_never_gated_out(clip, lines_of):
    texts = [Text(f"Room {n}", 10 * n, 10 * n + 10, height=0.04) for n in range(1, 7)]
    assert lines_of(clip(texts, 70, scenery((1920, 1080), pan_px=0), fps=10), fps=10) == expected(texts)


def test_cuts_behind_a_caption_do_not_split_it(clip, lines_of):
    texts = [Text("One line over three shots", 5, 105)]
    assert lines_of(clip(texts, 110, scenery(cuts=(35, 70), pan_px=3))) == expected(texts)


def test_the_same_words_after_a_gap_of_two_frames_are_a_new_caption(clip, lines_of):
    texts = [Text("Say it again", 5, 20), Text("Say it again", 22, 40)]
    assert lines_of(clip(texts, 45)) == expected(texts)


def test_a_flash_does_not_split_a_caption(clip, lines_of):
    view = scenery()
    texts = [Text("Say cheese everybody", 5, 60)]
    assert lines_of(clip(texts, 65, lambda n: view(n) | np.uint8(255 * (n == 30)))) == expected(texts)


@pytest.mark.parametrize("size", [(854, 480), (1920, 1080), (3840, 2160)])
def test_thin_outlined_text_at_any_size(size, clip, lines_of):
    texts = [Text(f"Thin letters, take {n}", 4 * n, 4 * n + 4, height=0.04, outline=0.02) for n in (1, 2)]
    assert lines_of(clip(texts, 14, scenery(size), fps=10), fps=10) == expected(texts)


def test_a_lettered_shirt_is_not_a_caption(clip, lines_of):
    view, shirt = scenery(), Text("OXFORD ROWING", 0, 100, at=(0.5, 0.8), outline=0, plate=(120, 20, 30, 255))

    def swaying(index):
        image = view(0)
        shirt.paint(image, index)
        shift = np.array([[1, 0, 9 * np.sin(index / 9)], [0, 1, 3 * np.cos(index / 7)]])
        return cv2.warpAffine(image, shift, (640, 360), borderMode=cv2.BORDER_REFLECT)

    texts = [Text("Only this is a caption", 20, 70, at=(0.5, 0.95))]
    assert lines_of(clip(texts, 100, swaying)) == expected(texts)


@pytest.mark.parametrize("fade", [3, 10])
def test_a_fade_gives_one_caption(fade, clip, lines_of):
    [(first, last, text)] = lines_of(clip([Text("Slowly in and out", 10, 70, fade=fade)], 80))
    assert text == "Slowly in and out" and abs(first - 10) <= 2 and abs(last - 70) <= 2


@pytest.mark.parametrize("speed_px", [1, 4])
def test_a_ticker_does_not_flood(speed_px, clip, lines_of):
    news = "Markets rise as rain falls on the northern coast + " * 5
    ticker = Text(news, 0, 150, at=(0.5, 0.98), outline=0, plate=(10, 20, 90, 255), drift_px=(-speed_px, 0))
    texts = [Text("The headline stays put", 30, 90, at=(0.5, 0.8))]
    assert lines_of(clip([ticker, *texts], 150)) == expected(texts)


def test_very_short_cues_and_second_lines(clip, cues_of):
    words = ["No.", "好", "这一行太长了所以最后多出一个\n字"]
    texts = [Text(text, 5 + 30 * n, 30 + 30 * n, font=CJK, height=0.075) for n, text in enumerate(words)]
    assert cues_of(clip(texts, 95)) == [(t.first / 25, t.last / 25, t.words) for t in texts]


def test_two_languages_stay_together_and_in_order(clip, cues_of):
    assert cues_of(clip([Text("我们明天见\nSee you tomorrow", 5, 40, font=CJK)], 45)) == [
        (0.2, 1.6, "我们明天见\nSee you tomorrow")
    ]


def test_a_logo_and_a_drifting_watermark_stay_out(clip, cues_of):
    texts = [Text(f"This is cue number {n}", 40 * n - 35, 40 * n) for n in (1, 2, 3)]
    logo = Text("CHANNEL 9", 0, 125, at=(0.86, 0.12))
    mark = Text("ripped by someone", 0, 125, at=(0.2, 0.7), opacity=0.35, outline=0, drift_px=(3, 0.8))
    assert cues_of(clip([*texts, logo, mark], 125)) == [(t.first / 25, t.last / 25, t.words) for t in texts]


@pytest.mark.parametrize(("start", "speed_px", "opacity"), [(0.72, 1, 0.7), (0.6, 4, 0.4), (0.26, -1, 0.45)])
def test_a_watermark_drifting_along_the_row_joins_no_cue(start, speed_px, opacity, clip, cues_of):
    texts = [Text("And this is the first", 5, 37), Text("And this is the next", 37, 69)]
    mark = Text("someone123", 0, 75, at=(start, 0.92), opacity=opacity, outline=0, drift_px=(speed_px, 0))
    path = clip([mark, *texts], 75, scenery(pan_px=0))
    assert cues_of(path) == [(t.first / 25, t.last / 25, t.words) for t in texts]


def test_an_end_is_cut_off_for_moving_but_not_for_being_dim():
    def patch(*texts):
        image = next(frames(texts, 1, scenery(pan_px=0)))
        return cv2.cvtColor(image[300:340], cv2.COLOR_BGR2GRAY)

    def beside(x):
        return Text("someone", 0, 1, at=(x, 0.92), opacity=0.4, outline=0)

    line, layout = Text("Here it comes", 0, 1), Layout(slice(8, 30), slice(245, 490))
    passed = measure_ends(patch(beside(0.69)), patch(beside(0.7), line), patch(beside(0.8), line), layout)
    stayed = measure_ends(patch(beside(0.7)), patch(beside(0.7), line), patch(beside(0.7), line), layout)
    assert passed.stop == pytest.approx(395, abs=5) and stayed == layout.columns


def test_recall_floor_on_a_longer_clip(clip, cues_of):
    dice = np.random.default_rng(1)
    words = ["harbour", "nobody", "the", "winter", "leaves", "again", "quiet", "your", "letter", "42"]
    texts, first = [], 3
    for _ in range(20):
        rows = [" ".join(dice.choice(words, dice.integers(2, 6))) for _ in range(dice.choice([1, 1, 2]))]
        texts.append(
            Text("\n".join(rows), first, first + int(dice.integers(8, 40)), font=DEJAVU, height=0.06)
        )
        first = texts[-1].last + int(dice.choice([0, 0, 4, 12]))
    path = clip(texts, first + 5, scenery(cuts=range(47, first, 83), pan_px=2))
    result = score([(t.first / 25, t.last / 25, t.words) for t in texts], cues_of(path), 25)
    assert result.f >= 0.95 and result.error_rate <= 0.03, result


def test_regions_to_watch_and_ignore(clip, lines_of):
    path = clip([Text("Up at the top", 5, 30, at=(0.5, 0.15)), Text("Down below", 5, 30)], 35)
    top = ((0.0, 0.0, 1.0, 0.3),)
    assert lines_of(path, Config(captions=CaptionsConfig(watch=top))) == [(5, 30, "Up at the top")]
    assert lines_of(path, Config(captions=CaptionsConfig(ignore=top))) == [(5, 30, "Down below")]


def test_a_filmed_screen_is_squared_by_its_corners(clip, lines_of):
    texts = [Text("Seen from the side", 5, 30)]
    screen = list(frames(texts, 35))
    corners = ((0.2, 0.05), (0.9, 0.3), (0.85, 0.95), (0.1, 0.7))
    square = np.float32([(0, 0), (640, 0), (640, 360), (0, 360)])
    warp = cv2.getPerspectiveTransform(square, np.float32(corners) * np.float32([960, 540]))
    path = clip([], 35, lambda index: cv2.warpPerspective(screen[index], warp, (960, 540)))
    assert lines_of(path, Config(capture=CaptureConfig(corners=corners))) == expected(texts)


def test_the_detector_rests_while_nothing_changes(clip):
    tracker = CaptionTracker(CaptionDetector(threads=1))
    for frame in VideoFile(clip([Text("Nothing moves", 5, 200)], 200, scenery(pan_px=0))):
        tracker.feed(frame)
    assert len(tracker.showing) == 1 and tracker.looks <= 6


def test_a_shot_for_each_view_and_none_for_a_caption(clip):
    tracker, shots = ShotTracker(), []
    for frame in VideoFile(clip([Text("Not a new view", 10, 25)], 120, scenery(cuts=(40, 75)))):
        shots += tracker.feed(frame)
    shots = dict.fromkeys(shots + tracker.flush(4.8))
    assert [(round(shot.start_s * 25), round(shot.end_s * 25)) for shot in shots] == [
        (0, 40),
        (40, 75),
        (75, 120),
    ]


@pytest.mark.parametrize("contrast", [1, 0.5, 0.35], ids=["ordinary", "as flat as PQ", "dim"])
def test_an_unbroken_pan_is_one_shot_at_any_contrast(contrast):
    noise = np.random.default_rng(0).normal(size=(360, 800))
    view = cv2.GaussianBlur(noise, (0, 0), 12)
    view = (110 + 45 * contrast * view / view.std()).clip(0, 255).astype(np.uint8)
    tracker, shots, no_colour = ShotTracker(), set(), np.full((9, 16), 128, np.uint8)
    for n in range(150):
        planes = [view[:, n : n + 640], no_colour, no_colour]
        shots.update(tracker.feed(Frame(n / 25, (n + 1) / 25, planes, np.eye(3, 4, dtype=np.float32))))
    assert len(shots) == 1


@given(st.integers(2, 90), st.integers(2, 70), st.integers(0, 10_000))
@settings(max_examples=25)
def test_whatever_a_detector_says_each_caption_begins_is_read_and_ends(width, height, seed):
    dice = np.random.default_rng(seed)

    class Erratic:
        threshold = 0.5

        def working_size(self, *size):
            return size

        def detect(self, image, threshold=None):
            return [Caption(box, dice.uniform(0.2, 1)) for box in boxes if dice.random() < 0.8]

    corners = [(int(dice.integers(width)), int(dice.integers(height))) for _ in range(3)]
    boxes = [
        (x, y, int(dice.integers(width - x)) + 1, int(dice.integers(height - y)) + 1) for x, y in corners
    ]
    tracker, events, grey = CaptionTracker(Erratic()), [], None
    for index in range(40):
        if grey is None or dice.random() < 0.08:
            grey = dice.integers(0, 256, (height, width), np.uint8)
        events += tracker.feed(
            Frame(index / 25, (index + 1) / 25, [grey] * 3, np.eye(3, 4, dtype=np.float32))
        )
    events += tracker.flush(1.6)
    for track in {event.track for event in events}:
        assert [event.stage for event in events if event.track is track] == list(Stage)
        assert 0 <= track.start_s < track.end_s <= 1.6
        image, box = track.picture()
        assert cut(image, box).size and track.box[0] + track.box[2] <= width


def test_a_slideshow_of_single_frames_gives_a_shot_for_each(clip):
    tracker = ShotTracker()
    slides = VideoFile(clip([], 3, scenery(cuts=(1, 2)), fps=1))
    assert {shot.start_s for frame in slides for shot in tracker.feed(frame)} == {0, 1, 2}
