"""Reading COCO files as labelling tools save them, and scoring against them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.errors import InputError
from edgekit.pictures import write_picture
from edgekit_export.captions.inputs import labelled_frames
from edgekit_export.coco import Label, read_coco
from edgekit_export.matching import match

BOXES = st.lists(st.tuples(*[st.integers(0, 30)] * 2, *[st.integers(1, 30)] * 2), max_size=6)


def coco(image=None, note=None, category=None):
    return {
        "images": [{"id": 0, "file_name": "字幕 1.jpg", "width": 200, "height": 100} | (image or {})],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [10, 20, 30, 40]} | (note or {})],
        "categories": [{"id": 1, "name": "caption"} | (category or {})],
    }


def saved(folder, content, encoding="utf-8"):
    (folder / "images").mkdir()
    (folder / "images/字幕 1.jpg").touch()
    text = content if isinstance(content, str) else json.dumps(content, indent=2, ensure_ascii=False)
    (folder / "result.json").write_text(text, encoding, newline="\r\n")
    return folder


@pytest.mark.parametrize(
    "content",
    [
        coco(),
        coco(image={"file_name": "C:\\Users\\x\\images\\字幕 1.jpg"}),
        coco(image={"file_name": "/data/upload/3/字幕 1.jpg", "width": None, "height": None}),
        coco(image={"file_name": "/data/local-files/?d=%E5%AD%97%E5%B9%95%201.jpg"}),
        coco(image={"file_name": "字幕 1.png"}),
        coco(image={"id": "0"}, note={"category_id": "1", "bbox": ["10", "20.0", 30.0, 40]}),
        coco(note={"bbox": [40, 60, -30, -40], "iscrowd": 0, "segmentation": [], "attributes": {}}),
        coco(image={"width": 400, "height": 200}, note={"bbox": [20, 40, 60, 80], "iscrowd": None}),
        coco(category={"name": " caption ", "supercategory": "none"}),
        coco(image={"file_name": "字幕 1.JPG"}, note={"iscrowd": 0.0}),
        coco(note={"bbox": [], "segmentation": [[10, 20, 40, 25, 30, 30], [15, 50, 20, 60, 12, 55]]}),
        coco() | {"annotations": [{"image_id": 0, "category_id": None, "bbox": []}, *coco()["annotations"]]},
    ],
)
def test_a_tools_habits_give_the_same_labels(tmp_path, content):
    [picture] = read_coco(saved(tmp_path, content, "utf-8-sig"))
    assert picture.path == tmp_path / "images/字幕 1.jpg"
    assert picture.labels_at(200, 100) == [Label("caption", (10, 20, 30, 40))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a COCO file"),
        (coco(note={"bbox": [1, 2, 3]}), r"annotations\[0\].bbox"),
        (coco(note={"bbox": ["nan", 2, 3, 4]}), r"annotations\[0\]"),
        (coco(note={"bbox": None, "segmentation": {"counts": "", "size": [1, 1]}}), r"annotations\[0\].bbox"),
        (coco(note={"bbox": []}), r"annotations\[0\].bbox"),
        (coco(note={"bbox": [0.1, 0.8, 0.5, 0.1]}), "fractions"),
        (coco(note={"category_id": 5}), "not listed"),
        (coco(image={"file_name": "other.jpg"}), "other.jpg"),
        (coco(image={"width": -200, "height": -100}), "width"),
        (coco() | {"images": [{"id": at, "file_name": f"{at}/字幕 1.jpg"} for at in (0, 1)]}, "but only"),
        (coco(image={"width": 100, "height": 200}), "EXIF rotation"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_coco(saved(tmp_path, content))[0].labels_at(200, 100)


def test_a_tools_other_json_files_are_passed_over(tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    assert read_coco(saved(tmp_path, coco(category={"name": 7})))[0].labels[0].name == "7"


def test_utf_16_is_read(tmp_path):
    assert read_coco(saved(tmp_path, coco(), "utf-16"))[0].labels


@pytest.mark.parametrize(
    ("place", "file_name"),
    [
        ("val/a.jpg", "a.jpg"),
        ("far/a.jpg", "{}/far/a.jpg"),
        ("val/a.JPG", "a.jpg"),
        ("images/が.jpg", "か\u3099.jpg"),
    ],
)
def test_pictures_are_found_from_an_annotations_folder(tmp_path, monkeypatch, place, file_name):
    for path in (tmp_path / place, labels := tmp_path / "annotations/instances_val.json"):
        path.parent.mkdir()
        path.write_text(json.dumps(coco(image={"file_name": file_name.format(tmp_path)})))
    monkeypatch.chdir(labels.parent)
    for given_as in (tmp_path, Path(labels.name)):
        assert read_coco(given_as)[0].path.samefile(tmp_path / place)


@pytest.mark.parametrize(("first", "crowd", "captions"), [("caption", 0, 0), ("subtitle", 1, 1)])
def test_a_logo_is_not_taken_for_the_only_category(tmp_path, first, crowd, captions):
    content = coco(category={"name": first})
    content["categories"].append({"id": 2, "name": "logo"})
    [note] = content["annotations"]
    content["annotations"] = [note] * captions + [note | {"category_id": 2, "iscrowd": crowd}]
    write_picture(saved(tmp_path, content) / "images/字幕 1.jpg", np.zeros((100, 200, 3), np.uint8))
    [(_, frame)] = labelled_frames(tmp_path)
    assert (len(frame.captions), len(frame.doubtful)) == (captions, 1)


@given(BOXES, BOXES)
def test_each_box_is_matched_once_at_most(found, truth):
    result = match(found, truth)
    assert sorted(result.hits + result.false) == list(range(len(found)))
    assert len(result.hits) + len(result.missed) == len(truth)
    assert not match(truth, truth).missed


def test_the_best_overlap_wins_and_its_double_is_false():
    result = match([(0, 0, 8, 10), (0, 0, 10, 10)], [(0, 0, 10, 10)])
    assert (result.hits, result.false) == ([1], [0])


def test_ignored_area_counts_once_where_regions_overlap():
    box = [(0, 0, 10, 10)]
    assert match(box, [], [(0, 0, 4, 10), (0, 0, 4, 10)]).false == [0]
    assert match(box, [], [(0, 0, 4, 10), (7, 0, 9, 10)]).false == []
