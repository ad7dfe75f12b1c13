import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.device.bundles import tiny_bundle, whole_bundle


@pytest.fixture(autouse=True)
def own_keys_and_rankings(tmp_path, monkeypatch):
    """A ranking from `bench` would change what other tests' `auto` means."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture(scope="session")
def needs():
    def need(*programs):
        for program in programs:
            if not shutil.which(program):
                pytest.skip(f"needs {program} on PATH")

    return need


@pytest.fixture(scope="session")
def key():
    return Ed25519PrivateKey.from_private_bytes(bytes(range(32)))


@pytest.fixture(scope="session")
def bundle(tmp_path_factory, key):
    return whole_bundle(tmp_path_factory.mktemp("bundle") / "pi4.bundle", key)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, key):
    return tiny_bundle(tmp_path_factory.mktemp("tiny") / "tiny.bundle", key)
