import os
import subprocess
import sys

import pytest
from hypothesis import settings

# Two test processes with a pool of spinning threads each would fight over the cores.
for pool in ("OPENBLAS", "OMP"):
    os.environ.setdefault(f"{pool}_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every system program, so a skip there hides a test that should have run."""
    report = yield
    if report.skipped and os.environ.get("EDGEKIT_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps default stores, keys and caches out of the real home folder."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("DATA", "CONFIG", "CACHE", "STATE"):
            patch.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
        for name in ("EDGEKIT_DATA", "EDGEKIT_CONFIG", "EDGEKIT_TOKEN"):
            patch.delenv(name, raising=False)
        yield


def _command(module):
    def run(*arguments, status=0, **options):
        result = subprocess.run(
            [sys.executable, "-m", module, *map(str, arguments)], capture_output=True, text=True, **options
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def edgekit():
    """Runs the real command, and checks its exit status and that it printed no traceback."""
    return _command("edgekit")


@pytest.fixture(scope="session")
def edgekit_export():
    return _command("edgekit_export")
