"""The default detector's decoding, against the targets that training sets."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgekit.boxes import ious
from edgekit.captions import lines
from edgekit.captions.detector import as_captions, shrink, working_size
from edgekit_export.captions import targets
from edgekit_export.captions.generator.materials import Frame

SIZE = 640, 352


def decoded(rects, erased=None):
    """What a perfect net would find."""
    taught = targets.make_targets(Frame(np.zeros((SIZE[1], SIZE[0], 3), np.uint8), rects))
    cells = np.ones(taught.shape, np.float32)
    cells[..., lines.CORE] = taught[..., targets.KIND] == targets.CAPTION_CORE
    cells[..., lines.EDGES] = (taught[..., targets.DISTANCES] - 1.0) / 254
    if erased:
        cells[erased] = 0
    output = cells.reshape(44, 2, 80, 2, 6).transpose(0, 2, 1, 3, 4).reshape(44, 80, 24)
    return [caption.box for caption in as_captions(*lines.decode(output, {"core": 0.5}), 0.5, SIZE, SIZE)]


@given(st.integers(0, 60), st.integers(0, 60), st.integers(8, 60), st.integers(16, 220), st.booleans())
def test_a_line_comes_back_to_the_pixel(x, y, thickness, extra, vertical):
    rect = (x, y, thickness, thickness + extra) if vertical else (x, y, thickness + extra, thickness)
    [box] = decoded([rect])
    assert np.abs(np.subtract(box, rect)).max() <= 1


@given(st.integers(10, 40), st.integers(1, 12), st.integers(0, 7))
def test_stacked_lines_stay_apart(height, gap, y):
    rects = [(50, y + row * (height + gap), 400 - 30 * row, height) for row in range(3)]
    assert (np.diag(ious(decoded(rects), rects)) > 0.9).all()


def test_a_core_broken_at_a_space_is_one_line():
    rect = (100, 200, 400, 30)
    [box] = decoded([rect], erased=np.s_[:, 70])
    assert ious([box], [rect]) > 0.9


@given(st.integers(1, 12_000), st.integers(1, 12_000))
def test_any_frame_has_a_working_size_that_the_net_takes(width, height):
    size = working_size(width, height, 640 * 352)
    assert all(side % 32 == 0 and 32 <= side <= 4096 for side in size)
    assert size[0] * size[1] < 2 * 640 * 352


def test_shrinking_4k_keeps_every_thin_stroke():
    for column in range(100, 112):
        frame = np.zeros((2160, 3840, 3), np.uint8)
        frame[:, column : column + 7] = 255
        assert shrink(frame, SIZE).max() > 40
