from contextlib import nullcontext
from typing import Annotated

import typer

from edgekit.commands._options import Data, Draw, Json, Threads
from edgekit.commands._output import progress
from edgekit.commands._run_options import BackendOverride, ConfigFile, Ignored, Watched, numbers, regions
from edgekit.commands._signals import StopSignal

Source = Annotated[
    str | None,
    typer.Argument(
        metavar="SOURCE",
        help="demo, a video, a picture, a folder, a camera number, /dev/videoN, csi, or a stream's URL.",
    ),
]


def command(
    source: Source = None,
    config_file: ConfigFile = None,
    data: Data = None,
    caption_model: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="The caption detector.")
    ] = None,
    style_model: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="The style model. [default: the store's own]")
    ] = None,
    lines_model: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Also find line-art objects, with this model.")
    ] = None,
    read: Annotated[
        bool | None,
        typer.Option("--read/--no-read", help="Read captions. [default: if the extra is installed]"),
    ] = None,
    watch: Watched = None,
    ignore: Ignored = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="A camera's frame size.")] = None,
    fps: Annotated[float | None, typer.Option(metavar="N", help="A camera's frame rate.")] = None,
    pixel_format: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="A V4L2 camera's format, such as mjpeg.")
    ] = None,
    backend: BackendOverride = None,
    threads: Threads = None,
    draw: Draw = None,
    as_json: Json = False,
) -> None:
    """Watch a source, and store its captions, shots and pictures.

    Example: edgekit run film.mkv --draw marked/
    """
    stop = StopSignal()
    import cv2

    from edgekit.commands._report import Report
    from edgekit.config import load_config, with_settings
    from edgekit.device.watchdog import Watchdog
    from edgekit.pipeline.heap import LeanHeap
    from edgekit.pipeline.run import Run
    from edgekit.sources.addresses import is_live

    settings = {
        "source": source,
        "data": data and str(data),
        "draw": draw and str(draw),
        "backend": backend and backend.value,
        "threads": threads,
        "capture": {
            "size": size and numbers(size, "--size", 2, "1280x720"),
            "fps": fps,
            "format": pixel_format,
        },
        "captions": {"model": caption_model, **regions(watch, ignore)},
        "reading": {"enabled": read},
        "style": {"model": style_model},
        "lines": {"model": lines_model},
    }
    config = with_settings(load_config(config_file), settings)
    cv2.setNumThreads(1)  # its pool costs more than it saves beside our own threads
    live = is_live(str(config.source))
    with nullcontext(lambda done: None) if live else progress("Running", 1.0) as advance:
        report = Report(as_json, advance, stop.set)
        Run(config, [report, Watchdog(), LeanHeap()], stop).run()
    # Being stopped is how a live run ends; a file has been left unfinished.
    raise typer.Exit(128 + stop.number if stop.number and not live else min(report.failures, 1))
