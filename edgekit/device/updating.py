"""Installs a bundle beside the running release, tries it, and keeps it or goes back.

The state is in two links, `current` and `good`, and in whether the store has a snapshot. Each changes by one
rename, so that `recover` can tell from them how far an update came, wherever it was cut off.
"""

import fcntl
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edgekit.device import DeviceError
from edgekit.device.archive import Manifest, read_seal
from edgekit.device.layout import Layout, move, point
from edgekit.device.release import link_into_system, manifest_of, require_room, unpack
from edgekit.device.service import Service, run
from edgekit.device.signing import read_trusted_keys, verify

TRIAL_S = 90.0
CHECK_TIMEOUT_S = 1800
_GUARD = "edgekit-recover.service"
# With the server among them, no update can cut a device off from the next one.
_COMPARED_CHECKS = ("settings", "runtimes", "models", "store", "server")


class Updater:
    def __init__(
        self,
        layout: Layout,
        on_notice: Callable[[str], None] = lambda message: None,
        service: Service | None = None,
        trial_s: float = TRIAL_S,
    ) -> None:
        self.layout, self.on_notice = layout, on_notice
        self._service, self._trial_s = service or Service(), trial_s
        self._snapshot = layout.store.with_name("store.before-update")

    @property
    def installed(self) -> Manifest:
        return manifest_of(self.layout.good)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for any other update, and clears up after one that was cut off."""
        try:
            lock = os.open(self.layout.home / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except PermissionError as error:
            raise DeviceError("updating needs root; run this with sudo") from error
        umask = os.umask(0o022)  # the service's user must be able to read the new release
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._recover()
            yield
        finally:
            os.umask(umask)
            os.close(lock)

    def check(self, bundle: Path) -> Manifest:
        return verify(bundle, read_trusted_keys(self.layout.trusted_keys))

    def install(self, bundle: Path, accept: Callable[[Manifest], None] = lambda manifest: None) -> bool:
        """Returns False if this is the release that runs already. Call it inside `locked`."""
        layout, old = self.layout, self.layout.good.resolve()
        for folder in layout.releases.iterdir():
            if folder != old:
                shutil.rmtree(folder)
        read_seal(bundle)
        require_room(layout.home, bundle.stat().st_size, "the bundle")
        # A copy that only root can write, so that what was checked is what is unpacked.
        copy = layout.releases / "incoming" / bundle.name
        copy.parent.mkdir(0o700)
        try:
            shutil.copyfile(bundle, copy)
            manifest = self._verified(copy, bundle)
            if manifest.release == old.name:
                return False
            accept(manifest)
            self.on_notice(f"Unpacking {manifest.release}")
            try:
                new = unpack(copy, layout)
                self._compare(old, new, copy)
                self._try(new, keep_store=manifest.store_format != self.installed.store_format)
            except (DeviceError, OSError) as error:
                self._recover()
                if layout.good.resolve() != old:
                    raise
                shutil.rmtree(layout.releases / manifest.release, ignore_errors=True)
                raise DeviceError(f"{manifest.release} was not kept: {error}; {old.name} stays") from error
        finally:
            shutil.rmtree(copy.parent)
        return True

    def _verified(self, copy: Path, bundle: Path) -> Manifest:
        try:
            manifest = self.check(copy)
        except DeviceError as error:
            raise DeviceError(str(error).replace(str(copy), str(bundle))) from error
        if manifest.board != self.installed.board:
            raise DeviceError(
                f"{bundle}: made for {manifest.board}, and this device is {self.installed.board}"
            )
        return manifest

    def _compare(self, old: Path, new: Path, bundle: Path) -> None:
        """Raises if `doctor` fails the new release on anything but what was wrong before."""
        self.on_notice("Checking it")
        run(new / "bin/edgekit", "update", "--check", bundle)  # it will have to install the next one
        _edgekit(new, "bench")
        if failed := _failed_checks(new):
            before = _failed_checks(old)
            if worse := [problem for check, problem in failed.items() if check not in before]:
                raise DeviceError(worse[0])

    def _try(self, new: Path, *, keep_store: bool) -> None:
        layout, service = self.layout, self._service
        before = service.state()
        if keep_store:
            store_bytes = sum(path.lstat().st_size for path in layout.store.rglob("*"))
            require_room(layout.store, store_bytes, "a copy of the store, whose format this version changes")
        service.start(_GUARD)
        layout.trial_mark.touch()
        service.stop()
        if keep_store:
            run("cp", "--archive", layout.store, partial := self._snapshot.with_suffix(".partial"))
            os.sync()
            move(partial, self._snapshot)
        point(layout.current, new)
        if before.active or before.resting:
            self.on_notice(f"Trying it for {self._trial_s:g} s")
            service.prove(self._trial_s, must_watch=before.watching)
        else:
            self.on_notice("The service was not running, so only `doctor` has tried the new version")
        point(layout.good, new)
        self._recover()

    def _recover(self) -> None:
        layout = self.layout
        good = layout.good.resolve()
        if on_trial := layout.current.resolve() != good:
            layout.trial_mark.touch()
            self._service.stop()
            if self._snapshot.exists():
                self._restore_store()
            point(layout.current, good)
        for leftover in (self._snapshot, self._snapshot.with_suffix(".partial")):
            if leftover.exists():
                # Renamed first, so that a snapshot is always whole.
                move(leftover, doomed := self._snapshot.with_suffix(".partial"))
                shutil.rmtree(doomed)
        if on_trial or layout.trial_mark.exists():
            self._service.start(*link_into_system(layout, good))
            layout.trial_mark.unlink()

    def _restore_store(self) -> None:
        store = self.layout.store
        if store.exists():
            move(
                store,
                aside := store.with_name(f"store.from-{self.layout.current.resolve().name}-{time.time_ns()}"),
            )
            self.on_notice(f"The store is back in its old format. What the trial recorded is kept in {aside}")
        move(self._snapshot, store)


def _edgekit(release: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [str(release / "bin/edgekit"), *arguments]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=CHECK_TIMEOUT_S, check=False)
    except subprocess.TimeoutExpired as error:
        raise DeviceError(f"`edgekit {arguments[0]}` hung") from error


def _failed_checks(release: Path) -> dict[str, str]:
    done = _edgekit(release, "doctor", "--json", *(f"--only={check}" for check in _COMPARED_CHECKS))
    findings = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    failed = {
        each["check"]: f"{each['check']}: {each['found']}" for each in findings if each["level"] == "fail"
    }
    if done.returncode and not failed:
        return {"doctor": f"`edgekit doctor` crashed: {done.stderr.strip()[-200:]}"}
    return failed
