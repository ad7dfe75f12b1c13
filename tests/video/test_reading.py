import cv2
import numpy as np
import pytest

from edgekit.errors import ModelError
from edgekit.reading import reader
from edgekit.reading.dictionary import load_dictionary
from edgekit.reading.reader import LineReader
from tests.video.clips import CJK, DEJAVU, Text


@pytest.fixture(scope="module")
def line_reader():
    return LineReader()


def strip(words, font=DEJAVU, size_px=30):
    colour, alpha, _ = Text(words, 0, 1, font=font, height=1).lettering(size_px)
    image = (colour * alpha[..., None] + 90 * (1 - alpha[..., None])).astype(np.uint8)
    pad = size_px // 3
    return image, (pad, pad, image.shape[1] - 2 * pad, image.shape[0] - 2 * pad)


@pytest.mark.parametrize(
    ("words", "font"),
    [
        ("No.", DEJAVU),
        ("OK", DEJAVU),
        ("1,400 km", DEJAVU),
        ("Où est la gare, s'il vous plaît?", DEJAVU),
        ("好", CJK),
        ("明日は雨が降るでしょう", CJK),
        ("这些片段中　有你喜欢的么", CJK),
    ],
)
def test_reads_what_it_knows(words, font, line_reader):
    assert line_reader.read(*strip(words, font)).text == words.replace("　", " ")


def test_a_wide_strip_keeps_its_spaces(line_reader):
    words = "We will all meet at the old harbour"
    image, _ = strip(words, size_px=100)
    assert image.shape[1] > 1800
    assert line_reader.read(image).text == words


@pytest.mark.parametrize("count", [11, 14, 19, 30])
def test_a_long_line_loses_nothing_between_windows(count, line_reader):
    words = " ".join((["little", "green", "bottles", "hanging", "on", "the", "wall"] * 5)[:count])
    assert line_reader.read(*strip(words)).text == words


@pytest.mark.parametrize(
    ("words", "font"),
    [
        ("Красота в мелочах", DEJAVU),
        ("СВЯЗАНО С ПОГОДОЙ", DEJAVU),
        ("내일 다시 만나요", CJK),
        ("مرحبا بكم في النشرة", DEJAVU),
        ("שלום לכולם", DEJAVU),
        ("Купите новый iPhone сегодня", DEJAVU),
        ("iPhone сегодня", DEJAVU),
        ("Купите новый iPhone", DEJAVU),
    ],
)
def test_a_script_that_it_lacks_is_unread(words, font, line_reader):
    assert line_reader.read(*strip(words, font)).text is None


@pytest.mark.parametrize(("words", "font"), [("这个杀手不太冷", CJK), ("Come here", DEJAVU)])
def test_a_bright_thing_inside_the_box_is_not_taken_for_unread_letters(words, font, line_reader):
    image, (x, y, width, height) = strip(words, font)
    beside = np.full((len(image), 110, 3), 30, np.uint8)
    for left in range(10, 100, 22):
        cv2.line(beside, (left, 5), (left + 25, len(image) - 5), (250, 250, 250), 9)
    image = np.hstack([image, cv2.GaussianBlur(beside, (0, 0), 2)])
    assert line_reader.read(image, (x, y, width + 100, height)).text == words


def test_lookalike_letters_are_doubted_among_unread_lines(line_reader):
    assert line_reader.read(*strip("Но как"), wary=True).text is None
    assert line_reader.read(*strip("Good morning"), wary=True).text == "Good morning"


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (500, 3), (40, 300)])
def test_noise_of_any_shape_is_unread(shape, line_reader):
    assert line_reader.read(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)).text is None


def test_another_dictionary_can_be_named(tmp_path):
    path = reader.shipped_recogniser()
    characters = load_dictionary(path, None, 18710)[1:-1]
    swapped = [{"a": "а", "t": "т"}.get(character, character) for character in characters]
    (file := tmp_path / "keys.txt").write_bytes("\r\n".join([*swapped, ""]).encode("utf-8-sig"))
    assert LineReader(path, file).read(*strip("digital")).text == "digiтаl"
    file.write_text("a\nb\n")
    with pytest.raises(ModelError, match=r"keys\.txt: lists 2 characters"):
        LineReader(path, file)


def test_a_missing_or_wrong_model_is_named(tmp_path, monkeypatch):
    (tmp_path / "junk.onnx").write_text("junk")
    with pytest.raises(ModelError, match=r"junk\.onnx: not a PP-OCR recogniser"):
        LineReader(tmp_path / "junk.onnx")
    monkeypatch.setattr(reader, "SHIPPED_RECOGNISER", "removed.onnx")
    with pytest.raises(ModelError, match=r"removed\.onnx: No such file.*'read' extra"):
        LineReader()
