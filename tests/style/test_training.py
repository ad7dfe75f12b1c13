"""A tiny train → int8 → TFLite → inference pass for each style model, and scoring."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edgekit import StyleEncoder
from edgekit.cards import find_model
from edgekit.errors import InputError
from edgekit_export import learning
from edgekit_export.style import commands
from edgekit_export.style.batches import GROUP, Batches, Examples
from edgekit_export.style.evaluation import Evaluation
from edgekit_export.style.folders import Collection
from edgekit_export.style.net import PREPARATION, CodeNet, StyleNet
from edgekit_export.style.paper import tune
from edgekit_export.style.scores import score
from tests.style.drawings import drawing


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a loaded machine, threads that wait for each other make training ten times as slow."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)


def map_on_tflite(model, folder):
    return (
        Evaluation(find_model("style", model), Collection.read(folder), backend="tflite")
        .scores()
        .mean_average_precision
    )


def test_the_network_trains_exports_and_runs(edgekit_export, style_folder, tmp_path):
    result = edgekit_export(
        "train", "style", style_folder, "-o", tmp_path / "mine", "--steps", 3, "--batch", 16
    )
    assert "int8.tflite and float.onnx differ by" in result.stderr
    mine, shipped = find_model("style", tmp_path / "mine"), find_model("style", "default")
    assert mine.card.training_data[1:] == shipped.card.training_data
    assert mine.card.files["net.int8.tflite"] != shipped.card.files["net.int8.tflite"]
    assert map_on_tflite(tmp_path / "mine", style_folder) > 0.9
    learning.load_weights(StyleNet(), learning.weights_of(mine))


def test_the_shipped_weights_are_those_of_the_shipped_model():
    net, picture = StyleNet().eval(), drawing("comic", 0)
    learning.load_weights(net, learning.weights_of(find_model("style", "default")))
    code = CodeNet(net)(torch.from_numpy(PREPARATION(picture)))[0].numpy().astype(int)
    exported = StyleEncoder(find_model("style", "default").folder / "net.float.onnx").encode(picture)
    assert np.abs(code - list(exported)).max() <= 1


def test_pictures_without_labels_get_the_papers_model(style_folder, tmp_path):
    (tmp_path / "loose").mkdir()
    for number, path in enumerate(style_folder.glob("*/[01].png")):
        shutil.copy(path, tmp_path / f"loose/{number}.png")
    commands.train([tmp_path / "loose"], tmp_path / "mine")
    assert find_model("style", tmp_path / "mine").card.preparation["weighting"]["colour_weight"] == 0.35
    assert map_on_tflite(tmp_path / "mine", style_folder) > 0.9
    with pytest.raises(InputError, match="needs a subfolder for each style"):
        commands.train([tmp_path / "loose"], tmp_path / "other", tune=True)


def test_tuning_trusts_colour_where_only_colour_tells_the_styles_apart():
    random, styles = np.random.default_rng(0), np.arange(24) % 4
    shares = random.random((24, 256)) ** 4
    shares[:, 220:] = random.random((4, 36))[styles] * 0.3 + 0.1 * shares[:, 220:] + 0.5
    assert tune(shares.astype(np.float32), styles).colour_weight > 0.7


def test_batches_hold_groups_of_one_look(style_folder):
    examples = Examples.read([Collection.read(style_folder)])
    assert len(examples.flat) >= 12
    torch.manual_seed(0)
    batch = Batches(examples, torch.device("cpu")).draw(12)
    assert batch.pictures.shape == (12 * GROUP, 3, 160, 160)
    assert 0 <= batch.pictures.min() < batch.pictures.max() <= 255
    looks = batch.looks.view(-1, GROUP)
    assert (looks == looks[:, :1]).all()
    assert (batch.lines < 0).any() and (batch.looks >= 0).any() and (batch.looks != batch.lines).any()


def test_the_loop_learns_and_goes_on_after_an_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "_CHECKPOINT_EVERY_S", 0)
    torch.manual_seed(0)
    inputs, plan, firsts = torch.randn(64, 6), learning.Plan(80, 64, 0.2), []

    def train(stop_at):
        net = torch.nn.Linear(6, 3)

        def losses(device, first_step):
            firsts.append(first_step)
            for _ in range(first_step, stop_at):
                yield (net(inputs.to(device)) - inputs[:, :3].to(device) - 1).square().mean()
            raise KeyboardInterrupt

        learning.fit(net, losses, plan, tmp_path / "checkpoint.pt", lambda line: None)
        return net

    with pytest.raises(KeyboardInterrupt):
        train(stop_at=30)
    assert (train(stop_at=80)(inputs) - inputs[:, :3] - 1).abs().max() < 0.1
    assert firsts == [0, 30]


def test_eval_gives_the_scores_and_the_curve(edgekit_export, style_folder):
    result = edgekit_export("eval", "style", style_folder, "--queries", style_folder, "--curve", "--json")
    found = json.loads(result.stdout)
    assert (found["pictures"], found["styles"]) == (20, 5)
    assert min(found[name] for name in ("mean_average_precision", "precision_at_1", "triplet_accuracy")) > 0.9
    assert found["curve"][-1] == {
        "dimensions": 48,
        "bits": 8,
        "mean_average_precision": pytest.approx(found["mean_average_precision"], abs=0.02),
    }
    with pytest.raises(InputError, match="has no picture named blueprint/0"):
        Collection.read(style_folder).twins_in(style_folder / "pen")


@given(st.integers(0, 1000))
def test_scores_follow_their_definitions(seed):
    random, styles = np.random.default_rng(seed), np.arange(12) % 3
    codes, queries = random.random((2, 12, 5))
    rows = []
    for own, query in enumerate(queries):
        ranked = sorted(set(range(12)) - {own}, key=lambda other: np.linalg.norm(codes[other] - query))
        right = [styles[other] == styles[own] for other in ranked]
        precisions = [sum(right[: rank + 1]) / (rank + 1) for rank in range(11) if right[rank]]
        in_order = [a < b for a in range(11) for b in range(11) if right[a] and not right[b]]
        rows.append((np.mean(precisions), right[0], np.mean(in_order)))
    assert list(vars(score(codes, styles, queries)).values()) == pytest.approx(np.mean(rows, axis=0))
