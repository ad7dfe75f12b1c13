"""edgekit's systemd service, as the installer, the updater and `doctor` see it."""

import subprocess
import time
from dataclasses import dataclass

from edgekit.device import DeviceError

UNIT = "edgekit.service"
WATCHING = "Watching"
"""The service's status text while frames arrive."""
POLL_S = 1.0
_PROPERTIES = "ActiveState,SubState,Result,StatusText,InvocationID,WatchdogUSec,WatchdogTimestampMonotonic"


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
    resting: bool = False
    """It has gone through a file or folder to the end, and will start again."""
    fed: str | None = None
    """Changes each time that it feeds its watchdog. None if the owner has turned that off."""


class Service:
    def state(self) -> State:
        shown = run("systemctl", "show", UNIT, f"--property={_PROPERTIES}")
        values = dict(line.partition("=")[::2] for line in shown.splitlines())
        # Between a clean exit and the rest that follows, it is deactivating for a moment.
        active = values.get("ActiveState") in ("active", "deactivating") and values.get("Result") == "success"
        resting = (values.get("SubState"), values.get("Result")) == ("auto-restart", "success")
        watching = active and values.get("StatusText") == WATCHING
        fed = None if values.get("WatchdogUSec") == "0" else values.get("WatchdogTimestampMonotonic")
        return State(active, watching, values.get("InvocationID", ""), resting, fed)

    def stop(self) -> None:
        run("systemctl", "stop", UNIT)

    def start(self, *units: str, wait: bool = False) -> None:
        """With `wait`, returns once the service has said that it is ready."""
        run("systemctl", "daemon-reload")
        run("systemctl", "start", *([] if wait else ["--no-block"]), *(units or [UNIT]))

    def prove(self, trial_s: float, must_watch: bool) -> None:
        """Starts the service, and raises unless that one start lasts for `trial_s`, or finishes its files."""
        try:
            self.start(wait=True)
        except DeviceError:
            raise DeviceError("its service did not start") from None
        first = last = self.state()
        watched = False
        end_s = time.monotonic() + trial_s
        while True:
            state = self.state()
            if state.resting and not must_watch:
                return
            if not state.active or state.invocation != first.invocation:
                raise DeviceError("its service crashed or hung")
            watched |= state.watching
            # It must feed its watchdog once more after the time is up. If it has hung, systemd ends it.
            if time.monotonic() < end_s:
                last = state
            elif state.fed is None or state.fed != last.fed:
                break
            time.sleep(POLL_S)
        if must_watch and not watched:
            raise DeviceError("it got no frames from the source")
