"""The entry point of `edgekit-export`."""

import sys

from edgekit.cli import run_app
from edgekit.errors import MissingExtraError


def main() -> None:
    try:
        run_app("edgekit-export", "edgekit_export.commands")
    except ModuleNotFoundError as error:
        sys.exit(f"edgekit-export: no {error.name}; {MissingExtraError('this command', 'export')}")
