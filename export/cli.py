"""The entry point of `edgekit-export`."""

import os
import sys

from edgekit.cli import run_app
from edgekit.errors import MissingExtraError


def main() -> None:
    # numpy's own threads would spin beside torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        run_app("edgekit-export", "edgekit_export.commands")
    except ModuleNotFoundError as error:
        sys.exit(f"edgekit-export: no {error.name}; {MissingExtraError('this command', 'export')}")
