"""The `[mqtt]` and `[alerts]` sections of the configuration."""

import re
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from edgekit.errors import InputError
from edgekit.hosts import is_loopback
from edgekit.store.words import parse_query

MAX_ENTRIES = 1000

Login = Annotated[str, Meta(max_length=4096)]
Path = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*\Z")]
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Broker(NamedTuple):
    host: str
    port: int
    tls: bool


class MqttConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    broker: str | None = None
    """Nothing is published without it."""
    username: Login | None = None
    password: Login | None = None
    ca_file: Path | None = None
    allow_plain: bool = False
    """Send the password unencrypted to a broker that is not on this machine."""
    name: str | None = None
    """This device in topics and in Home Assistant. None takes the host name."""
    prefix: str = "edgekit"
    records: bool = True
    """False publishes only alerts and the device's state."""
    discovery: bool = True
    discovery_prefix: str = "homeassistant"

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError("name may have up to 64 of A-Z, a-z, 0-9, _ and -")
        for key in ("prefix", "discovery_prefix"):
            if not re.fullmatch(r"(?=.{1,200}\Z)[\w.-]+(/[\w.-]+)*", getattr(self, key)):
                raise ValueError(f'{key} must be a topic without wildcards or spaces, such as "home/tv"')
        if self.password is not None and self.username is None:
            raise ValueError("a password needs a username")
        if self.broker is None:
            return
        address = self.address
        if self.ca_file and not address.tls:
            raise ValueError("ca_file needs a broker that begins with mqtts://")
        if self.password and not (address.tls or is_loopback(address.host) or self.allow_plain):
            raise ValueError("the password would travel unencrypted; use mqtts://, or set allow_plain = true")

    @property
    def address(self) -> Broker:
        text = (self.broker or "").strip()
        if "@" in text:
            raise ValueError("take the login out of broker, and give it as username and password")
        try:
            url = urlsplit(text if "://" in text else f"mqtt://{text}")
            host = (url.hostname or "").encode("idna").decode()
            if re.fullmatch(r"[\w.:%-]+", host) and not (url.path.strip("/") or url.query or url.fragment):
                return Broker(host, url.port or _PORTS[url.scheme], _PORTS[url.scheme] == _PORTS["mqtts"])
        except (KeyError, ValueError):
            pass
        raise ValueError('write broker like "mqtt://192.168.1.5" or "mqtts://broker.example.org:8883"')

    def __repr__(self) -> str:
        return f"MqttConfig(broker={self.broker!r}, ...)"  # keeps the password out of logs


class AlertsConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    words: Annotated[tuple[str, ...], Meta(max_length=MAX_ENTRIES)] = ()
    """Each is a query, as `edgekit search --text` takes it."""
    pictures: Annotated[tuple[Path, ...], Meta(max_length=MAX_ENTRIES)] = ()
    within: Annotated[float, Meta(ge=0, le=2000)] | None = None
    """The greatest style distance from one of `pictures` that raises an alert."""

    def __post_init__(self) -> None:
        if self.pictures and self.within is None:
            raise ValueError("pictures need `within`; take it from the distances of `edgekit search --like`")
        try:
            for query in self.words:
                parse_query(query)
        except InputError as error:
            raise ValueError(f"in words, {error}") from None
