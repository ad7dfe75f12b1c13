from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import Json
from edgekit.commands._output import print_json, tell


def command(
    board_name: Annotated[
        str,
        typer.Option("--board", metavar="NAME|FILE", help="pi-zero2w, pi4, pi5, jetson-orin, or a profile."),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: edgekit-BOARD.bundle]")
    ] = None,
    read: Annotated[
        bool | None,
        typer.Option("--read/--no-read", help="Carry the caption reader. [default: except on pi-zero2w]"),
    ] = None,
    models: Annotated[
        list[Path] | None,
        typer.Option("--model", metavar="FILE", help="A model of your own for the device to use. Repeats."),
    ] = None,
    gpu_wheel: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a Jetson: the onnxruntime_gpu wheel.")
    ] = None,
    pythons: Annotated[
        list[str] | None,
        typer.Option("--python", metavar="3.N", help="Only this Python. [default: each that the board has]"),
    ] = None,
    key_file: Annotated[
        Path | None,
        typer.Option("--key", metavar="FILE", help="[default: ~/.config/edgekit/owner.key, made if missing]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make one signed file with all that a device needs, for `flash` or `update`.

    Example: edgekit bundle --board pi5 -o pi5.bundle
    """
    from edgekit.device import signing
    from edgekit.device.boards import load_board
    from edgekit.device.bundling import Contents, make_bundle

    board = load_board(board_name)
    output = output or Path(f"edgekit-{board.name}.bundle")
    # A key that was named must exist: a mistyped path would otherwise make one that no device trusts.
    path = key_file or signing.default_key_path()
    if not key_file and not path.exists():
        signing.make_key(path)
        tell(f"Made your signing key, {path}. Back it up: devices accept updates signed with it alone.")
    key = signing.load_key(path)
    manifest = make_bundle(board, output, key, Contents(read, models or (), gpu_wheel, pythons or ()), tell)
    size_bytes = output.stat().st_size
    if as_json:
        facts = {"release": manifest.release, "board": board.name, "pythons": list(manifest.wheels)}
        print_json({"path": str(output), **facts, "size_bytes": size_bytes, "key": signing.public_key(key)})
    else:
        print(f"{output}: edgekit {manifest.release} for {board.title}, {size_bytes / 1e6:,.0f} MB")
