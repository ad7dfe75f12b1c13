"""What the owner asks of one device, checked here, since a mistake found at first boot has nobody to tell."""

import hashlib
import re
import ssl
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_identity

from edgekit.config import Config, parse_config, with_settings
from edgekit.device import DeviceError
from edgekit.device.boards import Board, config_text
from edgekit.device.host import Settings
from edgekit.device.install import AUTHORITY_NAME
from edgekit.device.layout import SERVICE_USER
from edgekit.sources.addresses import (
    STREAM_SCHEMES,
    camera_device,
    csi_connector,
    is_path,
    is_url,
    public_name,
)
from edgekit.sources.config import CaptureConfig
from edgekit.sync.link import checked_token, checked_url

MAX_FILE_BYTES = 1 << 20
_HIDDEN = r"/(home|root|tmp|var/tmp|run/user|Users)(/|\Z)"


@dataclass(frozen=True, repr=False)
class Choices:
    hostname: str | None = None
    user: str | None = None
    ssh_key_files: list[Path] = field(default_factory=list)
    wifi: str | None = None
    wifi_password: str | None = None
    country: str | None = None
    camera: str | None = None
    source: str | None = None
    server: str | None = None
    token: str | None = None
    ca_file: Path | None = None
    allow_http: bool = False
    config_file: Path | None = None
    """Laid over the board's settings, and under the choices above."""


def settings_for(choices: Choices, board: Board, bundled: Config, members: Collection[str]) -> Settings:
    """`bundled` and `members` are the bundle's own settings, and the names of its files."""
    if choices.hostname is not None and not re.fullmatch(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)", choices.hostname):
        raise DeviceError("--hostname takes up to 63 letters, digits and inner hyphens, such as lobby-1")
    if choices.user is not None and not re.fullmatch(r"[a-z_][a-z0-9_-]{0,31}", choices.user):
        raise DeviceError("--user takes up to 32 small letters, digits, - and _, beginning with a letter")
    if choices.user in ("root", SERVICE_USER):
        raise DeviceError(f"--user {choices.user} is taken by the system; choose another name")
    country = choices.country and choices.country.upper()
    if country is not None and (country == "UK" or not re.fullmatch("[A-Z]{2}", country)):
        raise DeviceError("--country takes an ISO 3166 code of two letters, such as GB, US or JP")
    config = _config(choices, board, bundled)
    _check_bundled(config, members)
    # In the owner's file, ca_file counts from that file.
    own_ca = choices.config_file and config.sync.ca_file and choices.config_file.parent / config.sync.ca_file
    authority = _authority(ca_file) if (ca_file := choices.ca_file or own_ca) else None
    if authority:
        config = with_settings(config, {"sync": {"ca_file": AUTHORITY_NAME}})
    return Settings(
        hostname=choices.hostname,
        user=choices.user,
        ssh_keys=[key for path in choices.ssh_key_files for key in _ssh_keys(path)],
        wifi=choices.wifi,
        wifi_key=wifi_key(choices.wifi, choices.wifi_password),
        country=country,
        config=config_text(config),
        authority=authority,
    )


def wifi_key(name: str | None, password: str | None) -> str | None:
    """The WPA key, so that the password itself is never on the card."""
    if name is None:
        if password:
            raise DeviceError("--wifi-password needs --wifi, the network's name")
        return None
    try:
        name_bytes, secret = name.encode(), (password or "").encode()
    except UnicodeEncodeError:
        raise DeviceError("the Wi-Fi name and password must be UTF-8 text") from None
    if not 1 <= len(name_bytes) <= 32:
        raise DeviceError("a Wi-Fi name has 1 to 32 bytes")
    if not password or re.fullmatch("[0-9A-Fa-f]{64}", password):
        return password or None
    if not 8 <= len(secret) <= 63:
        raise DeviceError("a Wi-Fi password has 8 to 63 characters")
    return hashlib.pbkdf2_hmac("sha1", secret, name_bytes, 4096, 32).hex()


def _config(choices: Choices, board: Board, bundled: Config) -> Config:
    own = {}
    if choices.config_file:
        own = msgspec.toml.decode(
            config_text(parse_config(_read(choices.config_file), str(choices.config_file)))
        )
    source = choices.source or (None if choices.camera else own.get("source"))
    camera = board.camera_named(choices.camera, None if source is None else str(source))
    is_camera = source is None or csi_connector(str(source)) is not None or camera_device(str(source))
    capture = camera.capture if is_camera else CaptureConfig()
    config = with_settings(msgspec.structs.replace(bundled, capture=capture), own)
    sync = {"server": choices.server, "token": choices.token, "allow_http": choices.allow_http or None}
    config = with_settings(config, {"source": camera.source if source is None else source, "sync": sync})
    source = str(config.source)
    if is_url(source) and public_name(source).partition(":")[0] not in STREAM_SCHEMES:
        raise DeviceError(
            f"{public_name(source)}: a stream's address begins with {', '.join(STREAM_SCHEMES)}"
        )
    _refuse_files_left_behind(config)
    if config.sync.server:
        checked_url(config.sync)
        # An EDGEKIT_TOKEN that is lying about must not replace the one given for this device.
        token = (config.sync.token or "").strip() or checked_token(config.sync)
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise DeviceError("the token holds characters that no token has; copy it again")
        config = with_settings(config, {"sync": {"token": token}})
    elif choices.token:
        raise DeviceError("--token needs --server")
    return config


def _refuse_files_left_behind(config: Config) -> None:
    """The service would fail at every start for want of them."""
    paths = [config.mqtt.ca_file, config.reading.model, config.reading.dictionary, *config.alerts.pictures]
    paths += [str(config.source)] if is_path(str(config.source)) else []
    for path in filter(None, [*paths, *(name for name in _models(config).values() if "/" in name)]):
        if not path.startswith("/") or re.match(_HIDDEN, path):
            if re.search(":.*@", path):  # not shown, since it may hold a password
                raise DeviceError("write a stream's address like rtsp://USER:PASSWORD@HOST/PATH")
            raise DeviceError(
                f"{path}: flash does not copy this; give its full path on the device, outside /home,"
                " /root and /tmp, which the service cannot see"
            )
    if config.data or config.draw:
        raise DeviceError("a device's service writes only to its own store; take `data` and `draw` out")


def _check_bundled(config: Config, members: Collection[str]) -> None:
    for task, name in _models(config).items():
        if "/" not in name and f"edgekit/models/{task}/{name}/card.json" not in members:
            raise DeviceError(f"the bundle has no {task} model {name}; add it with `edgekit bundle --model`")
    has_reader = config.reading.model or any(name.startswith("wheels/rapidocr-") for name in members)
    if config.reading.enabled and not has_reader:
        raise DeviceError("the settings turn reading on, and the bundle has no reader; make it with --read")


def _models(config: Config) -> dict[str, str]:
    return {task: name for task in ("captions", "style", "lines") if (name := getattr(config, task).model)}


def _read(path: Path) -> bytes:
    with path.expanduser().open("rb") as file:
        return file.read(MAX_FILE_BYTES)


def _ssh_keys(path: Path) -> list[str]:
    content = _read(path)
    text = content.decode(
        "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace"
    )
    if "PRIVATE KEY" in text:
        raise DeviceError(f"{path}: this is a private key, which must stay with you; give {path.name}.pub")
    keys = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    try:
        for key in keys or [""]:
            load_ssh_public_identity(key.encode())
    except (ValueError, UnsupportedAlgorithm) as error:
        raise DeviceError(f"{path}: not an SSH public key, such as ~/.ssh/id_ed25519.pub") from error
    return keys


def _authority(path: Path) -> str:
    """The certificates alone: the same file may hold the server's private key."""
    found = re.findall(rb"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----", _read(path))
    text = b"\n".join([*found, b""]).decode()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text or "none")
    except ssl.SSLError as error:
        raise DeviceError(f"{path}: not a certificate in PEM form") from error
    return text
