import json
import re
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit import CaptionDetector
from edgekit.cards import CARD_NAME, MAX_CARD_BYTES, SHIPPED, find_model, read_card
from edgekit.errors import ModelError

CARD = json.loads((SHIPPED / "captions/paper" / CARD_NAME).read_text())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(SHIPPED / "captions/paper", tmp_path_factory.mktemp("cards") / "model")


@pytest.mark.parametrize("path", sorted(SHIPPED.glob(f"*/*/{CARD_NAME}")), ids=lambda path: str(path.parent))
def test_a_shipped_model_is_whole_and_says_where_it_came_from(path):
    model = find_model(path.parent.parent.name, path.parent.name)
    endings = [f"{precision}.{kind}" for precision in ("float", "int8") for kind in ("onnx", "tflite")]
    assert set(model.card.files) == {f"{graph}.{end}" for graph in model.card.input_shapes for end in endings}
    assert all(model.read(name) for name in model.card.files)
    assert model.card.command.startswith("edgekit-export ")
    assert not re.search(r"(^|\s)/", model.card.command)
    assert all(credit.licence != "not stated" for credit in model.card.training_data)


def test_a_model_is_found_by_folder_card_or_file():
    shipped = find_model("captions", "paper")
    for path in (shipped.folder, shipped.folder / CARD_NAME, shipped.folder / "net.int8.onnx"):
        assert find_model("captions", path).identity == shipped.identity


def test_the_wrong_model_is_named():
    with pytest.raises(ModelError, match=r"no such captions model.*default"):
        find_model("captions", "best")
    with pytest.raises(ModelError, match="this is a captions model, not a style model"):
        find_model("style", SHIPPED / "captions/paper")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(CARD | {"format": 2, "files": 7}), "newer edgekit"),
        (json.dumps(CARD | {"files": {"../net.int8.onnx": "0"}}), "not a model card"),
        ("", "not a model card"),
        ('{"x":' + "[" * 100_000, "not a model card"),
        (" " * (MAX_CARD_BYTES + 1), "at most 4 MiB"),
    ],
    ids=["newer", "outside", "empty", "deep", "large"],
)
def test_a_bad_card_is_refused(folder, content, cause):
    (folder / CARD_NAME).write_text(content)
    with pytest.raises(ModelError, match=cause):
        read_card(folder / CARD_NAME)


def test_a_card_saved_by_notepad_reads_the_same(folder):
    (folder / CARD_NAME).write_text(json.dumps(CARD, indent=1), "utf-8-sig", newline="\r\n")
    assert read_card(folder / CARD_NAME) == find_model("captions", "paper").card


@given(st.sampled_from([*CARD, "preparation.area_px", "preparation.method", "thresholds.theta"]), JSON)
def test_any_value_in_a_card_works_or_is_refused(folder, key, value):
    card = json.loads(json.dumps(CARD))
    outer, _, inner = key.partition(".")
    card[outer] = card[outer] | {inner: value} if inner else value
    (folder / CARD_NAME).write_text(json.dumps(card))
    with suppress(ModelError):
        width, height = CaptionDetector(folder).working_size(1920, 1080)
        assert 32 <= height <= width <= 4096
