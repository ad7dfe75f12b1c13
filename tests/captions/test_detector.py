"""The shipped detectors, on frames lettered in a font that they never learnt."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from edgekit import CaptionDetector, EdgekitError
from edgekit.boxes import ious
from edgekit.pictures import write_picture


def scene(width, height):
    coarse = np.random.default_rng(3).integers(30, 170, (6, 9, 3), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def subtitled(width, height, texts=("Where were you last night?", "I was at the station.")):
    image = Image.fromarray(scene(width, height))
    pen, em_px = ImageDraw.Draw(image), (width * height) ** 0.5 / 22
    style = {"font": ImageFont.load_default(em_px), "anchor": "ms", "stroke_width": max(1, int(em_px / 16))}
    boxes = []
    for row, text in enumerate(texts):
        at = width / 2, height * 0.82 + row * em_px * 1.3
        pen.text(at, text, "white", stroke_fill="black", **style)
        left, top, right, bottom = pen.textbbox(at, text, **style)
        boxes.append((left, top, right - left, bottom - top))
    return np.array(image), boxes


@pytest.mark.parametrize("backend", ["onnx", "tflite"])
@pytest.mark.parametrize("size", [(1280, 720), (3840, 2160), (427, 241), (720, 1280), (1920, 804)], ids=str)
def test_each_line_gets_one_tight_box(backend, size):
    frame, boxes = subtitled(*size)
    found = [caption.box for caption in CaptionDetector(backend=backend).detect(frame)]
    assert len(found) == 2
    assert (np.diag(ious(found, boxes)) > 0.7).all()


@pytest.mark.parametrize("model", ["fast", "paper"])
def test_the_other_models_find_a_subtitle(model):
    frame, boxes = subtitled(1280, 720, ["Where were you last night?"])
    assert ious([caption.box for caption in CaptionDetector(model).detect(frame)], boxes).max() > 0.5


@pytest.mark.parametrize("model", ["default", "paper"])
@pytest.mark.parametrize("size", [(1280, 720), (1, 1), (5000, 3), (3, 5000)], ids=str)
def test_a_frame_without_text_has_no_captions(model, size):
    detector = CaptionDetector(model)
    assert detector.detect(scene(*size)) == detector.detect(np.zeros((*size[::-1], 3), np.uint8)) == []


def test_a_view_gives_what_its_copy_does():
    view = subtitled(640, 352)[0][..., ::-1]
    detector = CaptionDetector()
    assert detector.detect(view) == detector.detect(view.copy()) != []


@pytest.mark.parametrize("image", [None, np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3))])
def test_anything_but_bgr_bytes_is_refused(image):
    with pytest.raises(EdgekitError, match="uint8"):
        CaptionDetector().detect(image)


def test_the_command_reports_boxes_of_the_original_and_draws_them(edgekit, tmp_path):
    frame, boxes = subtitled(3840, 2160)
    write_picture(tmp_path / "in/frame.jpg", frame)
    result = json.loads(edgekit("captions", "in", "--json", "--draw", "in", cwd=tmp_path).stdout)
    assert result["path"] == "in/frame.jpg"
    assert (np.diag(ious([caption["box"] for caption in result["captions"]], boxes)) > 0.7).all()
    assert sorted(path.name for path in (tmp_path / "in").iterdir()) == ["frame-2.jpg", "frame.jpg"]
