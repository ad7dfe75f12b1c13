"""The makers' own checks of the files that we hand them."""

import subprocess


def _silent(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def check_scripts(folder):
    scripts = sorted(folder.rglob("*.sh"))
    assert scripts
    _silent("shellcheck", *scripts)


def check_units(folder):
    units = sorted([*folder.glob("*.service"), *folder.glob("*.timer")])
    assert units
    _silent("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", *units)


def check_cloud_config(path):
    # Without a network, since some releases look for their cloud before they check a file.
    command = ["unshare", "--map-root-user", "--net", "cloud-init", "schema", "--config-file", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Valid" in done.stdout, done.stdout + done.stderr
