import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edgekit.device import DeviceError, release
from edgekit.device.archive import read_manifest
from edgekit.device.layout import Layout
from edgekit.device.service import Service, State
from tests.device.bundles import tiny_bundle, variant
from tests.device.devices import (
    StandInService,
    installed,
    running_device,
    update,
    updater_of,
    working_release,
)

PRELOAD = "edgekit/device/preload.py"
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink", "os.chmod", "subprocess.Popen")


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    for name in ("sync", "fsync"):
        monkeypatch.setattr(os, name, lambda *_: None)


@pytest.fixture
def device(tmp_path, tiny):
    return running_device(tmp_path / "device", tiny)


@pytest.fixture
def later(tmp_path, tiny, key):
    names = (tmp_path / f"later-{number}.bundle" for number in itertools.count())
    return lambda additions=None, **options: variant(tiny, next(names), key, additions or {}, **options)


def finding(check):
    return json.dumps({"check": check, "level": "fail", "found": "it is wrong"}).encode() + b"\n"


def test_a_healthy_release_is_kept_and_older_ones_are_cleared_away(device, later):
    for number in range(3):
        bundle = later({PRELOAD: b"# %d" % number}, store_format=2)
        assert update(device, bundle)
        assert working_release(device) == read_manifest(bundle).release
    assert len(list(device.releases.iterdir())) == 2
    assert [path.name for path in device.store.parent.iterdir()] == ["store"]
    assert not update(device, bundle)


@pytest.mark.parametrize(
    ("additions", "cause"),
    [
        ({PRELOAD: b"# crashes"}, "did not start"),
        ({PRELOAD: b"# blind"}, "no frames"),
        ({PRELOAD: b"import a_missing_library"}, "a_missing_library"),
        ({"doctor.json": finding("server")}, "server: it is wrong"),
        ({"bin/edgekit": b'[ "$1" != doctor ]'}, "crashed"),
        ({"bin/edgekit": b'[ "$1" != update ]'}, "update failed"),
    ],
)
@pytest.mark.parametrize("store_format", [1, 2])
def test_an_unhealthy_release_is_rolled_back(device, later, additions, cause, store_format):
    old = working_release(device)
    with pytest.raises(DeviceError, match=cause):
        update(device, later(additions, store_format=store_format))
    assert working_release(device) == old
    assert [path.name for path in device.releases.iterdir()] == [old]


def test_a_unit_that_the_owner_disabled_stays_so(device, later):
    (link := device.units / "multi-user.target.wants/edgekit.service").unlink()
    assert update(device, later({PRELOAD: b"# new"})) and not link.is_symlink()


def test_the_trials_store_is_set_aside_and_never_deleted(device, later):
    with pytest.raises(DeviceError):
        update(device, later({PRELOAD: b"# crashes"}, store_format=2))
    (aside,) = device.store.parent.glob("store.from-*")
    assert (aside / "format").read_text() == "2"


def test_what_was_wrong_before_does_not_hold_up_an_update(tmp_path, later):
    faults = {"doctor.json": finding("server"), PRELOAD: b"# blind"}
    device = running_device(tmp_path / "device", later(faults))
    assert update(device, bundle := later({**faults, "edgekit/__init__.py": b"# new"}))
    assert working_release(device) == read_manifest(bundle).release


def test_tampered_foreign_and_ill_fitting_bundles_change_nothing(device, later, tmp_path, key, monkeypatch):
    old, tampered = working_release(device), later()
    tampered.write_bytes(tampered.read_bytes().replace(b"refuse", b"Refuse", 1))
    refusals = {
        tampered: f"{tampered}: the signature does not hold",
        tiny_bundle(tmp_path / "theirs", Ed25519PrivateKey.generate()): "not trusted",
        tiny_bundle(tmp_path / "pi5", key, "pi5"): "made for pi5",
        tmp_path / "missing": "no such bundle",
    }
    for bundle, cause in refusals.items():
        with pytest.raises(DeviceError, match=cause):
            update(device, bundle)
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match=r"--python 3\.99"):
        patch.setattr(release, "PYTHON", "3.99")
        update(device, later())
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match="MB more"):
        patch.setattr(release, "SPARE_BYTES", 1 << 60)
        update(device, later())
    assert working_release(device) == old
    assert [path.name for path in device.releases.iterdir()] == [old]


def killed_at(step, layout, bundle):
    """Updates in a child that is killed just before its `step`th change. False if it got to the end."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)
    steps, status = itertools.count(), 1

    def count(event, arguments):
        if (event in CHANGES or (event == "open" and arguments[2] & os.O_CREAT)) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(count)
        with suppress(DeviceError):
            update(layout, bundle)
        status = 0
    finally:
        os._exit(status)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("healthy", [True, False])
def test_an_update_killed_at_every_step_leaves_a_working_version(
    device, later, tmp_path, healthy, monkeypatch
):
    # Without a virtual environment, the steps are quicker and in the same order.
    monkeypatch.setattr(release, "run", lambda *_: "")
    bundle = later({PRELOAD: b"# new" if healthy else b"# crashes"}, store_format=2)
    old, new, outcomes = working_release(device), read_manifest(bundle).release, []
    for step in itertools.count():
        killed = Layout(shutil.copytree(device.root, tmp_path / "killed", symlinks=True))
        if not killed_at(step, killed, bundle):
            break
        # The same moment as a power cut: /run is emptied, and the service starts before the recovery.
        cut = Layout(shutil.copytree(killed.root, tmp_path / "cut", symlinks=True))
        shutil.rmtree(cut.root / "run")
        (cut.root / "run").mkdir()
        StandInService(cut).start()
        for layout in (killed, cut):
            with updater_of(layout).locked():
                outcomes.append(working_release(layout))
        if healthy and step % 8 == 0:
            update(cut, bundle)
            assert working_release(cut) == new
        shutil.rmtree(killed.root)
        shutil.rmtree(cut.root)
    assert step > 60
    assert [name for name, _ in itertools.groupby(outcomes)] == ([old, new] if healthy else [old])


@pytest.mark.parametrize(
    ("states", "cause"),
    [
        ([State(True, False, "a"), State(True, True, "a"), State(True, True, "b")], "crashed or hung"),
        ([State(True, True, "a"), State(True, True, "a"), State(False, False, "a")], "crashed or hung"),
    ],
)
def test_a_restart_in_the_trial_fails_it(monkeypatch, states, cause):
    monkeypatch.setattr("edgekit.device.service.POLL_S", 0)
    monkeypatch.setattr(Service, "start", lambda *_, **__: None)
    monkeypatch.setattr(Service, "state", lambda _: states.pop(0))
    with pytest.raises(DeviceError, match=cause):
        Service().prove(600, must_watch=True)


@pytest.mark.parametrize("then", [State(True, True, "a", fed="2"), State(False, False, "a")])
def test_a_trial_ends_only_with_a_sign_of_life(monkeypatch, then):
    states = [State(True, True, "a", fed="1")] * 5 + [then]
    monkeypatch.setattr("edgekit.device.service.POLL_S", 0)
    monkeypatch.setattr(Service, "start", lambda *_, **__: None)
    monkeypatch.setattr(Service, "state", lambda _: states.pop(0))
    with nullcontext() if then.active else pytest.raises(DeviceError, match="hung"):
        Service().prove(0, must_watch=True)
    assert not states


@pytest.mark.parametrize("result", ["success", "exit-code"])
def test_finishing_a_folder_passes_the_trial_and_a_failure_does_not(monkeypatch, result):
    shown = f"ActiveState=activating\nSubState=auto-restart\nResult={result}\nInvocationID=a\n"
    monkeypatch.setattr("edgekit.device.service.run", lambda *_: shown)
    assert Service().state().resting == (result == "success")
    with nullcontext() if result == "success" else pytest.raises(DeviceError, match="crashed"):
        Service().prove(600, must_watch=False)


def test_a_real_release_runs_from_its_own_folder(tmp_path, bundle, needs):
    needs("setpriv")
    layout = installed(tmp_path / "a device", bundle)
    assert (layout.good / "bin" / Path(sys.executable).resolve().name).readlink() == Path(
        sys.executable
    ).resolve()
    command = layout.root / "usr/local/bin/edgekit"
    said = subprocess.run([command, "update", "--check", bundle], capture_output=True, text=True, check=True)
    assert read_manifest(bundle).release in said.stdout
    said = subprocess.run([command, "doctor", "--only=store"], capture_output=True, text=True, check=True)
    assert str(layout.store) in said.stdout
    # With no server, the timer's call has nothing to do.
    assert subprocess.run([command, "update", "--scheduled"], capture_output=True, check=True).stdout == b""


def test_update_touches_nothing_where_no_bundle_is_installed(edgekit, tiny):
    assert "sudo sh BUNDLE" in edgekit("update", tiny, status=1).stderr
