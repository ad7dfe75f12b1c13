import json
import os

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edgekit.device import DeviceError
from edgekit.device.archive import read_manifest
from edgekit.device.fetching import MAX_TRIES, update_from_server
from edgekit.device.published import Shelf
from edgekit.sync.config import SyncConfig
from edgekit.sync.link import SyncError
from tests.device.bundles import tiny_bundle, variant
from tests.device.devices import running_device, update, updater_of, working_release
from tests.server.harness import running


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)
    with running(tmp_path / "server") as server:
        yield server


@pytest.fixture
def shelf(tmp_path, server):
    return Shelf(tmp_path / "server")


@pytest.fixture
def lobby(tmp_path, tiny, server):
    return running_device(tmp_path / "lobby", tiny), server.device("lobby")


@pytest.fixture
def new(tmp_path, tiny, key):
    return variant(tiny, tmp_path / "new.bundle", key, {"edgekit/__init__.py": b"# new"})


def poll(layout, config):
    with (updater := updater_of(layout)).locked():
        return update_from_server(updater, config, scheduled=True)


def test_a_bundle_goes_to_the_named_devices_first_and_then_to_all(
    tmp_path, edgekit, server, shelf, tiny, new, lobby
):
    hall, release = (
        (running_device(tmp_path / "hall", tiny), server.device("hall")),
        read_manifest(new).release,
    )
    assert not poll(*lobby)
    data = "--data", tmp_path / "server"
    assert "loby: no such device" in edgekit("publish", new, "--device", "loby", *data, status=1).stderr
    shelf.publish(new, ["lobby"])
    assert poll(*lobby) and not poll(*hall)
    headers = {"Authorization": f"Bearer {hall[1].token}"}
    assert server.client.get(f"/v1/updates/pi4/{release}", headers=headers).status_code == 410
    rows = [json.loads(line) for line in edgekit("publish", new, "--json", *data).stdout.splitlines()]
    assert [row.get("running") for row in rows] == [None, read_manifest(tiny).release, release]
    assert poll(*hall) and not poll(*hall)
    assert working_release(hall[0]) == working_release(lobby[0]) == release


def test_a_download_resumes(shelf, lobby, new):
    offer = shelf.publish(new).offer
    (folder := lobby[0].home / "downloads").mkdir()
    (folder / f"{offer.release}.bundle").write_bytes(new.read_bytes()[:1000])
    with shelf.path_of(offer).open("r+b") as file:
        file.write(bytes(1000))  # so that fetching these again would break the signature
    assert poll(*lobby)
    assert not folder.exists()


def test_a_failing_bundle_is_reported_and_then_left_alone(tmp_path, shelf, lobby, tiny, key):
    shelf.publish(variant(tiny, tmp_path / "bad", key, {"edgekit/device/preload.py": b"# crashes"}))
    for _ in range(MAX_TRIES):
        with pytest.raises(DeviceError, match="did not start"):
            poll(*lobby)
    assert not poll(*lobby)
    (report,) = shelf.reports()
    assert report.running == working_release(lobby[0]) and "did not start" in report.problem


def test_the_server_cannot_pass_off_a_foreign_or_an_older_bundle(tmp_path, shelf, lobby, tiny, new, key):
    update(lobby[0], new)
    offer = shelf.publish(variant(new, tmp_path / "newest", key, {})).offer
    for bundle, cause in (
        (tiny, "older"),
        (tiny_bundle(tmp_path / "b", Ed25519PrivateKey.generate()), "not trusted"),
    ):
        shelf.path_of(offer).write_bytes(bundle.read_bytes())
        with pytest.raises(DeviceError, match=f"{cause}|more than it announced"):
            poll(*lobby)
    assert working_release(lobby[0]) == read_manifest(new).release


def test_a_step_back_by_hand_is_not_undone(shelf, lobby, tiny, new):
    shelf.publish(new)
    assert poll(*lobby)
    update(lobby[0], tiny)
    assert not poll(*lobby)


def test_a_wrong_token_is_named(server, lobby):
    with pytest.raises(SyncError, match="unknown or revoked"):
        poll(lobby[0], SyncConfig(server=server.url, token="wrong"))


def test_the_shelf_keeps_only_what_is_offered(tmp_path, tiny, new):
    (folder := tmp_path / "shelf").mkdir()
    shelf = Shelf(folder)
    old, trial = shelf.publish(tiny).offer, shelf.publish(new, ["lobby"]).offer
    assert [shelf.offer_for(*each) for each in (("pi4", "hall"), ("pi4", "lobby"), ("pi5", "lobby"))] == [
        old,
        trial,
        None,
    ]
    shelf.withdraw(trial.release)
    assert shelf.offer_for("pi4", "lobby") == old
    shelf.publish(new)
    assert list(folder.rglob("*.bundle")) == [shelf.path_of(trial)]
    with pytest.raises(DeviceError, match="never go back"):
        shelf.publish(tiny)
