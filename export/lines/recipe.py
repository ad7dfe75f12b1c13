"""A whole training job: from crops or pages to an exported line detector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgekit.cards import Credit, Model
from edgekit.errors import InputError
from edgekit.lines.cells import WINDOW_PX
from edgekit.lines.design import Design
from edgekit.lines.hbop import HbopExtractor
from edgekit.pictures import read_picture
from edgekit_export.coco import LabelledPicture
from edgekit_export.lines import boosting, sheets, sizing
from edgekit_export.lines.examples import Crops, Page, choose_labels, labels_in, read_pages, within_memory
from edgekit_export.route import Graph, export_model

THRESHOLDS = {
    "page-net": {"score": 0.6, "crop": 0.35},
    "window-net": {"score": 0.7, "crop": 0.35},
    "paper": {"score": 0.5, "crop": 0.5},
}
_STEPS = {"page-net": 4000, "window-net": 2500, "paper": 200}
_SHEET_PX = {"page-net": 256, "window-net": 160}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `edgekit-export train lines`."""

    labels: Sequence[str] = ()
    paper: bool = False
    cells: int = 5
    minings: int = 2
    steps: int | None = None
    minutes: float | None = None
    page_px: int | None = None
    threshold: float | None = None
    start: Model | None = None
    seed: int = 0
    credits: Sequence[Credit] = ()
    command: str = ""


@dataclass(frozen=True)
class _Material:
    design: Design
    pages: list[Page]
    positives: Sequence[tuple[np.ndarray, int]] = ()
    negatives: Sequence[np.ndarray] = ()


def _from_pages(pictures: Sequence[LabelledPicture], settings: Settings) -> _Material:
    """Reads the pages twice, so that only one is ever held at its full size."""
    labels = choose_labels(labels_in(pictures), settings.labels)
    design = sizing.design_for_pages(
        read_pages(pictures, labels),
        labels,
        paper_cells=settings.paper * settings.cells,
        page_px=settings.page_px,
    )
    return _Material(design, within_memory(sizing.pyramid_pages(read_pages(pictures, labels), design)))


def _from_crops(crops: Crops, settings: Settings, name: str) -> _Material:
    def read(files: Sequence[str]) -> list[np.ndarray]:
        return [page.pixels for page in within_memory(Page(read_picture(f, grey=True).pixels) for f in files)]

    if list(crops.positives) == [""] and len(settings.labels) == 1:
        name = settings.labels[0]
    folders: dict[str, list[str]] = {}
    for label, files in crops.positives.items():
        folders.setdefault(label or name, []).extend(files)
    labels = choose_labels(list(folders), settings.labels)
    positives = [(grey, number) for number, label in enumerate(labels) for grey in read(folders[label])]
    negatives = read(
        [*crops.negatives, *(f for label in folders if label not in labels for f in folders[label])]
    )
    design = sizing.design_for_crops(
        [grey for grey, _ in positives],
        labels,
        paper_cells=settings.paper * settings.cells,
        page_px=settings.page_px,
    )
    # A negative several times the size of any object is a page to search, more than a crop.
    page_from_px = 3 * max(WINDOW_PX, *(max(grey.shape) for grey, _ in positives))
    small = [grey for grey in negatives if max(grey.shape) < page_from_px]
    searched = negatives if settings.paper else [g for g in negatives if max(g.shape) >= page_from_px]
    pages = within_memory(sizing.pyramid_pages(map(Page, searched), design))
    if not settings.paper:
        pages += sheets.collages(small, settings.seed)
    return _Material(design, pages, positives, small or negatives)


def _boost(material: _Material, settings: Settings, steps: int, report: Callable[[str], None]) -> Graph:
    design = material.design
    extractor = HbopExtractor(cells=design.cells, size_px=design.crop_px)
    labelled = [*material.positives, *((grey, -1) for grey in material.negatives)]
    crops = [(extractor.describe(grey), number) for grey, number in labelled]
    return boosting.train_tables(
        design,
        material.pages,
        crops,
        rounds=steps,
        minings=settings.minings,
        seed=settings.seed,
        report=report,
    )


def _descend(
    material: _Material, settings: Settings, steps: int, folder: Path, report: Callable[[str], None]
) -> tuple[Graph, Callable[[], None]]:
    """Also returns what to do once the export has succeeded."""
    import torch

    from edgekit_export import learning
    from edgekit_export.lines import nets, training

    design, side_px = material.design, _SHEET_PX[material.design.method]
    torch.manual_seed(settings.seed)
    net = nets.LineNet(design)
    if settings.start:
        if settings.start.card.preparation.get("method") != design.method:
            raise InputError("--start needs a model that learnt from the same kind of data: pages, or crops")
        learning.load_weights(net.trunk, learning.weights_of(settings.start))
    maker = (
        sheets.MosaicMaker(material.positives, material.negatives, material.pages, side_px, settings.seed)
        if material.positives
        else sheets.SheetMaker(material.pages, side_px, settings.seed)
    )
    plan = learning.Plan(steps, 8, 2e-3 if settings.start else 6e-3, settings.seed, settings.minutes)
    folder.mkdir(parents=True, exist_ok=True)
    labelled = [(page.boxes.tolist(), page.labels.tolist()) for page in material.pages]
    crops = [label for _, label in material.positives], len(material.negatives)
    start = settings.start and settings.start.identity
    checkpoint = learning.checkpoint_of(folder, start, design, labelled, crops)
    training.train_net(net, design, maker, plan, checkpoint, report)

    def finish() -> None:
        learning.save_weights(net.trunk, folder / learning.WEIGHTS_NAME)
        checkpoint.unlink(missing_ok=True)

    return training.as_graph(net, maker, min(32, steps)), finish


def train_model(
    examples: Crops | Sequence[LabelledPicture],
    settings: Settings,
    folder: Path,
    report: Callable[[str], None] = lambda line: None,
) -> Model:
    """Trains a detector and writes it to `folder`. An interrupted job goes on when repeated."""
    if settings.paper and settings.start:
        raise InputError("the paper's method cannot start from another model")
    name = folder.resolve().name
    material = (
        _from_crops(examples, settings, name)
        if isinstance(examples, Crops)
        else _from_pages(examples, settings)
    )
    design = material.design
    steps = settings.steps or _STEPS[design.method]
    report(f"learning {', '.join(design.labels)} as a {design.method} model")
    if settings.paper:
        graph, finish = _boost(material, settings, steps, report), lambda: None
    else:
        graph, finish = _descend(material, settings, steps, folder, report)
    model = export_model(
        folder,
        {"net": graph},
        report,
        task="lines",
        name=name,
        preparation=msgspec.to_builtins(design),
        thresholds=THRESHOLDS[design.method] | ({"score": settings.threshold} if settings.threshold else {}),
        training_data=[*(settings.start.card.training_data if settings.start else ()), *settings.credits],
        command=settings.command,
    )
    finish()
    return model
