"""Board profiles, and the other files of `firmware_configs/`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

import edgekit_firmware
from edgekit.config import Config
from edgekit.device import DeviceError
from edgekit.device.archive import NAME_PATTERN
from edgekit.sources.addresses import csi_connector
from edgekit.sources.config import CaptureConfig

FIRMWARE = Path(edgekit_firmware.__file__).parent
MAX_PROFILE_BYTES = 64 << 10

Line = Annotated[str, Meta(pattern=r"^[ -~]+\Z")]
Name = Annotated[str, Meta(pattern=rf"^{NAME_PATTERN}\Z")]
PythonVersion = Annotated[str, Meta(pattern=r"^3\.[1-9][0-9]\Z")]


class _Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class System(_Strict, frozen=True):
    name: Line
    python: PythonVersion
    glibc: Annotated[str, Meta(pattern=r"^2\.[0-9]{2}\Z")]


class Camera(_Strict, frozen=True):
    source: Line
    capture: CaptureConfig = CaptureConfig()
    config_txt: list[Line] = []


class Board(_Strict, frozen=True, kw_only=True):
    name: Name
    title: Line
    family: Literal["pi", "jetson"]
    machine: Name = "aarch64"
    backend: Literal["auto", "onnx", "tflite"]
    threads: Annotated[int, Meta(ge=1, le=256)]
    memory_mb: Annotated[int, Meta(ge=128)]
    """The service's limit."""
    read: bool
    """Whether bundles carry the reader, unless told otherwise."""
    config_txt: list[Line] = []
    service: list[Line] = []
    """More lines for the unit's [Service] section."""
    systems: Annotated[list[System], Meta(min_length=1)]
    camera: Name
    """The one to use unless another is named."""
    cameras: dict[Name, Camera]

    def __post_init__(self) -> None:
        if self.camera not in self.cameras:
            raise ValueError(f"there is no [cameras.{self.camera}]")

    def camera_named(self, name: str | None, source: str | None = None) -> Camera:
        """Without a name, the kind of camera that `source` is, or else the board's usual one."""
        if not name and source and source != self.cameras[self.camera].source:
            source = source if csi_connector(source) is None else "csi"
            name = next((name for name, camera in self.cameras.items() if camera.source == source), None)
        if (name or self.camera) not in self.cameras:
            raise DeviceError(f"{self.name} has no camera {name!r}; use one of {', '.join(self.cameras)}")
        return self.cameras[name or self.camera]

    def config(self, camera: str | None = None) -> Config:
        chosen = self.camera_named(camera)
        return Config(chosen.source, backend=self.backend, threads=self.threads, capture=chosen.capture)

    def service_unit(self) -> bytes:
        lines = "\n".join([f"# {self.title}", "[Service]", f"MemoryMax={self.memory_mb}M", *self.service])
        return (FIRMWARE / "system/edgekit.service").read_bytes() + f"\n{lines}\n".encode()


def board_names() -> list[str]:
    return sorted(path.stem for path in (FIRMWARE / "boards").glob("*.toml"))


def load_board(name_or_path: str) -> Board:
    """A shipped profile, or a file of your own."""
    shipped = name_or_path.lower() in board_names()
    path = FIRMWARE / "boards" / f"{name_or_path.lower()}.toml" if shipped else Path(name_or_path)
    if not path.is_file():
        raise DeviceError(f"{name_or_path}: no such board; give a file or one of: {', '.join(board_names())}")
    try:
        with path.open("rb") as file:
            return msgspec.toml.decode(file.read(MAX_PROFILE_BYTES).decode("utf-8-sig"), type=Board)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DeviceError(f"{path}: not a board profile ({error})") from error


def config_text(config: Config) -> str:
    """The TOML for a configuration: only what differs from the defaults, so that later defaults apply."""

    def changes(table: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        return {
            key: changes(value, defaults.get(key) or {}) if isinstance(value, dict) else value
            for key, value in table.items()
            if value is not None and value != defaults.get(key)
        }

    table = changes(msgspec.to_builtins(config), msgspec.to_builtins(Config()))
    return "# After a change: sudo systemctl restart edgekit\n" + msgspec.toml.encode(table).decode()
