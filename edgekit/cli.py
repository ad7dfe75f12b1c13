"""The command line's entry point: finds the commands, and turns errors into one line.

Each public module of a commands package is the command of that name. It defines `command`, a function or a
`typer.Typer`, and imports the library inside it, so that `--help` loads no model runtime.
"""

import atexit
import gc
import io
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

import edgekit
from edgekit.errors import EdgekitError


def _show_version(wanted: bool) -> None:
    if wanted:
        print(edgekit.__version__)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def build_app(package: str, wanted: str = "") -> typer.Typer:
    """Gathers a package's commands: only `wanted`, if that is one of them, since each costs start-up time."""
    commands = import_module(package)
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(help=commands.__doc__)(_root)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__) if module.name[0] != "_"]
    for name in [wanted] if wanted in names else names:
        command = import_module(f"{package}.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def run_app(program: str, package: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A caption or a file's name may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app(package, sys.argv[1] if len(sys.argv) > 1 else "")(prog_name=program)
    except EdgekitError as error:
        sys.exit(f"{program}: {error}")
    except OSError as error:
        sys.exit(
            f"{program}: {error.filename}: {error.strerror}" if error.filename else f"{program}: {error}"
        )


def main() -> None:
    # numpy's BLAS would start a thread per core on import, for work that edgekit never gives it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python would search every module's objects for cycles as it exits: a fifth of a short command's time.
    atexit.register(gc.freeze)
    run_app("edgekit", "edgekit.commands")
