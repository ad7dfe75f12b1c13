"""The paper's method, against its equations applied pixel by pixel."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgekit.captions import patches
from edgekit.cards import find_model
from edgekit.engine import Engine


def oracle_scores(patch_scores):
    rows, columns = patch_scores.shape
    summed = np.zeros((4 * rows + 16, 4 * columns + 16))
    for (row, column), score in np.ndenumerate(patch_scores):
        summed[4 * row : 4 * row + 20, 4 * column : 4 * column + 20] += score
    weighted = np.zeros_like(summed)
    for (y, x), score in np.ndenumerate(summed):
        weighted[y, x] = max(summed[:, x].sum(), summed[y].sum()) * score
    return summed, weighted


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 7))
def test_block_scores_equal_the_papers_pixel_scores(seed, rows, columns):
    scores = np.random.default_rng(seed).random((rows, columns))
    for ours, theirs in zip(patches.weighted_scores(scores), oracle_scores(scores), strict=True):
        np.testing.assert_allclose(np.kron(ours, np.ones((4, 4))), theirs, rtol=1e-4)


def test_one_pass_scores_each_sliding_patch():
    engine = Engine(find_model("captions", "paper"), precision="float")
    frame = np.random.default_rng(0).integers(0, 2, (1, 32, 40, 3), dtype=np.uint8) * 255
    for (row, column), score in np.ndenumerate(engine.run(frame)[0][0, ..., 0]):
        patch = frame[:, 4 * row : 4 * row + 20, 4 * column : 4 * column + 20].copy()
        assert abs(engine.run(patch)[0].item() - score) < 1e-4


def test_rows_are_split_where_their_cosine_falls():
    white = np.zeros((9, 40), np.uint8)
    white[:4], white[4:, :10] = 1, 1  # the cosine at the step is 10 / √(40 · 10)
    assert patches.split_rows(white, theta=0.5) == [(0, 4), (4, 9)]
    assert patches.split_rows(white, theta=0.49) == [(0, 9)]


def test_a_band_of_patches_becomes_one_rectangle():
    scores = np.zeros((40, 80, 1), np.float32)
    scores[20:28, 10:60] = 1
    [edges], [score] = patches.decode(scores, {"theta": 0.6})
    assert np.abs(edges - (48, 88, 248, 120)).max() <= 4 and score > 0.7
