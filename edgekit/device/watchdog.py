"""Tells systemd that a run is ready and alive. See sd_notify(3)."""

import os
import socket
import time
from contextlib import suppress

from edgekit.device.service import WATCHING
from edgekit.pipeline.listener import Listener

MAX_INTERVAL_S = 6.0


class Watchdog(Listener):
    """Does nothing outside a service.

    It has no thread of its own: only the loop over the frames feeds it, so a hang there starves it.
    """

    def __init__(self) -> None:
        # Taken out of the environment, which the camera's child processes inherit.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval_s = min(int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 10, MAX_INTERVAL_S)
        self._due_s = 0.0
        # A run can be alive before it is ready, while it waits for room on the disk.
        self._sign_of_life = f"EXTEND_TIMEOUT_USEC={10 * MAX_INTERVAL_S * 1e6:.0f}"

    def started(self) -> None:
        self._send("READY=1")
        self._sign_of_life, self._due_s = "WATCHDOG=1", 0.0

    def alive(self) -> None:
        if self._interval_s and (now_s := time.monotonic()) >= self._due_s:
            self._due_s = now_s + self._interval_s
            self._send(self._sign_of_life)

    def watching(self, seen: bool) -> None:
        self._send(f"STATUS={WATCHING if seen else 'Waiting for the source'}")

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.settimeout(1)
                link.sendto(message.encode(), self._address)
