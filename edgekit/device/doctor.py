"""Checks all that a run depends on, and names the fix for whatever is wrong."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from edgekit.config import Config
from edgekit.device.layout import Layout
from edgekit.device.service import Service, run
from edgekit.errors import EdgekitError
from edgekit.records import format_utc
from edgekit.sources.addresses import is_live, is_path, public_name
from edgekit.store import Store, data_folder
from edgekit.store.cap import free_bytes
from edgekit.store.clock import Clock
from edgekit.store.notes import writer_is_running
from edgekit.store.status import status_of

CHECKS = (
    "settings",
    "camera",
    "runtimes",
    "models",
    "store",
    "disk",
    "clock",
    "throttling",
    "server",
    "service",
)
FRAME_WAIT_S = 20.0
PROBE_TIMEOUT_S = 900.0
"""TensorRT may have to build its engines."""
FULL_BYTES, LOW_BYTES = 50_000_000, 500_000_000
HOT_C = 80.0
_UNDER_VOLTAGE, _SLOWED, _SINCE_BOOT_SHIFT = 0b0001, 0b1110, 16
_JOURNAL = "`journalctl -u edgekit` says why"


class Finding(NamedTuple):
    level: Literal["ok", "warn", "fail"]
    found: str
    fix: str = ""


class _Probe(NamedTuple):
    passed: list[str]
    """What the runtime, and then the models, had to say."""
    failure: Finding | None


class Doctor:
    """`load` gives the configuration. A mistake in it is a finding like any other."""

    def __init__(self, load: Callable[[], Config]) -> None:
        self._layout, self._mistake = Layout.of_this_program(), None
        try:
            self.config = load()
        except EdgekitError as error:
            self.config, self._mistake = Config(), error

    def examine(self, only: Collection[str] = ()) -> Iterator[tuple[str, Finding]]:
        for check in CHECKS:
            if check in (only or CHECKS):
                try:
                    for finding in getattr(self, f"_{check}")():
                        yield check, finding
                except (EdgekitError, OSError) as error:
                    yield check, _failure(error)

    def _settings(self) -> Iterator[Finding]:
        yield _failure(self._mistake) if self._mistake else Finding("ok", "the configuration is valid")

    def _camera(self) -> Iterator[Finding]:
        source = "" if self.config.source is None else str(self.config.source)
        name = public_name(source)
        if not source:
            yield Finding(
                "warn", "no source is configured", "set `source` in the configuration, or give --source"
            )
        elif is_path(source) and not os.access(source, os.R_OK):
            yield Finding("fail", f"{name} cannot be read", "correct `source`, or the file's permissions")
        elif not is_live(source):
            yield Finding("ok", f"{name} is no camera, and is readable")
        elif self._layout and (state := Service().state()).active:  # it holds the camera
            waiting = Finding("fail", f"{name} gives the service no frames", f"check the cable; {_JOURNAL}")
            yield Finding("ok", f"the service is watching {name}") if state.watching else waiting
        else:
            yield self._first_frame(source)

    def _first_frame(self, source: str) -> Finding:
        from edgekit.sources.frames import Frame
        from edgekit.sources.live import LiveSource

        live, end_s = LiveSource(source, self.config.capture), time.monotonic() + FRAME_WAIT_S
        with closing(iter(live)) as feed:
            item = next((item for item in feed if item is not None or time.monotonic() > end_s), None)
        if isinstance(item, Frame):
            return Finding("ok", "{} gives frames of {} × {}".format(live.name, *item.size))
        busy = writer_is_running(data_folder(self.config.data))
        fix = (
            "stop the `edgekit run` that may be holding it" if busy else "check its cable, power and address"
        )
        return Finding("fail", f"{live.name}: {item.cause if item else 'no frame came'}", fix)

    @cached_property
    def _probes(self) -> list[_Probe]:
        from edgekit.engine import installed_backends

        return [_probe(backend, self.config) for backend in installed_backends()]

    def _runtimes(self) -> Iterator[Finding]:
        for probe in self._probes:
            yield probe.failure if probe.failure and not probe.passed else Finding("ok", probe.passed[0])
        if self.config.backend == "tflite" and len(self._probes) == 1:
            yield Finding("fail", "the tflite back end is not installed", "pip install '.[tflite]'")
        if Path("/etc/nv_tegra_release").exists() and "CPU" in "".join(self._probes[0].passed[:1]):
            yield Finding("warn", "this Jetson's GPU is not used", "make the bundle with --gpu-wheel")

    def _models(self) -> Iterator[Finding]:
        if not (loaded := [probe for probe in self._probes if probe.passed]):
            yield Finding("fail", "no runtime loads, so no model was tried", "mend the runtimes first")
        yield from dict.fromkeys(probe.failure or Finding("ok", probe.passed[1]) for probe in loaded)

    def _store(self) -> Iterator[Finding]:
        with Store(self.config.data, missing_ok=True) as store:
            status = status_of(store)
        if status.paused:
            yield Finding("fail", f"writes are paused: {status.paused}", "free space, sync, or raise max_mb")
        elif status.damaged:
            yield Finding("fail", f"the store in {status.folder} is damaged", "`edgekit run` salvages it")
        else:
            yield Finding("ok", f"{status.records:,} records in {status.folder}")

    def _disk(self) -> Iterator[Finding]:
        folder = data_folder(self.config.data).resolve()
        existing, free = next(path for path in (folder, *folder.parents) if path.exists()), free_bytes(folder)
        room = f"{free / 1e6:,.0f} MB free"
        if not os.access(existing, os.W_OK):
            read_only = os.statvfs(existing).f_flag & os.ST_RDONLY
            fix = (
                "the file system is read-only, so the card may be failing"
                if read_only
                else "use sudo, or --data"
            )
            yield Finding("fail", f"{existing} cannot be written", fix)
        elif free < LOW_BYTES:
            yield Finding("fail" if free < FULL_BYTES else "warn", room, "delete files, or lower max_mb")
        else:
            yield Finding("ok", room)

    def _clock(self) -> Iterator[Finding]:
        now = format_utc((clock := Clock()).utc_s())
        if clock.trusted():
            yield Finding("ok", f"{now}, set by a time service")
        else:
            fix = "connect to a network, and run `timedatectl set-ntp true`; records are corrected then"
            yield Finding("warn", f"{now}, but no time service has confirmed it", fix)

    def _throttling(self) -> Iterator[Finding]:
        from edgekit.sync.health import temperature_c

        said = run("vcgencmd", "get_throttled") if shutil.which("vcgencmd") else ""
        flags = re.search("throttled=(0x[0-9a-f]+)", said)
        yield from throttling_findings(int(flags[1], 16) if flags else None, temperature_c())

    def _server(self) -> Iterator[Finding]:
        if not self.config.sync.server:
            yield Finding("ok", "none is configured, so records stay here")
            return
        from edgekit.sync import wire
        from edgekit.sync.link import Link, SyncError

        with closing(Link(self.config.sync)) as link:
            try:
                link.exchange(wire.RESUME_PATH, wire.Resume([], pictures=False))
            except SyncError as error:
                refused = str(error).endswith(("(HTTP 401)", "(HTTP 403)"))
                new_token = (
                    "make a token with `edgekit token add NAME --role device`, and put it under [sync]"
                )
                yield _failure(
                    error, new_token if refused else "check the address, the network and the server"
                )
            else:
                yield Finding("ok", f"{link.server} accepts this device's token")

    def _service(self) -> Iterator[Finding]:
        if not self._layout:
            return
        if (state := Service().state()).active or state.resting:
            yield Finding("ok", f"{self._layout.current.resolve().name} is running")
        else:
            yield Finding("fail", "it is not running", f"{_JOURNAL}; then `sudo systemctl restart edgekit`")
        controllers = Path("/sys/fs/cgroup/cgroup.controllers")
        if controllers.exists() and "memory" not in controllers.read_text().split():
            fix = "add cgroup_enable=memory to /boot/firmware/cmdline.txt, and reboot"
            yield Finding("warn", "the kernel ignores its memory limit", fix)


def throttling_findings(flags: int | None, degrees_c: float | None) -> list[Finding]:
    """`flags` are those of a Pi's `vcgencmd get_throttled`."""
    now, since_boot = flags or 0, (flags or 0) >> _SINCE_BOOT_SHIFT
    heat = "" if degrees_c is None else f", at {degrees_c:.0f} °C"
    findings = []
    if (now | since_boot) & _UNDER_VOLTAGE:
        fix = "use the maker's power supply, and a powered hub for USB devices"
        present = now & _UNDER_VOLTAGE
        findings.append(
            Finding("fail" if present else "warn", f"the voltage {'is' if present else 'was'} too low", fix)
        )
    # Low voltage slows the processor too, and a fan would not help with that.
    if (not findings and (now | since_boot) & _SLOWED) or (degrees_c or 0) >= HOT_C:
        findings.append(
            Finding("warn", f"heat is slowing the processor, or has{heat}", "fit a heat sink or a fan")
        )
    silent = flags is None and degrees_c is None
    return findings or [Finding("ok", "this machine has no sensor" if silent else f"none{heat}")]


def _failure(error: object, fix: str = "put that right, and run `edgekit doctor` again") -> Finding:
    """Our errors name their fix after a semicolon."""
    found, _, own_fix = str(error).partition("; ")
    return Finding("fail", found, own_fix or fix)


def _probe(backend: str, config: Config) -> _Probe:
    command = [sys.executable, *["-I"] * sys.flags.isolated, "-m", "edgekit.device.probe", backend]
    settings = msgspec.json.encode(config)
    try:
        done = subprocess.run(
            command, input=settings, capture_output=True, timeout=PROBE_TIMEOUT_S, check=False
        )
    except subprocess.TimeoutExpired:
        return _Probe([], Finding("fail", f"the {backend} runtime hung", "install it again"))
    passed = [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b'"')]
    if done.returncode == -signal.SIGILL:
        found = f"the {backend} runtime uses an instruction that this processor lacks (SIGILL)"
        return _Probe([], Finding("fail", found, "install another version of it, or make a new bundle"))
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    cause = last_words or f"the {backend} runtime ended with status {done.returncode}"
    return _Probe(passed, _failure(cause, "install edgekit again") if done.returncode else None)
