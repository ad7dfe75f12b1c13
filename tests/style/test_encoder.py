"""The shipped models, through StyleEncoder and `edgekit style`."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit import StyleEncoder
from edgekit.errors import InputError
from edgekit.sources.demo import landscape
from edgekit.style.preparation import fill_square, trim
from edgekit_export.style.scores import score
from tests.style.drawings import LOOKS, STYLES, caption, drawing, photographed

DRAWINGS = [drawing(style, 10 * number + seed) for number, style in enumerate(STYLES) for seed in range(4)]
LABELS = np.arange(len(DRAWINGS)) // 4


@pytest.fixture(scope="module")
def encoder():
    return StyleEncoder(threads=1)


def codes_of(encoder, images):
    return np.array([list(encoder.encode(image)) for image in images], float)


def distance(first, second):
    return np.linalg.norm(np.array(list(first), float) - list(second))


@pytest.mark.parametrize("model", ["default", "paper"])
def test_styles_come_out_together_on_both_back_ends(model):
    onnx, tflite = (
        codes_of(StyleEncoder(model, backend=name, threads=1), DRAWINGS) for name in ("onnx", "tflite")
    )
    assert onnx.shape == (20, 48)
    assert np.sqrt(np.square(onnx - tflite).mean()) < 2
    assert score(onnx, LABELS, tflite).mean_average_precision > 0.9


def test_a_photograph_finds_its_style(encoder):
    photographs = codes_of(encoder, map(photographed, DRAWINGS, range(20)))
    assert score(codes_of(encoder, DRAWINGS), LABELS, photographs).mean_average_precision > 0.9


def test_captions_with_one_look_come_out_together(encoder):
    crops = [caption(look, 10 * number + seed) for number, look in enumerate(LOOKS) for seed in range(5)]
    assert score(codes_of(encoder, crops), np.arange(20) // 5).mean_average_precision > 0.9


def test_colour_stays_in_its_own_bytes(encoder):
    picture = drawing("comic", 0)
    grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    split, first, second = 48 - encoder.colour_bytes, encoder.encode(picture), encoder.encode(grey)
    assert distance(first[:split], second[:split]) < 15
    assert distance(first[split:], second[split:]) > 60


@pytest.mark.parametrize("seed", range(3))
def test_faint_noise_in_a_sky_hardly_matters(encoder, seed):
    view = landscape((640, 360), seed)
    noisy = cv2.add(view, np.random.default_rng(0).integers(0, 3, view.shape, np.uint8))
    assert trim(view).shape == trim(noisy).shape == view.shape
    assert np.linalg.norm(np.subtract(list(encoder.encode(view)), list(encoder.encode(noisy)))) < 25


def test_size_margins_and_transparency_hardly_matter(encoder, tmp_path):
    picture = drawing("comic", 0)
    code = encoder.encode(picture)
    apart = distance(code, encoder.encode(drawing("flat", 0)))
    framed = cv2.copyMakeBorder(picture, 50, 300, 400, 100, cv2.BORDER_CONSTANT, value=(255,) * 3)
    assert distance(code, encoder.encode(framed)) < apart / 3
    cv2.imwrite(str(tmp_path / "large.jpg"), cv2.resize(picture, (3000, 3000)))
    assert distance(code, encoder.encode_file(tmp_path / "large.jpg")) < apart / 3
    paper = (picture == 255).all(axis=2, keepdims=True)
    cv2.imwrite(str(tmp_path / "clear.png"), np.dstack([picture * ~paper, np.uint8(255) * ~paper]))
    assert encoder.encode_file(tmp_path / "clear.png") == code


@pytest.mark.parametrize("model", ["default", "paper"])
def test_any_shape_gets_a_code(model):
    encoder, random = StyleEncoder(model, threads=1), np.random.default_rng(0)
    for shape in [(1, 1), (1, 5000), (5000, 2), (33, 32), (17, 900)]:
        assert len(encoder.encode(random.integers(0, 256, (*shape, 3), np.uint8))) == 48
    assert encoder.encode(DRAWINGS[0][::2, ::-2]) == encoder.encode(DRAWINGS[0][::2, ::-2].copy())
    with pytest.raises(InputError, match="height × width × 3"):
        encoder.encode(DRAWINGS[0][..., 0])


@given(st.integers(1, 700), st.integers(1, 700))
def test_the_square_is_filled_with_the_picture_alone(height, width):
    square = fill_square(trim(np.full((height, width, 3), 77, np.uint8)), 160)
    assert square.shape == (160, 160, 3)
    assert (square == 77).all()


@given(st.integers(0, 200), st.integers(0, 100), st.integers(80, 200), st.integers(80, 200))
def test_trimming_keeps_the_ink_and_little_else(x, y, width, height):
    page = np.linspace(170, 230, 400).astype(np.uint8)[None, :, None].repeat(300, 0).repeat(3, 2)
    page[y : y + height, x : x + width] = 0
    page[y + 20 : y + 40, x + 20 : x + 40] = 255
    kept = trim(page)
    assert (kept == 0).sum() > 0.97 * (page == 0).sum()
    assert kept.shape[0] <= height + 9 and kept.shape[1] <= width + 9


def test_command_names_a_bad_file_and_does_the_rest(edgekit, encoder, style_folder, tmp_path):
    (tmp_path / "empty.png").touch()
    result = edgekit("style", tmp_path / "empty.png", style_folder / "pen", "--json", status=1)
    assert "empty.png: the file is empty" in result.stderr
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"path": str(path), "model": encoder.model.identity, "code": encoder.encode_file(path).hex()}
        for path in sorted((style_folder / "pen").iterdir())
    ]
