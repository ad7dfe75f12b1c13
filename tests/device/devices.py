"""A device in a folder, with a stand-in for systemd."""

from edgekit.device import DeviceError
from edgekit.device.archive import read_seal
from edgekit.device.layout import Layout, point, write_whole
from edgekit.device.release import link_into_system, manifest_of, unpack
from edgekit.device.service import UNIT, Service, State
from edgekit.device.updating import Updater


class StandInService(Service):
    """Its state is in files, which outlast a killed updater. Starting migrates the store, as a run does.

    A release's preload.py may hold the word `crashes` or `blind`, in a comment.
    """

    def __init__(self, layout):
        self.layout, self.running = layout, layout.root / "run/running"

    def state(self):
        if not self.running.is_symlink():
            return State(False, False, "")
        return State(True, "blind" not in self._quirks(self.running), self.running.resolve().name)

    def stop(self):
        self.running.unlink(missing_ok=True)

    def start(self, *units, wait=False):
        layout, release = self.layout, self.layout.current.resolve()
        allowed = release == layout.good.resolve() or layout.trial_mark.exists()
        if (units and UNIT not in units) or not allowed or self.running.is_symlink():
            return
        format_file, own_format = layout.store / "format", manifest_of(release).store_format
        if int(format_file.read_text() if format_file.exists() else 0) <= own_format:
            write_whole(format_file, b"%d" % own_format)
            if "crashes" not in self._quirks(release):
                point(self.running, release)
                return
        if wait:
            raise DeviceError("failed")

    def _quirks(self, release):
        return next(release.glob("lib/*/site-packages/edgekit/device/preload.py")).read_text()


def installed(root, bundle):
    """What the first boot leaves, without its changes to users and the running system."""
    layout = Layout(root)
    for folder in (layout.store, layout.cache, layout.trial_mark.parent):
        folder.mkdir(parents=True)
    release = unpack(bundle, layout)
    write_whole(layout.trusted_keys, f"# the owner\n{read_seal(bundle).key}\n".encode())
    write_whole(layout.config, b"")
    point(layout.current, release)
    point(layout.good, release)
    link_into_system(layout, release)
    return layout


def running_device(root, bundle):
    layout = installed(root, bundle)
    (layout.store / "records").write_text("a year of records")
    StandInService(layout).start()
    return layout


def updater_of(layout):
    return Updater(layout, service=StandInService(layout), trial_s=0)


def update(layout, bundle):
    with (updater := updater_of(layout)).locked():
        return updater.install(bundle)


def working_release(layout):
    """The release that runs, after checking that it is the proved one and that its store is whole."""
    release = layout.good.resolve()
    assert layout.current.resolve() == StandInService(layout).running.resolve() == release
    assert (layout.store / "records").read_text() == "a year of records"
    assert int((layout.store / "format").read_text()) == manifest_of(release).store_format
    assert (layout.units / "multi-user.target.wants" / UNIT).resolve() == release / "system" / UNIT
    assert not layout.trial_mark.exists()
    return release.name
