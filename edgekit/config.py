"""The configuration: one TOML file for all that `edgekit run` takes. docs/configuration.md describes it."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, inspect
from msgspec.structs import replace

from edgekit.alerts.config import AlertsConfig, MqttConfig
from edgekit.config_file import ConfigError as ConfigError
from edgekit.config_file import find_file, located, parse_table, read_file
from edgekit.sources.addresses import is_path
from edgekit.sources.config import CaptureConfig, Fraction
from edgekit.store.config import StorageConfig
from edgekit.sync.config import SyncConfig

Extent = Annotated[float, Meta(gt=0, le=1)]
Region = tuple[Fraction, Fraction, Extent, Extent]
"""x, y, width and height, as fractions of the frame."""
Name = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*\Z")]

_EXAMPLES = {
    "source": '"rtsp://camera.local/stream"',
    "alerts.words": '["storm", "2027"]',
    "capture.size": "[1280, 720]",
    "capture.corners": "[[0.1, 0.1], [0.9, 0.1], [0.9, 0.9], [0.1, 0.9]], in fractions of the frame",
    "captions.watch": "[[0, 0.7, 1, 0.3]]: x, y, width and height, in fractions of the frame",
    "captions.ignore": "[[0.8, 0, 0.2, 0.2]]: x, y, width and height, in fractions of the frame",
}


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class CaptionsConfig(Section, frozen=True):
    enabled: bool = True
    model: Name = "default"
    watch: tuple[Region, ...] = ()
    ignore: tuple[Region, ...] = ()


class ReadingConfig(Section, frozen=True):
    enabled: bool | None = None
    """None reads if the `read` extra is installed or a model is named."""
    model: Name | None = None
    dictionary: Name | None = None


class ModelConfig(Section, frozen=True):
    model: Name | None = None


class Config(Section, frozen=True):
    source: Name | Annotated[int, Meta(ge=0)] | None = None
    data: Name | None = None
    draw: Name | None = None
    backend: Literal["auto", "onnx", "tflite"] = "auto"
    threads: Annotated[int, Meta(ge=1, le=256)] | None = None
    capture: CaptureConfig = CaptureConfig()
    captions: CaptionsConfig = CaptionsConfig()
    reading: ReadingConfig = ReadingConfig()
    style: ModelConfig = ModelConfig()
    lines: ModelConfig = ModelConfig()
    storage: StorageConfig | None = None
    """None keeps the cap that the store was last given."""
    sync: SyncConfig = SyncConfig()
    mqtt: MqttConfig = MqttConfig()
    alerts: AlertsConfig = AlertsConfig()

    def __repr__(self) -> str:
        return "Config(...)"  # the source may hold a password


def load_config(path: str | Path | None = None) -> Config:
    """Reads `path`, or else `$EDGEKIT_CONFIG`, or else ~/.config/edgekit/config.toml if that exists."""
    file = find_file(path)
    return _anchored(parse_config(read_file(file), str(file)), file.parent) if file else Config()


def parse_config(content: bytes, name: str = "configuration") -> Config:
    """Validates a file's bytes. Paths in it are left as they were written."""
    return with_settings(None, parse_table(content, name), name)


def with_settings(config: Config | None, table: dict[str, Any], name: str = "options") -> Config:
    """Lays settings, nested as in the file, over a configuration and validates them. None changes nothing."""
    merged = msgspec.to_builtins(config) if config else {}
    for key, value in table.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key].update({inner: given for inner, given in value.items() if given is not None})
        elif value is not None:
            merged[key] = value
    try:
        return msgspec.convert(merged, Config)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{name}: {_explain(str(error))}") from None


def _anchored(config: Config, folder: Path) -> Config:
    def anchor(section: Any, *keys: str) -> Any:
        paths = {key: located(value, folder) for key in keys if (value := getattr(section, key))}
        # A model may also be a shipped name.
        kept = {key: str(path) for key, path in paths.items() if key != "model" or os.access(path, os.F_OK)}
        return replace(section, **kept)

    return replace(
        anchor(config, "data", "draw", *(["source"] if is_path(str(config.source or 0)) else [])),
        captions=config.captions if config.captions.model == "default" else anchor(config.captions, "model"),
        reading=anchor(config.reading, "model", "dictionary"),
        style=anchor(config.style, "model"),
        lines=anchor(config.lines, "model"),
        sync=anchor(config.sync, "ca_file"),
        mqtt=anchor(config.mqtt, "ca_file"),
        alerts=replace(
            config.alerts,
            pictures=tuple(str(located(path, folder)) for path in config.alerts.pictures),
        ),
    )


def _keys(kind: inspect.Type, prefix: str = "") -> dict[str, inspect.Type]:
    """Every dotted key, with its type."""
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    found = {prefix[:-1]: kind} if prefix else {}
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            found.update(_keys(field.type, f"{prefix}{field.encode_name}."))
    return found


def _explain(message: str) -> str:
    problem, _, place = message.partition(" - at `$.")
    key = re.sub(r"\[.*?\]|`", "", place)
    keys = _keys(inspect.type_info(Config))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        word = unknown[1]
        siblings = [name.rpartition(".")[2] for name in keys if name.rpartition(".")[0] == key]
        homes = [name.rpartition(".")[0] for name in keys if name.rpartition(".")[2] == word]
        if homes:
            fix = "move it " + " or ".join(f"under [{h}]" if h else "above the first section" for h in homes)
        elif close := get_close_matches(word.lower(), siblings, 1):
            fix = f"did you mean {close[0]}?"
        else:
            fix = f"the keys here are {', '.join(siblings)}"
        return f"unknown key {f'{key}.{word}'.lstrip('.')!r}; {fix}"
    problem = problem.replace(" | null", "").replace("`", "").replace("object", "a section")
    fix = f"write it like {_EXAMPLES[key]}" if key in _EXAMPLES else _describe(keys.get(key), key, problem)
    return f"{key}: {problem[0].lower()}{problem[1:]}" + (f"; {fix}" if fix else "")


def _describe(kind: inspect.Type | None, key: str, problem: str) -> str:
    if isinstance(kind, inspect.LiteralType):
        return "write one of " + ", ".join(f'"{value}"' for value in kind.values)
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        whole = "whole " if isinstance(kind, inspect.IntType) else ""
        limits = "" if kind.ge is None or kind.le is None else f" from {kind.ge:g} to {kind.le:.10g}"
        return f"write a {whole}number{limits}, without quotes"
    if isinstance(kind, inspect.StructType):
        return f"write [{key}] on a line of its own, with its keys below" if "a section" in problem else ""
    if isinstance(kind, inspect.BoolType):
        return "write true or false, without quotes"
    return 'write text in "quotes"' if isinstance(kind, inspect.StrType) else "write a list in [brackets]"
