import json
import shutil

import cv2
import numpy as np
import pytest

from edgekit import LineDetector
from edgekit.cards import find_model
from edgekit.errors import InputError, ModelError
from edgekit.lines.search import nearest_shapes
from edgekit.lines.windows import mean_shift
from edgekit.store import Store
from edgekit_export.matching import match
from tests.lines import drawings


def process_diagram():
    """Start, a gateway and a task, joined by arrows."""
    page = drawings.blank(900, 1400)
    boxes = {"event": drawings.draw(page, "ring", (300, 400), 22), "task": [580, 360, 150, 80]}
    boxes["gateway"] = drawings.draw(page, "diamond", (450, 400), 28)
    cv2.rectangle(page, boxes["task"], 0, 2)
    cv2.polylines(page, np.array([[(441, 391), (459, 409)], [(459, 391), (441, 409)]]), False, 0, 2)
    for start, end in ((322, 422), (478, 580)):
        cv2.arrowedLine(page, (start, 400), (end, 400), 0, 2)
    cv2.putText(page, "send bill", (600, 408), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 0, 1)
    return page, boxes


def assert_found(objects, boxes, factor=1):
    assert sorted(found.label for found in objects) == sorted(boxes)
    for found in objects:
        assert match([found.box], [np.multiply(boxes[found.label], factor)]).hits


@pytest.mark.parametrize("backend", ["onnx", "tflite"])
@pytest.mark.parametrize("change", [np.copy, drawings.photographed, np.invert])
def test_diagrams_in_any_light(backend, change):
    page, boxes = process_diagram()
    image = cv2.cvtColor(change(page), cv2.COLOR_GRAY2BGR)
    assert_found(LineDetector("diagrams", backend=backend, threads=1).detect(image), boxes)


@pytest.mark.parametrize("factor", [0.5, 0.8, 3])
def test_diagrams_at_any_resolution(factor):
    page, boxes = process_diagram()
    scan = cv2.resize(page, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    assert_found(LineDetector("diagrams", threads=1).detect(scan), boxes, factor)


def test_a_cutting_and_a_reduced_copy():
    page, boxes = process_diagram()
    detector = LineDetector("diagrams", threads=1)
    assert_found(detector.detect(page[:500, :780]), boxes)
    assert_found(detector.detect(page, original=(2800, 1800)), boxes, 2)


def test_circles_of_every_size_among_other_shapes():
    page = drawings.blank(700, 900)
    rings = [drawings.draw(page, "ring", *at) for at in (((40, 40), 11), ((150, 90), 45), ((600, 400), 220))]
    for kind, centre in (("square", (190, 130)), ("diamond", (100, 400)), ("left", (600, 400))):
        drawings.draw(page, kind, centre, 40)
    result = match([found.box for found in LineDetector("circles", threads=1).detect(page)], rings)
    assert (result.false, result.missed) == ([], [])


@pytest.mark.parametrize("name", ["circles", "diagrams"])
def test_blank_solid_and_tiny_pages_have_no_objects(name):
    detector = LineDetector(name, threads=1)
    pages = [
        np.full((*shape, 3), shade, "u1")
        for shade in (0, 99, 255)
        for shape in ((1, 1), (2, 5000), (700, 500))
    ]
    for page in (*pages, drawings.photographed(drawings.blank(600)), np.eye(3, dtype="u1") * 255):
        assert detector.detect(page) == []


def test_mean_shift_gives_one_box_for_each_cluster_and_label():
    cluster = np.array([(x, y, 50) for x in (95, 100, 105) for y in (35, 40, 45)])
    windows = np.r_[cluster, cluster, [(300, 300, 25)]]
    boxes, scores, labels = mean_shift(windows, np.ones(19), np.array([0] * 9 + [1] * 9 + [0]))
    np.testing.assert_allclose(boxes, [(100, 40, 50, 50), (100, 40, 50, 50), (300, 300, 25, 25)])
    assert labels.tolist() == [0, 1, 0]
    assert scores[0] > 0.5 > scores[2]


def test_a_card_with_absurd_sizes_is_refused(tmp_path):
    folder = shutil.copytree(find_model("lines", "circles").folder, tmp_path / "model")
    card = json.loads((folder / "card.json").read_text())
    card["preparation"]["page_px"] = 10**6
    (folder / "card.json").write_text(json.dumps(card))
    with pytest.raises(ModelError, match="page_px"):
        LineDetector(folder)


def test_command_gives_boxes_of_the_original_and_draws_them(edgekit, tmp_path):
    page, boxes = process_diagram()
    cv2.imwrite(str(tmp_path / "scan.jpg"), cv2.resize(page, None, fx=3, fy=3))
    result = edgekit(
        "lines", tmp_path / "scan.jpg", "--model", "diagrams", "--json", "--draw", tmp_path / "marked"
    )
    objects = json.loads(result.stdout)["objects"]
    assert sorted(objects[0]) == ["box", "label", "score"]
    assert len(match([found["box"] for found in objects], np.multiply(list(boxes.values()), 3)).hits) == 3
    marked = cv2.imread(str(tmp_path / "marked" / "scan.jpg")).astype(int)
    assert (marked[..., 2] - marked[..., 0] > 100).any()


def test_run_stores_shapes_and_objects_and_search_ranks_by_shape(edgekit, tmp_path):
    (tmp_path / "art").mkdir()
    for kind in drawings.OUTLINES:
        page = drawings.blank(300)
        drawings.draw(page, kind, (150, 150), 100)
        cv2.imwrite(str(tmp_path / "art" / f"{kind}.png"), page)
    data = "--data", tmp_path / "store", "--json"
    printed = edgekit("run", tmp_path / "art", "--lines-model", "circles", *data).stdout
    stored = [record for record in map(json.loads, printed.splitlines()) if record["kind"] == "picture"]
    (ring,) = [record for record in stored if record["objects"]]
    assert ring["source"].endswith("ring.png")
    assert {len(record["hbop"]) for record in stored} == {400}

    def search(like, *options):
        result = edgekit("search", "--like", like, "--by", "shape", *options, *data)
        return [json.loads(line) for line in result.stdout.splitlines()]

    chalk = drawings.blank(500)
    drawings.draw(chalk, "ring", (252, 248), 168, pen=6)
    cv2.imwrite(str(tmp_path / "chalk.jpg"), 255 - chalk)
    assert search(tmp_path / "chalk.jpg")[0]["id"] == ring["id"]
    hits = search(ring["id"])
    assert hits[:2] == search(tmp_path / "art" / "ring.png", "--limit=2", "--box=0,0,300,300")
    assert [hit["distance"] == 0 for hit in hits] == [True] + [False] * 4
    with Store(tmp_path / "store") as store:
        for box in [(0, 0, 301, 300), (-50, 0, 340, 300), (9, 9, 0, 9)]:
            with pytest.raises(InputError, match="does not lie inside the 300 × 300"):
                nearest_shapes(store, ring["id"], box=box)
