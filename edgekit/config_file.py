"""Finds and reads the configuration's file. It loads none of the settings' types, so it starts quickly."""

import codecs
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from edgekit.errors import EdgekitError

MAX_CONFIG_BYTES = 256 << 10


class ConfigError(EdgekitError):
    """The configuration has a mistake."""


def find_file(path: str | Path | None = None) -> Path | None:
    """`path`, or else `$EDGEKIT_CONFIG`, or else ~/.config/edgekit/config.toml if that exists."""
    if path := path or os.environ.get("EDGEKIT_CONFIG"):
        return Path(path)
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "edgekit" / "config.toml"
    return usual if os.access(usual, os.F_OK) else None


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error


def parse_table(content: bytes, name: str) -> dict[str, Any]:
    """The settings in a file's bytes, not yet validated."""
    if len(content) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{name}: a configuration may have at most {MAX_CONFIG_BYTES >> 10} KiB")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ConfigError(f"{name}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    try:
        return msgspec.toml.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{name}: not valid TOML: {error}{_syntax_hint(text, str(error))}") from None


def located(path: str, folder: Path) -> Path:
    """Makes a path count from the file's folder, since a service starts in some other one."""
    return folder / os.path.expanduser(path)  # noqa: PTH111 (Path's own raises for an unknown user)


def configured_data() -> Path | None:
    """The store's folder, if the file names one. A wrong setting elsewhere must not hide the records."""
    path = find_file()
    if not path or (data := parse_table(read_file(path), str(path)).get("data")) is None:
        return None
    if not isinstance(data, str) or not data or "\0" in data:
        raise ConfigError(f'{path}: data: write a folder\'s name in "quotes"')
    return located(data, path.parent)


def _syntax_hint(text: str, message: str) -> str:
    """The line is never quoted, because it may hold a password."""
    number = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    key = re.match(r"\s*([\w.-]+)\s*[=:]", line)
    hints = {
        "[“”‘’]": 'use straight quotes (")',
        "[\u00a0\u3000]": "replace the wide or non-breaking space with a plain one",
        r"=\s*(True|False|yes|no|on|off)\b": "write true or false",
        r'".*\\': "put text that has a backslash in 'single quotes'",
        r"^\s*[\w.-]+\s*:": "write key = value",
        r"=\s*(?!true|false)[A-Za-z/~]": 'put text in "quotes"',
    }
    hint = next((hint for pattern, hint in hints.items() if re.search(pattern, line)), None)
    return (f", in {key[1]}" if key else "") + (f"; {hint}" if hint else "")
