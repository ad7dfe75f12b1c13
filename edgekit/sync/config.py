"""The `[sync]` section of the configuration."""

from typing import Annotated

import msgspec


class SyncConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    server: str | None = None
    """Nothing leaves the device without it."""
    token: str | None = None
    """`EDGEKIT_TOKEN` comes before it."""
    pictures: bool = False
    """Also send crops and thumbnails."""
    ca_file: str | None = None
    """A private certificate authority, to trust in place of the public ones."""
    allow_http: bool = False
    """Send the token unencrypted to a server that is not on this machine."""
    interval_s: Annotated[float, msgspec.Meta(ge=0.05, le=86400)] = 2.0
    """How often `run` looks for new records to send."""
    heartbeat_s: Annotated[float, msgspec.Meta(ge=1, le=86400)] = 60.0

    def __repr__(self) -> str:
        return f"SyncConfig(server={self.server!r}, ...)"  # keeps the token out of logs
