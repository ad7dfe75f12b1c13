import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.errors import EdgekitError
from edgekit.style import index as index_module
from edgekit.style.index import CodeIndex

KEYS = st.lists(st.integers(0, 60), max_size=25)


@given(
    st.lists(st.tuples(st.sampled_from(["add", "add", "remove"]), KEYS), max_size=8),
    st.sampled_from([0, 0.3, 1, 7]),
    st.none() | KEYS,
    st.integers(0, 12),
)
def test_nearest_is_exact_after_any_changes(changes, weight, among, count):
    random, held = np.random.default_rng(0), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index_module, "_PART_CODES", 8)
        index = CodeIndex(colour_bytes=14)
        for change, keys in changes:
            if change == "add":
                codes = random.integers(0, 256, (len(keys), 48), np.uint8)
                index.add(keys, codes.tobytes())
                held.update(zip(keys, codes, strict=True))
            else:
                index.remove(keys)
                held = {key: code for key, code in held.items() if key not in keys}
    query = random.integers(0, 256, 48, np.uint8)
    weights = np.array([1] * 34 + [weight] * 14)
    distances = {key: np.linalg.norm((code - query.astype(float)) * weights) for key, code in held.items()}
    wanted = sorted((key for key in held if among is None or key in among), key=distances.get)[:count]
    found = index.nearest(query.tobytes(), count, colour_weight=weight, among=among)
    assert len(index) == len(held)
    assert found == [(key, pytest.approx(distances[key])) for key in wanted]


def test_old_keys_do_not_fragment_the_index(monkeypatch):
    monkeypatch.setattr(index_module, "_PART_CODES", 100)
    index = CodeIndex()
    index.add(range(0, 600, 2), bytes(300 * 48))
    for key in np.random.default_rng(0).permutation(600):
        index.remove([key])
        index.add([key], bytes([1] * 48))
    assert len(index) == 600
    assert len(index._parts) <= 12


@pytest.mark.parametrize(
    ("colour_bytes", "weight", "message"),
    [(0, 0.5, "cannot be weighted"), (14, -1, "from 0 to 100"), (14, float("nan"), "from 0 to 100")],
)
def test_unusable_colour_weights_are_refused(colour_bytes, weight, message):
    with pytest.raises(EdgekitError, match=message):
        CodeIndex(colour_bytes).nearest(bytes(48), 1, colour_weight=weight)
