"""What a bundle does when it is run: the first installation on a board, at first boot or by hand."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

from edgekit.device import DeviceError, host
from edgekit.device.archive import read_manifest, read_seal
from edgekit.device.layout import SERVICE_USER, Layout, point, write_whole
from edgekit.device.release import check_fit, link_into_system, manifest_of, unpack
from edgekit.device.service import Service, run

AUTHORITY_NAME = "server-ca.pem"


def main() -> None:
    parser = argparse.ArgumentParser("sudo sh BUNDLE", description="Installs edgekit on this board.")
    parser.add_argument("--settings", type=Path, help="as left by `edgekit flash`; deleted once applied")
    settings_file = parser.parse_args().settings
    os.umask(0o022)
    try:
        _install(Path(sys.argv[0]), Layout(), settings_file)
    except (DeviceError, OSError) as error:
        sys.exit(f"edgekit: {error}")


def _install(bundle: Path, layout: Layout, settings_file: Path | None) -> None:
    manifest = read_manifest(bundle)
    if not settings_file:  # at first boot, the settings let the owner in even if the bundle does not fit
        check_fit(manifest)
    if os.geteuid():
        raise DeviceError(f"installing needs root: sudo sh {bundle}")
    host.make_service_user()
    for folder in (layout.config.parent, layout.store, layout.cache):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o750)
        shutil.chown(folder, "root" if folder == layout.config.parent else SERVICE_USER, SERVICE_USER)
    failures = _apply(settings_file, layout) if settings_file and settings_file.exists() else []
    try:
        if not layout.good.exists():
            _first_release(bundle, layout)
        # A first boot that is being tried again must not undo an update made since.
        elif not settings_file or manifest.created_s > manifest_of(layout.good).created_s:
            update = subprocess.run([layout.good / "bin/edgekit", "update", bundle], check=False)
            if update.returncode:
                raise DeviceError("the installed version was kept")
        Service().start(*link_into_system(layout, layout.good))
    except (DeviceError, OSError) as error:
        failures.append(str(error))
    if failures:
        raise DeviceError("\nedgekit: ".join(failures))
    print(f"edgekit {layout.good.resolve().name} is installed. Its settings are in {layout.config}.")


def _apply(settings_file: Path, layout: Layout) -> list[str]:
    try:
        table = json.loads(settings_file.read_bytes())
        settings = host.Settings(**{key.name: table[key.name] for key in fields(host.Settings)})
    except (ValueError, KeyError, TypeError):
        return ["the settings are damaged; flash the card again"]
    # Only the folder's mode keeps others out, so that the token stays secret after any editor's save.
    if settings.config:
        write_whole(layout.config, settings.config.encode())
    if settings.authority:
        write_whole(layout.config.with_name(AUTHORITY_NAME), settings.authority.encode())
    # If a step fails and this runs again, it must not overwrite what the owner has edited since.
    write_whole(settings_file, json.dumps(table | {"config": None, "authority": None}).encode(), 0o600)
    failures = host.apply(settings)
    if not failures:
        os.sync()
        settings_file.unlink()
    return failures


def _first_release(bundle: Path, layout: Layout) -> None:
    print("Unpacking")
    release = unpack(bundle, layout)
    edgekit = release / "bin/edgekit"
    write_whole(layout.trusted_keys, f"{read_seal(bundle).key}\n".encode())
    run(edgekit, "update", "--check", bundle)
    if not layout.config.exists():
        write_whole(layout.config, (release / "config.toml").read_bytes())
    print("Timing the back ends")
    subprocess.run([edgekit, "bench"], check=False)  # `doctor` explains a failure
    print("Checking the runtimes and models")
    if subprocess.run([edgekit, "doctor", "--only", "runtimes", "--only", "models"], check=False).returncode:
        raise DeviceError("this version does not work on this board")
    point(layout.current, release)
    link_into_system(layout, release)
    point(layout.good, release)
    host.if_possible("udevadm", "control", "--reload")
    host.if_possible("udevadm", "trigger", "--subsystem-match=video4linux")
