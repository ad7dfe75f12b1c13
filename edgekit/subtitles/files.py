"""Writes cues as SRT, WebVTT or ASS."""

import html
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from edgekit.boxes import thickness
from edgekit.errors import InputError, MissingExtraError
from edgekit.sources.frames import Size
from edgekit.subtitles.cues import Cue

FORMATS = {".srt": "srt", ".vtt": "vtt", ".ass": "ass", ".ssa": "ssa"}
_JOINER = "\u2060"
"""Invisible. It breaks up what a player would take for markup, in formats that have no escapes."""


def check_target(path: Path) -> None:
    """Refuses, before the work is done, a file that could not be written after it."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: end the file's name in .srt, .vtt or .ass")
    if not find_spec("pysubs2"):
        raise MissingExtraError("writing subtitles", "read")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: cannot write a file here")


def write_subtitles(cues: Sequence[Cue], path: Path, size: Size) -> None:
    """The format follows the file's ending. An older file is replaced only by a whole new one."""
    check_target(path)
    import pysubs2

    name = FORMATS[path.suffix.lower()]
    document = pysubs2.SSAFile()
    document.info.update(PlayResX=str(size[0]), PlayResY=str(size[1]))
    if cues:
        document.styles["Default"].fontsize = round(1.2 * median(thickness(cue.lines[0].box) for cue in cues))
    for cue in cues:
        text = r"\N".join(_literal(row, name) for row in cue.rows)
        if name == "ass" and cue.box[1] + cue.box[3] < size[1] / 3:
            text = r"{\an8}" + text  # at the top, as it was
        document.append(
            pysubs2.SSAEvent(start=round(cue.start_s * 1000), end=round(cue.end_s * 1000), text=text)
        )
    draft = path.with_name(f".{os.getpid()}.edgekit-draft")
    try:
        draft.write_text(document.to_string(name), encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _literal(row: str, name: str) -> str:
    # pysubs2 holds every format's text as ASS, in which braces and backslashes are markup.
    row = re.sub(r"\\(?=[Nnh]|$)", rf"\\{_JOINER}", row).replace("{", "｛").replace("}", "｝")
    if name == "vtt":
        return html.escape(row, quote=False)
    return re.sub(r"(<(?=[A-Za-z/])|--(?=>))", rf"\1{_JOINER}", row) if name == "srt" else row
