"""edgekit's systemd service, as the installer, the updater and `doctor` see it."""

import subprocess
import time
from dataclasses import dataclass

from edgekit.device import DeviceError

UNIT = "edgekit.service"
WATCHING = "Watching"
"""The service's status text while frames arrive."""
POLL_S = 1.0


def run(*command: object, **options: object) -> str:
    """Runs a program and returns its output. If it fails, the error ends with its last words."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)  # type: ignore[call-overload]
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).strip().splitlines()[-2:])
        raise DeviceError(f"{' '.join(words[:2])} failed: {said or f'status {done.returncode}'}")
    return done.stdout


@dataclass(frozen=True)
class State:
    active: bool
    watching: bool
    invocation: str
    """Changes with every start."""


class Service:
    def state(self) -> State:
        shown = run("systemctl", "show", UNIT, "--property=ActiveState,StatusText,InvocationID")
        values = dict(line.partition("=")[::2] for line in shown.splitlines())
        active = values.get("ActiveState") == "active"
        return State(active, active and values.get("StatusText") == WATCHING, values.get("InvocationID", ""))

    def stop(self) -> None:
        run("systemctl", "stop", UNIT)

    def start(self, *units: str, wait: bool = False) -> None:
        """With `wait`, returns once the service has said that it is ready."""
        run("systemctl", "daemon-reload")
        run("systemctl", "start", *([] if wait else ["--no-block"]), *(units or [UNIT]))

    def prove(self, trial_s: float, must_watch: bool) -> None:
        """Starts the service, and raises unless that one start lasts for `trial_s`."""
        try:
            self.start(wait=True)
        except DeviceError:
            raise DeviceError("its service did not start") from None
        first, watched = self.state(), False
        end_s = time.monotonic() + trial_s
        while True:
            state = self.state()
            if not state.active or state.invocation != first.invocation:
                raise DeviceError("its service crashed or hung")
            watched |= state.watching
            if (left_s := end_s - time.monotonic()) <= 0:
                break
            time.sleep(min(POLL_S, left_s))
        if must_watch and not watched:
            raise DeviceError("it got no frames from the source")
