"""Lays codes out on a grid by style: t-SNE (van der Maaten and Hinton, 2008), then a cell for each."""

import math

import numpy as np

from edgekit.errors import InputError

MAX_CODES = 4000
"""t-SNE compares every pair, and more thumbnails than this are too many to look at."""

_PERPLEXITY = 30
_EARLY_STEPS, _STEPS = 100, 400
_CELLS_PER_CODE = 1.5  # the empty cells are the gaps between styles
_ASPECT = 1.5


def require_few(count: int) -> None:
    if count > MAX_CODES:
        raise InputError(f"a map can show at most {MAX_CODES:,} records, not {count:,}")


def lay_out(codes: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """A different (column, row) for each row of codes. The same codes always get the same layout.

    `weights` is a factor on each byte, from `colour.byte_weights`.
    """
    require_few(len(codes))
    if len(codes) < 4:
        return np.stack([np.arange(len(codes)), np.zeros(len(codes), int)], axis=1)
    return to_grid(embed(codes * np.asarray(weights, np.float64)))


def _affinities(values: np.ndarray) -> np.ndarray:
    """How likely each pair is to be neighbours, when each point has about _PERPLEXITY of them."""
    count = len(values)
    perplexity = min(_PERPLEXITY, max(2, (count - 1) / 4))
    values = values.astype(np.float32)
    lengths = np.square(values).sum(axis=1)
    squares = lengths[:, None] + lengths - 2 * values @ values.T
    np.fill_diagonal(squares, np.inf)
    reach = min(count - 1, 3 * _PERPLEXITY)
    nearest = np.argpartition(squares, reach - 1, axis=1)[:, :reach]
    gaps = np.take_along_axis(squares, nearest, axis=1)
    gaps -= gaps.min(axis=1, keepdims=True)
    gaps /= gaps.mean(axis=1, keepdims=True) + 1e-6
    log_sharpness = np.zeros((count, 1), np.float32)
    for halving in range(16):
        shares = np.exp(-gaps * np.exp(log_sharpness))
        shares /= shares.sum(axis=1, keepdims=True)
        entropy = -(shares * np.log(shares + 1e-12)).sum(axis=1, keepdims=True)
        log_sharpness += np.sign(entropy - math.log(perplexity)) * 4 / 2**halving
    affinities = np.zeros((count, count), np.float32)
    # Tiny shares would become denormal numbers, which are slow.
    np.put_along_axis(affinities, nearest, np.where(shares > 1e-9, shares, 0), axis=1)
    return (affinities + affinities.T) / (2 * count)


def embed(values: np.ndarray) -> np.ndarray:
    """A point in the plane for each row. It starts from the principal axes, which keeps the broad order."""
    count, centred = len(values), values - values.mean(axis=0)
    affinities = _affinities(centred)
    points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    jitter = np.random.default_rng(0).normal(0, 1e-6, points.shape)  # parts equal codes
    points = (points * 1e-4 / (points.std() + 1e-9) + jitter).astype(np.float32)
    velocity, ones = np.zeros_like(points), np.ones((count, 1), np.float32)
    closeness, forces = np.empty_like(affinities), np.empty_like(affinities)
    for step in range(_STEPS):
        exaggeration, momentum = (12, 0.5) if step < _EARLY_STEPS else (1, 0.8)
        # One product gives 1 + the squared distance of every pair.
        lengths = np.square(points).sum(axis=1, keepdims=True)
        np.matmul(
            np.hstack([-2 * points, lengths + 1, ones]), np.hstack([points, ones, lengths]).T, closeness
        )
        np.reciprocal(closeness, closeness)
        np.fill_diagonal(closeness, 0)
        np.multiply(closeness, -1 / (exaggeration * float((closeness @ ones).sum())), forces)
        forces += affinities
        forces *= closeness
        pulls = forces @ np.hstack([points, ones])
        velocity = momentum * velocity + count * (pulls[:, :2] - pulls[:, 2:] * points)
        points += velocity
        points -= points.mean(axis=0)
    return points


def to_grid(points: np.ndarray) -> np.ndarray:
    """Gives each point its own cell, and keeps neighbours together.

    Blanks stand in for the cells that are furthest from any point. Points and blanks are then halved again
    and again, across the longer side of what is left of the grid.
    """
    rows = math.ceil(math.sqrt(len(points) * _CELLS_PER_CODE / _ASPECT))
    columns = math.ceil(len(points) * _CELLS_PER_CODE / rows)
    places = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-12) * [columns - 1, rows - 1]
    centres = np.indices((columns, rows)).reshape(2, -1).T
    emptiness = [np.square(places - centre).sum(axis=1).min() for centre in centres]
    places = np.concatenate([places, centres[np.argsort(emptiness, kind="stable")[len(points) :]]])
    cells = np.empty((len(places), 2), int)
    pending = [(np.arange(len(places)), np.zeros(2, int), np.array([columns, rows]))]
    while pending:
        members, corner, size = pending.pop()
        if len(members) == 1:
            cells[members] = corner
            continue
        axis = int(size.argmax())
        cut = np.eye(2, dtype=int)[axis] * (size[axis] // 2)
        first_size = np.where(cut, cut, size)
        members = members[np.argsort(places[members, axis], kind="stable")]
        first, second = np.split(members, [first_size.prod()])
        pending += [(first, corner, first_size), (second, corner + cut, size - cut)]
    return cells[: len(points)] - cells[: len(points)].min(axis=0)
