"""Where the store lies, and the `[storage]` section of the configuration."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec

SERVER_FILE_NAME = "server.db"
MODELS_FOLDER = "models"


class StorageConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_mb: Annotated[int, msgspec.Meta(ge=16, le=500_000)] = 8000
    """The cap on the database, its log and its style model, in millions of bytes."""
    when_full: Literal["pause", "drop-oldest"] = "pause"
    """What happens at the cap once only unsynced records are left."""


def data_folder(given: str | Path | None = None) -> Path:
    """The folder that was given, or the user's default one."""
    if given := given or os.environ.get("EDGEKIT_DATA"):
        return Path(given).expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "edgekit"
