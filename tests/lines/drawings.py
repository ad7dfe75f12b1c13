"""Generated line art, with its labels."""

import json

import cv2
import numpy as np

OUTLINES = {
    "ring": np.c_[np.cos(np.arange(40) * np.pi / 20), np.sin(np.arange(40) * np.pi / 20)],
    "square": np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]),
    "diamond": np.array([(0, -1), (1, 0), (0, 1), (-1, 0)]),
    "left": np.array([(-1, 0), (1, -1), (1, 1)]),
    "right": np.array([(1, 0), (-1, -1), (-1, 1)]),
}


def blank(height, width=None):
    return np.full((height, width or height), 255, np.uint8)


def draw(page, kind, centre, radius, pen=2):
    cv2.polylines(
        page, [np.rint(OUTLINES[kind] * radius + centre).astype(np.int32)], True, 0, pen, cv2.LINE_AA
    )
    return [int(centre[0] - radius), int(centre[1] - radius), int(2 * radius), int(2 * radius)]


def scattered(seed, kinds):
    """A page of nine shapes, and their kinds and boxes."""
    random, page, labelled = np.random.default_rng(seed), blank(288), []
    for place, kind in zip(np.ndindex(3, 3), random.permutation(np.resize(kinds, 9)).tolist(), strict=True):
        centre = np.array(place) * 96 + random.integers(36, 60, 2)
        labelled.append((kind, draw(page, kind, centre, random.integers(14, 22))))
    return page, labelled


def write_pages(folder, seeds, kinds, labels):
    folder.mkdir()
    images, annotations = [], []
    for seed in seeds:
        page, labelled = scattered(seed, kinds)
        cv2.imwrite(str(folder / f"{seed}.png"), page)
        images.append({"id": seed, "file_name": f"{seed}.png"})
        annotations += [
            {"image_id": seed, "category_id": k, "bbox": box} for k, box in labelled if k in labels
        ]
    categories = [{"id": label, "name": label} for label in labels]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(content))
    return folder


def write_crops(folder, seed, count=30):
    """Rings against other shapes."""
    random = np.random.default_rng(seed)
    for name, kinds in (("positive", ["ring"]), ("negative", ["square", "diamond", "left", "right"])):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            crop = blank(48)
            draw(crop, kinds[number % len(kinds)], random.integers(22, 27, 2), random.integers(17, 22))
            cv2.imwrite(str(folder / name / f"{number}.png"), crop)
    return folder


def photographed(page):
    """Dim, unevenly lit and grainy, in pencil."""
    light = np.linspace(70, 200, page.shape[1]) * np.linspace(0.8, 1, page.shape[0])[:, None]
    grain = np.random.default_rng(0).normal(0, 1.5, page.shape)
    return (light * (0.5 + page / 510) + grain).clip(0, 255).astype(np.uint8)
