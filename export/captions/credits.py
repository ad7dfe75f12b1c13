"""What a caption model learnt from, for its card."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from edgekit.cards import Credit
from edgekit_export.captions.inputs import shipped_fonts

_WORDS = Credit("wordfreq word lists, by Robyn Speer", "CC-BY-SA-4.0", "https://github.com/rspeer/wordfreq")
_UNSTATED = "not stated"


def credits_for(pictures: Iterable[Path], fonts: Sequence[Path], inherited: Iterable[Credit]) -> list[Credit]:
    """A fine-tuned model keeps the credits of the one that it began as. Folders are named without a path."""
    credits = [*inherited, _WORDS, *(Credit(path.resolve().name, _UNSTATED) for path in pictures)]
    unknown = {path.name for path in fonts}
    for package, (licence, files) in shipped_fonts().items():
        if used := [name for name in files if name in unknown]:
            credits.append(Credit(package, licence, f"https://packages.debian.org/{package}", used))
            unknown -= set(used)
    if unknown:
        credits.append(Credit("other fonts", _UNSTATED, items=sorted(unknown)))
    return [credit for at, credit in enumerate(credits) if credit not in credits[:at]]
