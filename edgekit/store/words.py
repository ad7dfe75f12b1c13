"""Splits text into search terms, the same way for the store and for both of the server's databases.

Scripts that are written without spaces give one term per character, and a query in them becomes a phrase.
That finds words of one and two characters, which a trigram index cannot.
"""

import re
import unicodedata
from typing import NamedTuple

from edgekit.errors import InputError

MAX_QUERY_CHARACTERS = 500
_MAX_TERM_CHARACTERS = 100

# Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul, whose particles are joined to their words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
)
# Python's \w leaves out the vowel signs of the Indic scripts.
_TERM = re.compile(f"[{_UNSPACED}]|(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_QUERY_PART = re.compile(r'["“”„]([^"“”„]*)["“”„]|(\S+)')


class Phrase(NamedTuple):
    terms: list[str]
    prefix: bool


def terms_of(text: str) -> list[str]:
    """Terms without case, width or accents. None holds ASCII punctuation, so they are safe inside quotes."""
    if not text.isascii():
        # Composing again keeps kana's voicing marks and Hangul's syllables.
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return [term[:_MAX_TERM_CHARACTERS] for term in _TERM.findall(text.casefold())]


def parse_query(query: str) -> list[Phrase]:
    """The phrases that a text must all contain."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(f"a text search may have at most {MAX_QUERY_CHARACTERS} characters")
    phrases = [
        Phrase(terms, word.endswith("*"))
        for quoted, word in _QUERY_PART.findall(query)
        if (terms := terms_of(quoted or word))
    ]
    if not phrases:
        raise InputError(f"{query!r} has no letters or digits to search for")
    return phrases


def spaced_phrases(query: str) -> list[str]:
    """Terms hold no spaces, so a text matches just when its terms, each between spaces, contain all these."""
    return [f" {' '.join(terms)}{'' if prefix else ' '}" for terms, prefix in parse_query(query)]


def fts5_query(query: str) -> str:
    return " ".join(f'"{" ".join(terms)}"{"*" * prefix}' for terms, prefix in parse_query(query))
