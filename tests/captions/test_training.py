import json
from functools import partial

import numpy as np
import pytest
import torch
from PIL import ImageFont

from edgekit import CaptionDetector
from edgekit.cards import find_model
from edgekit.errors import InputError
from edgekit.pictures import write_picture
from edgekit_export import learning
from edgekit_export.captions.batches import losses
from edgekit_export.captions.generator.dice import Dice
from edgekit_export.captions.generator.frames import make_frame
from edgekit_export.captions.generator.materials import Materials
from edgekit_export.captions.generator.typesetting import Typesetter
from edgekit_export.captions.nets import LineNet
from edgekit_export.captions.recipe import Sources, train_model
from tests.captions.test_detector import scene, subtitled

WORDS = {"en": ["one", "morning", "the", "weather", "turned"], "ja": ["字幕", "です"]}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A font, a background and a labelled frame."""
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "fonts").mkdir()
    (folder / "fonts/plain.ttf").write_bytes(ImageFont.load_default(9).font_bytes)
    write_picture(folder / "studio/wall.jpg", scene(500, 400))
    frame, boxes = subtitled(1280, 720)
    write_picture(folder / "frames/images/a.jpg", frame)
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes],
        "categories": [{"id": 1, "name": "Subtitle"}],
    }
    (folder / "frames/labels.json").write_text(json.dumps(coco))
    return folder


@pytest.fixture(scope="module")
def materials(inputs):
    return Materials(Typesetter([inputs / "fonts/plain.ttf"], WORDS))


def test_a_font_writes_no_language_that_it_lacks(materials):
    assert {materials.typesetter.face(Dice(seed), "ja").language for seed in range(9)} == {"en"}


def test_a_seed_fixes_a_frame(materials):
    for seed in range(20):
        first, second = (make_frame(Dice(seed), materials, 544, 416) for _ in range(2))
        assert first.pixels.shape == (416, 544, 3)
        assert np.array_equal(first.pixels, second.pixels) and first.labels == second.labels


def test_fine_tuning_writes_a_model_that_eval_and_both_back_ends_take(edgekit_export, inputs, tmp_path):
    sources = [inputs / "frames", "--backgrounds", inputs / "studio", "--fonts", inputs / "fonts"]
    result = edgekit_export("train", "captions", *sources, "--steps=2", "--batch=2", "-o", tmp_path / "mine")
    assert "100%" in result.stderr
    card = find_model("captions", tmp_path / "mine").card
    assert str(inputs) not in card.command
    assert {"frames", "studio", "fonts-mplus"} <= {credit.name for credit in card.training_data}
    for backend in ("onnx", "tflite"):
        options = "--model", tmp_path / "mine", "--backend", backend, "--json"
        assert json.loads(edgekit_export("eval", "captions", inputs / "frames", *options).stdout)["f"] == 1


def test_eval_draws_what_was_missed(edgekit_export, inputs, tmp_path):
    result = edgekit_export("eval", "captions", inputs / "frames", "--threshold=1", "--draw", tmp_path)
    assert "recall: 0.0" in result.stdout and (tmp_path / "a.jpg").exists()


@pytest.mark.parametrize("name", ["default", "paper"])
def test_a_net_trains_from_scratch_and_runs_as_int8_tflite(inputs, tmp_path, name):
    sources = Sources(backgrounds=[inputs / "studio"], fonts=[inputs / "fonts"])
    start = find_model("captions", name)
    model = train_model(start, sources, learning.Plan(3, 2, 1e-3), tmp_path, from_scratch=True)
    assert model.card.preparation == start.card.preparation
    assert CaptionDetector(tmp_path / "net.int8.tflite").detect(scene(320, 180), threshold=0.99) == []


def test_an_interrupted_run_goes_on_and_learns(materials, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "_CHECKPOINT_EVERY_S", 0)
    torch.manual_seed(0)
    plan, seen = learning.Plan(24, 2, 4e-3), []

    def report(line):
        _, _, step, _, loss = line.split()
        seen.append((int(step), float(loss)))
        if len(seen) == 5:
            raise KeyboardInterrupt

    def fit(plan):
        net = LineNet()
        learning.fit(net, partial(losses, net, materials, plan), plan, tmp_path / "checkpoint.pt", report)

    with pytest.raises(KeyboardInterrupt):
        fit(plan)
    with pytest.raises(InputError, match="other settings"):
        fit(learning.Plan(9, 2, 4e-3))
    fit(plan)
    steps, values = zip(*seen, strict=True)
    assert steps == (*range(1, 6), *range(5, 25))  # the interrupted step had no checkpoint yet
    assert np.median(values[-8:]) < np.median(values[:8])
