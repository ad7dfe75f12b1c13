"""Each method from labelled files through int8 and TFLite to detections, on tiny data."""

import json

import cv2
import numpy as np
import pytest

from edgekit import LineDetector
from edgekit.cards import find_model
from edgekit.engine import Engine
from edgekit.errors import InputError
from edgekit.lines import cells
from edgekit.lines.design import Design
from edgekit_export.lines import boosting, commands, recipe, shapes, sizing, training
from edgekit_export.lines.examples import IGNORED, Page, find_examples, read_pages
from edgekit_export.lines.recipe import Settings, train_model
from edgekit_export.lines.scoring import PageScores, score_crops
from edgekit_export.lines.sheets import SheetMaker
from edgekit_export.lines.training import make_targets
from edgekit_export.matching import match
from tests.lines import drawings


def f_on_pages(detector, folder):
    scores = PageScores(detector.design.labels)
    for page in read_pages(find_examples(folder), detector.design.labels):
        scores.add(page, detector.detect(page.pixels))
    return min(tally.f for tally in scores.tallies.values())


def test_pages_teach_labels_that_mirror_each_other(tmp_path):
    kinds, labels = ["left", "right", "ring"], ["left", "right"]
    pages = drawings.write_pages(tmp_path / "pages", range(8), kinds, labels)
    unseen = drawings.write_pages(tmp_path / "unseen", range(8, 12), kinds, labels)
    start = find_model("lines", "diagrams")
    model = train_model(find_examples(pages), Settings(steps=150, start=start), tmp_path / "arrows")
    assert model.card.training_data == start.card.training_data
    for backend in ("onnx", "tflite"):
        assert f_on_pages(LineDetector(model.folder, backend=backend, threads=1), unseen) > 0.85


@pytest.mark.parametrize(
    "settings", [Settings(steps=150), Settings(paper=True, steps=40)], ids=["net", "paper"]
)
def test_crops_teach_a_classifier_that_also_searches_pages(tmp_path, settings):
    crops = drawings.write_crops(tmp_path / "crops", 0)
    for seed in range(4):
        page, _ = drawings.scattered(seed, ["square", "diamond", "left", "right"])
        cv2.imwrite(str(crops / "negative" / f"page{seed}.png"), page)
    model = train_model(find_examples(crops), settings, tmp_path / "ring")
    unseen = find_examples(drawings.write_crops(tmp_path / "unseen", 1, 20))
    page = drawings.blank(200, 300)
    rings = [drawings.draw(page, "ring", (60, 70), 21), drawings.draw(page, "ring", (200, 120), 40)]
    for backend in ("onnx", "tflite"):
        detector = LineDetector(model.folder, backend=backend, threads=1)
        (scores,) = score_crops(detector, unseen, ["ring"])
        assert min(scores["true_positive"], scores["true_negative"]) >= 0.85
        assert 0 not in match([found.box for found in detector.detect(page)], rings).missed
        assert detector.detect(drawings.blank(90)) == []


def test_commands_train_and_score_the_papers_method_on_pages(edgekit_export, tmp_path):
    kinds, labels = ["ring", "diamond", "square"], ["diamond", "ring"]
    pages = drawings.write_pages(tmp_path / "pages", range(8), kinds, labels)
    unseen = drawings.write_pages(tmp_path / "unseen", range(8, 12), kinds, labels)
    model = tmp_path / "model"
    edgekit_export(
        "train", "lines", pages, "-o", model, "--method=paper", "--steps=40", "--credit", "Ours", "CC0", ""
    )
    card = find_model("lines", model).card
    assert [(credit.name, credit.licence) for credit in card.training_data] == [("Ours", "CC0")]
    assert str(tmp_path) not in card.command
    printed = edgekit_export(
        "eval", "lines", unseen, "--model", model, "--json", "--backend", "tflite"
    ).stdout
    results = [json.loads(line) for line in printed.splitlines()]
    assert [(result["label"], result["objects"]) for result in results] == [("diamond", 12), ("ring", 12)]
    assert min(result["f"] for result in results) > 0.85


def test_boosting_follows_the_equations_and_its_graph_agrees(tmp_path):
    from edgekit_export.route import export_model

    positives, negatives = np.array([[0.5, 0.0], [0.5, 0.0], [0.5, 1.0]]), np.array([[0.5, 1.0]])
    table = boosting.boost(positives, negatives, 1)
    # The weights are 1/6 and 1/2, and the smoothing 1/4.
    expected = 0.5 * np.log([(1 / 3 + 1 / 4) / (1 / 4), (1 / 6 + 1 / 4) / (1 / 2 + 1 / 4)])
    assert not table[0].any()
    np.testing.assert_allclose(table[1, [0, -1]], expected)
    inputs = positives.astype(np.float32)
    model = export_model(tmp_path, {"net": boosting.as_graph([table], inputs)}, task="lines", name="table")
    np.testing.assert_allclose(Engine(model).run(inputs)[0][:, 0], expected[[0, 0, 1]], atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_targets_decode_to_their_boxes(seed):
    design = Design(method="page-net", labels=["a", "b"], sizes_px=[28, 64, 140], crop_px=48)
    random = np.random.default_rng(seed)
    sides = random.uniform(14, 150, (2, 2))
    boxes = np.c_[random.normal([[70], [190]], 4, (2, 2)) - sides / 2, sides]
    kinds, coded = make_targets(Page(None, boxes, np.array([0, 1])), design, 32)
    output = np.concatenate([np.where(kinds[..., None] == [0, 1], 5, -5), coded[..., :4]], axis=3)
    finds = cells.merge(cells.decode(output.reshape(32, 32, -1), design, 0.5), 0.5)
    np.testing.assert_allclose(finds.boxes[finds.labels.argsort()], boxes, atol=0.01)


def test_sheets_keep_boxes_on_their_ink_and_return_to_false_alarms():
    dark = np.zeros((900, 900), np.uint8)
    cv2.ellipse(dark, (150, 150), (40, 20), 0, 0, 360, 255, -1)
    maker = SheetMaker([Page(dark, np.array([[110.0, 130, 81, 41]]), np.array([0]))], 256, 0)
    whole = [sheet for sheet in (maker.make() for _ in range(30)) if sheet.page.labels.tolist() == [0]]
    assert {sheet.turned for sheet in whole} == {False, True}
    for sheet in whole:
        ink = cv2.morphologyEx(sheet.page.pixels, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        assert match([cv2.boundingRect((ink > 0.6 * ink.max()).view(np.uint8))], sheet.page.boxes).hits
    maker.remember(whole[0], *(whole[0].source[1] @ (800, 800, 1)))
    spots = np.array([maker.make().source[1] @ (800, 800, 1) for _ in range(60)])
    assert ((spots > 0) & (spots < 256)).all(axis=1).sum() >= 8


def test_scans_of_any_resolution_are_searched_at_one_size():
    def searched_px(factor):
        page = Page(np.empty((1000 * factor, 1), "u1"), np.array([[0, 0, 40, 40]]) * factor, np.array([0]))
        crowd = Page(page.pixels, np.array([[0, 0, 900, 900]]) * factor, np.array([IGNORED]))
        design = sizing.design_for_pages([page, crowd], ["a"])
        return design.page_px, design.levels

    assert searched_px(1) == searched_px(6) == (800, 1)


def test_a_smaller_page_size_scales_the_boxes_or_is_refused():
    pages = [Page(np.empty((2000, 1), "u1"), np.array([[0, 0, 30, 30]]), np.array([0]))]
    assert sizing.design_for_pages(pages, ["a"], page_px=1000).zoom == 0.5
    with pytest.raises(InputError, match="raise --page-px"):
        sizing.design_for_pages(pages, ["a"], page_px=600)


def test_the_models_name_and_place_do_not_disturb_the_crops(tmp_path):
    for folder in ("positive", "eye", "negative"):
        (tmp_path / folder).mkdir()
        cv2.imwrite(str(tmp_path / folder / "a.png"), drawings.blank(40))
    material = recipe._from_crops(find_examples(tmp_path), Settings(paper=True), "eye")
    assert (material.design.labels, len(material.positives)) == (["eye"], 2)
    with pytest.raises(InputError, match="put the model outside"):
        commands.train(tmp_path, tmp_path / "model")


def test_a_job_does_not_go_on_from_the_checkpoint_of_one_with_another_start(tmp_path, monkeypatch):
    shapes.write_pages(tmp_path, 1, seed=0)
    checkpoints = []

    def interrupt(net, design, maker, plan, checkpoint, report):
        checkpoints.append(checkpoint)
        raise KeyboardInterrupt

    monkeypatch.setattr(training, "train_net", interrupt)
    for name in ("circles", "circles", "diagrams"):
        with pytest.raises(KeyboardInterrupt):
            train_model(find_examples(tmp_path), Settings(start=find_model("lines", name)), tmp_path / "mine")
    assert checkpoints[0] == checkpoints[1] != checkpoints[2]


def test_generated_pages_suit_the_circles_model(tmp_path):
    shapes.write_pages(tmp_path, 4, seed=5)
    assert f_on_pages(LineDetector("circles", threads=1), tmp_path) > 0.75


def test_unusable_examples_are_named(tmp_path):
    with pytest.raises(InputError, match="neither a COCO file nor"):
        find_examples(tmp_path)
    (tmp_path / "crops" / "Negatives").mkdir(parents=True)
    with pytest.raises(InputError, match="no pictures"):
        find_examples(tmp_path / "crops")
    cv2.imwrite(str(tmp_path / "crops" / "Negatives" / "a.png"), drawings.blank(9))
    with pytest.raises(InputError, match="needs a folder positive/"):
        find_examples(tmp_path / "crops")
    pages = find_examples(drawings.write_pages(tmp_path / "pages", [0], ["ring"], ["ring"]))
    with pytest.raises(InputError, match="the labels are: ring"):
        train_model(pages, Settings(labels=["rong"]), tmp_path / "model")
    empty = find_examples(drawings.write_pages(tmp_path / "empty", [0], ["ring"], []))
    with pytest.raises(InputError, match="nothing to learn"):
        train_model(empty, Settings(), tmp_path / "model")
    with pytest.raises(InputError, match="too small"):
        sizing.design_for_pages(
            [Page(drawings.blank(99), np.array([[0.1, 0.1, 0.2, 0.2]]), np.array([0]))], ["a"]
        )
    assert not (tmp_path / "model").exists()
