import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgekit.errors import InputError
from edgekit.style.layout import MAX_CODES, lay_out


@settings(max_examples=25)
@given(st.integers(0, 40), st.sampled_from([1, 2, 5, 100]))
def test_every_code_gets_its_own_cell_on_a_compact_grid(count, different):
    random = np.random.default_rng(count)
    codes = random.integers(0, 256, (different, 48), np.uint8)[random.integers(different, size=count)]
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        cells = lay_out(codes)
    assert len(set(map(tuple, cells.tolist()))) == count
    assert cells.min(initial=0) == 0
    assert np.prod(cells.max(axis=0, initial=0) + 1) <= 2 * count + 4


def test_neighbouring_cells_share_a_style_and_the_layout_repeats():
    random, styles = np.random.default_rng(0), np.arange(160) % 8
    codes = (random.normal(128, 20, (8, 48))[styles] + random.normal(0, 12, (160, 48))).astype(np.uint8)
    cells = lay_out(codes)
    beside = np.abs(cells[:, None] - cells).sum(axis=2) == 1
    assert (styles[:, None] == styles)[beside].mean() > 0.8
    assert (lay_out(codes) == cells).all()


def test_too_many_codes_are_refused():
    with pytest.raises(InputError, match="at most 4,000"):
        lay_out(np.zeros((MAX_CODES + 1, 48), np.uint8))
