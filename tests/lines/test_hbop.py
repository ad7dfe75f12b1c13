import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.cards import find_model
from edgekit.errors import EdgekitError, InputError
from edgekit.lines.hbop import HbopExtractor, Voter
from edgekit.lines.ink import INK_LEVEL, darkness
from edgekit.lines.thinning import thin
from edgekit.lines.windows import Integrals
from edgekit_export.lines.extractor import export_extractor
from tests.lines import drawings, oracle

BACKENDS = ["onnx", "tflite"]


def tangle(seed, size=150):
    random, page = np.random.default_rng(seed), drawings.blank(size)
    for _ in range(6):
        x, y, radius, pen = random.integers((0, 0, 5, 1), (size, size, size // 2, 4)).tolist()
        cv2.circle(page, (x, y), radius, 0, pen)
        cv2.line(page, *random.integers(size, size=(2, 2)).tolist(), 0, pen)
    return page


def test_the_oracle_derives_twelve_patterns():
    assert np.bincount([direction for *_, direction in oracle.patterns()]).tolist() == [1, 2] * 4


@given(st.integers(0, 2**32), st.integers(1, 12), st.sampled_from([1, 7, 63, 64, 65, 128]), st.floats(0.2, 1))
def test_thinning_matches_the_oracle_and_keeps_pieces_whole(seed, height, width, density):
    ink = np.random.default_rng(seed).random((height, width)) < density
    lines = thin(ink)
    assert (lines == oracle.thin(ink)).all()
    assert cv2.connectedComponents(lines.view("u1"))[0] == cv2.connectedComponents(ink.view("u1"))[0]


def test_a_fill_too_thick_to_thin_keeps_its_rim():
    lines = thin(np.pad(np.ones((60, 60), bool), 5), max_rounds=3)
    assert not lines[15:55, 15:55].any()
    assert lines[35].sum() == lines[:, 35].sum() == 2


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("cells", "size"), [(5, 150), (3, 50), (7, 50), (1, 64), (32, 150)])
def test_descriptor_matches_the_oracle(backend, cells, size):
    page = tangle(cells, size)
    expected = oracle.histograms(oracle.votes(oracle.thin(page == 0)), cells)
    found = HbopExtractor(cells=cells, size_px=size, backend=backend).describe(page)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_page_votes_and_integral_images_match_the_oracle(backend):
    ink = np.random.default_rng(0).random((160, 200)) < 0.45  # more line pixels than one block
    dark, expected, voter = ink * np.uint8(200), oracle.votes(thin(ink)), Voter(backend)
    assert (voter.count(dark, 4) == expected.reshape(40, 4, 50, 4, 8).sum(axis=(1, 3))).all()
    found = Integrals(voter, dark).hbop(np.array([[30, 20, 64], [-5, 120, 50]]), 5)
    np.testing.assert_allclose(found[0], oracle.histograms(expected[20:84, 30:94], 5), atol=1e-6)
    over_the_edge = np.pad(expected[120:, :45], ((0, 10), (5, 0), (0, 0)))
    np.testing.assert_allclose(found[1], oracle.histograms(over_the_edge, 5), atol=1e-6)


def test_a_fresh_export_gives_what_the_shipped_one_does(tmp_path):
    assert export_extractor(tmp_path).card.files.keys() == find_model("hbop", "default").card.files.keys()
    for file in ("descriptor.float.onnx", "descriptor.int8.tflite"):
        assert HbopExtractor(tmp_path / file).encode(tangle(0)) == HbopExtractor().encode(tangle(0))


@pytest.mark.parametrize(
    "change",
    [
        lambda page: 255 - page,
        lambda page: page // 4 + 190,
        lambda page: 200 - page // 2,
        drawings.photographed,
        lambda page: 255 - drawings.photographed(page),
    ],
    ids=["inverted", "faint", "chalk", "photographed", "negative of a photo"],
)
def test_ink_is_the_same_in_any_light(change):
    page = tangle(1, 300)
    assert np.mean((darkness(change(page)) > INK_LEVEL) != (page == 0)) < 0.003


def test_hairlines_of_a_large_page_survive_shrinking():
    page = drawings.blank(3000)
    page[900] = page[:, 2700] = 0
    cells = HbopExtractor().describe(page).reshape(5, 5, 8)
    assert [*cells[1, :4, 0], *cells[2:, 4, 4]] == [1] * 7


@pytest.mark.parametrize("shade", [0, 20, 128, 255])
@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (400, 300)])
def test_a_plain_picture_has_no_lines(shade, shape):
    assert not HbopExtractor().describe(np.full((*shape, 3), shade, np.uint8)).any()


def test_the_grain_of_an_empty_sheet_is_no_line():
    assert not HbopExtractor().describe(drawings.photographed(drawings.blank(900))).any()


def test_wrong_arrays_and_grids_are_refused():
    with pytest.raises(InputError, match="uint8"):
        HbopExtractor().describe(np.zeros((9, 9)))
    for settings in ({"cells": 0}, {"cells": 33}, {"size_px": 10}, {"size_px": 5000}):
        with pytest.raises(EdgekitError, match="grid"):
            HbopExtractor(**settings)


def test_command_prints_the_values_and_names_bad_files(edgekit, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), tangle(2))
    (tmp_path / "b.png").write_text("no picture")
    result = edgekit("hbop", tmp_path, "--json", status=1)
    assert "b.png" in result.stderr
    assert json.loads(result.stdout) == {
        "path": str(tmp_path / "a.png"),
        "hbop": pytest.approx(HbopExtractor().describe(tangle(2)).tolist(), abs=1e-6),
    }
    assert len(json.loads(edgekit("hbop", tmp_path / "a.png", "--json", "--cells", 7).stdout)["hbop"]) == 392


@pytest.mark.parametrize("shape", [(140, 1200), (1080, 1920), (290, 800), (200, 2000), (400, 3000)])
def test_hairlines_of_both_directions_survive_in_an_oblong(shape):
    page = drawings.blank(*shape)
    page[shape[0] // 2] = page[:, shape[1] // 10 :: shape[1] // 5 + 1] = 0
    cells = HbopExtractor().describe(page).reshape(5, 5, 8)
    assert min(cells[..., 4].min(), cells[2, :, 0].min()) > 0.3
