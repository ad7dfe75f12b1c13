"""Times a model's files against one another on this machine, and keeps the ranking for `auto`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from edgekit.cards import CARD_NAME, Model, find_model, read_card, shipped_names
from edgekit.config import Config
from edgekit.device.layout import write_whole
from edgekit.engine import rankings_file, read_rankings
from edgekit.errors import ModelError
from edgekit.sources.demo import CUES, FPS, demo_frames
from edgekit.store import Store

TASKS = ("captions", "style", "lines")
PRECISIONS = ("int8", "float")
MIN_ROUNDS, MAX_ROUNDS, BUDGET_S = 3, 60, 2.0


class Timing(NamedTuple):
    backend: str
    precision: str
    ms: float
    """For one frame, with preparation and decoding: the best round, since the service may be running too."""


def sample_frame() -> np.ndarray:
    """A frame of the demo that shows one caption."""
    return next(islice(demo_frames(), round(CUES[0][0] * FPS), None))


def models_in_use(config: Config) -> list[Model]:
    """Those that `run` would load."""
    style = find_model("style", config.style.model) if config.style.model else None
    with Store(config.data, missing_ok=True) as store:
        style = style or store.style_model() or find_model("style", "default")
    return [
        *([find_model("captions", config.captions.model)] if config.captions.enabled else []),
        style,
        *([find_model("lines", config.lines.model)] if config.lines.model else []),
    ]


def models_named(name: str) -> list[Model]:
    """The shipped models of this name, or the one at this path."""
    if tasks := [task for task in TASKS if name in shipped_names(task)]:
        return [find_model(task, name) for task in tasks]
    path = Path(name)
    if not path.exists():
        raise ModelError(f"{name}: no such model")
    card = read_card((path if path.is_dir() else path.parent) / CARD_NAME)
    return [find_model(card.task, path)]


def load(model: Model, backend: str, threads: int) -> Callable[[np.ndarray], Any]:
    """The call that a run makes for each frame."""
    import edgekit

    if model.card.task not in TASKS:
        raise ModelError(f"{model.folder}: only {', '.join(TASKS)} models can be timed")
    path, options = model.folder / (model.chosen_file or ""), {"backend": backend, "threads": threads}
    if model.card.task == "style":
        return edgekit.StyleEncoder(path, **options).encode
    if model.card.task == "captions":
        return edgekit.CaptionDetector(path, **options).detect
    return edgekit.LineDetector(path, **options).detect


def time_model(model: Model, backends: Sequence[str], threads: int = 1) -> list[Timing]:
    """Fastest first. The files take turns, so that heat and other load fall on all of them."""
    frame, calls = sample_frame(), {}
    for backend, precision in product(backends, PRECISIONS):
        if (name := f"net.{precision}.{backend}") in model.card.files:
            calls[backend, precision] = partial(
                load(replace(model, chosen_file=name), backend, threads), frame
            )
            calls[backend, precision]()
    times_ms: dict[tuple[str, str], list[float]] = {variant: [] for variant in calls}
    end_s = time.monotonic() + BUDGET_S
    for rounds in range(MAX_ROUNDS):
        if rounds >= MIN_ROUNDS and time.monotonic() > end_s:
            break
        for variant, call in calls.items():
            start_s = time.perf_counter()
            call()
            times_ms[variant].append(1000 * (time.perf_counter() - start_s))
    timings = (Timing(*variant, round(min(each), 3)) for variant, each in times_ms.items())
    return sorted(timings, key=lambda timing: timing.ms)


def keep_ranking(model: Model, timings: Sequence[Timing]) -> None:
    rankings = {**read_rankings(), model.identity: [timing[:2] for timing in timings]}
    write_whole(rankings_file(), msgspec.json.encode(rankings))
