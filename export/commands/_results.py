"""What the commands that train and score a model print."""

import shlex
from collections.abc import Mapping
from pathlib import Path


def print_written(model_folder: Path) -> None:
    print(f"Wrote {model_folder}. Use it with --model {shlex.quote(str(model_folder.resolve()))}")


def in_words(figures: Mapping[str, object], separator: str = ": ") -> list[str]:
    return [f"{name.replace('_', ' ')}{separator}{value}" for name, value in figures.items()]
