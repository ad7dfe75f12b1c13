from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from edgekit.commands._options import Json, Threads
from edgekit.commands._output import print_json, progress, tell
from edgekit.commands._run_options import BackendOverride, ConfigFile, Ignored, Watched, regions
from edgekit.commands._signals import StopSignal
from edgekit.errors import InputError


def command(
    video: Annotated[str, typer.Argument(metavar="VIDEO", help="A video file with burnt-in subtitles.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Its ending picks .srt, .vtt or .ass.")
    ],
    everything: Annotated[bool, typer.Option("--all", help="Keep logos, clocks and straps too.")] = False,
    watch: Watched = None,
    ignore: Ignored = None,
    config_file: ConfigFile = None,
    model: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="The caption detector.")] = None,
    backend: BackendOverride = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Write a video's burnt-in subtitles to a subtitle file.

    Example: edgekit subtitles film.mkv -o film.srt
    """
    stop = StopSignal()
    import cv2

    from edgekit.config import load_config, with_settings
    from edgekit.sources.addresses import require_path
    from edgekit.subtitles.choice import choose_subtitles
    from edgekit.subtitles.cues import make_cues
    from edgekit.subtitles.files import check_target, write_subtitles
    from edgekit.subtitles.lines import LineFinder

    settings = {
        "backend": backend and backend.value,
        "threads": threads,
        "captions": {"model": model, **regions(watch, ignore)},
    }
    config = with_settings(load_config(config_file), settings)
    require_path(video)
    check_target(output)
    cv2.setNumThreads(1)  # its pool costs more than it saves beside our own threads
    finder = LineFinder(video, config)
    problem = None
    try:
        with progress("Reading", 1.0) as advance, closing(iter(finder)) as shares:
            for share in shares:
                advance(share)
                if stop.is_set():
                    problem = f"{video}: stopped at {share:.0%}"
                    break
    except InputError as error:
        problem = str(error)
    lines = finder.lines if everything else choose_subtitles(finder.lines, finder.size)
    cues = make_cues(lines)
    if problem and output.exists():  # what is there may be whole
        output = output.with_suffix(f".partial{output.suffix}")
    if cues or not problem:
        write_subtitles(cues, output, finder.size)
    for cue in cues if as_json else ():
        times = {"start_s": round(cue.start_s, 3), "end_s": round(cue.end_s, 3)}
        print_json({**times, "text": "\n".join(cue.rows), "box": cue.box})
    if problem:
        tell(problem + (f"; {output} has the {len(cues)} cues up to there" if cues else ""))
        raise typer.Exit(128 + stop.number if stop.number else 1)
    tell(f"{output}: {len(cues)} cue{'' if len(cues) == 1 else 's'}")
    if others := len(finder.lines) - len(lines):
        tell(f"Lines taken for logos or straps, and left out: {others}. --all keeps them.")
    if unread := sum(line.text is None for line in lines):
        tell(f"Unread lines left out: {unread}. For another script, name its recogniser in reading.model.")
    if finder.video.damage:
        tell(finder.video.damage)
