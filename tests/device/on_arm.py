"""Flashes a real bundle, runs its first boot offline in an arm64 root, and compares the demo's records.

`make test-arm` runs it. It needs root, Linux 6.7 (a private binfmt_misc), mmdebstrap and qemu-user-static.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from itertools import islice
from pathlib import Path

import numpy as np
import yaml

from edgekit.cards import find_model
from edgekit.config import Config
from edgekit.pipeline.models import Models
from edgekit.sources.demo import FPS, demo_frames
from tests.device.stand_ins import LAYOUTS, MIB, copy_boot_files, make_image

PACKAGES = "base-files base-passwd coreutils dash libc-bin libstdc++6 passwd python3 sed systemd util-linux"
CPU_PARTS = {"cortex-a72": "0xd08", "cortex-a53": "0xd03"}
# The reader is most of the work, and runs on onnxruntime whatever the back end.
BACKENDS = {"onnx": ["--backend", "onnx"], "tflite": ["--backend", "tflite", "--no-read"]}
TIME_TOLERANCE_S, BOX_TOLERANCE_PX, CODE_TOLERANCE = 0.081, 3, 16
"""The clip is encoded where it is run, so even its pixels differ a little. Codes are compared by distance."""

ENTER = r"""
set -eu
root=$1
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
for name in null zero urandom; do touch "$root/dev/$name" && mount --bind "/dev/$name" "$root/dev/$name"; done
if [ -n "${QEMU_CPU-}" ]; then
    mount --bind "$root/cpuinfo" "$root/proc/cpuinfo"
    mount -t binfmt_misc binfmt_misc "$root/proc/sys/fs/binfmt_misc"
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >"$root/proc/sys/fs/binfmt_misc/register"
fi
exec chroot "$root" /bin/sh -ec "$2"
"""


def inside(root, cpu, script):
    """Runs a script as root of `root`, with no network, and with its own users, mounts and host name."""
    environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "SYSTEMD_OFFLINE": "1"}
    spaces = ["--user", "--mount", "--net", "--uts", "--pid", "--kill-child"]
    command = [
        "unshare",
        *spaces,
        "sh",
        "-c",
        'echo; read -r _; exec sh -c "$@"',
        "sh",
        ENTER,
        "sh",
        root,
        script,
    ]
    environment |= {"QEMU_CPU": cpu} if cpu in CPU_PARTS else {}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{process.pid}/{name}").write_text("0 0 65536")
        output = process.communicate(b"\n")[0].decode()
    assert process.returncode == 0, output
    return output


def make_root(root, suite, cpu):
    architecture = ["--arch=arm64"] if cpu in CPU_PARTS else []
    command = [
        "mmdebstrap",
        "--quiet",
        "--variant=extract",
        *architecture,
        f"--include={PACKAGES}",
        suite,
        root,
    ]
    subprocess.run(command, check=True)
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    # onnxruntime reads this file, which the emulator would pass through from this machine.
    core = (
        "BogoMIPS\t: 108.00\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
        f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {CPU_PARTS.get(cpu)}\nCPU revision\t: 3\n\n"
    )
    (root / "cpuinfo").write_text(
        "".join(f"processor\t: {number}\n{core}" for number in range(os.cpu_count()))
    )


def edgekit(*arguments, cwd=None):
    command = [sys.executable, "-m", "edgekit", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout


def records(json_lines):
    latest = {record["id"]: record for record in map(json.loads, json_lines.splitlines())}
    return sorted(
        latest.values(),
        key=lambda each: (each["kind"], round(each["start_s"]), each["box"] and each["box"][1]),
    )


def in_box(record, box):
    """A caption's record with the code that it would have for another box. A pixel can move a code by 20."""
    if box == record["box"]:
        return record
    models = Models(Config(), find_model("style", "default"), None)
    frame = next(islice(demo_frames(), round(record["start_s"] * FPS), None))
    old, new = (np.array([*models.describe_caption(frame, each)["code"]]) for each in (record["box"], box))
    code = (new - old + list(bytes.fromhex(record["code"]))).clip(0, 255)
    return record | {"code": bytes(code.tolist()).hex()}


def compare(here, there):
    assert [(each["kind"], each["text"]) for each in there] == [(each["kind"], each["text"]) for each in here]
    here = [in_box(ours, theirs["box"]) for ours, theirs in zip(here, there, strict=True)]

    def gaps(values):
        return np.abs(np.array([values(each) for each in here], float) - [values(each) for each in there])

    time_s = gaps(lambda each: [each["start_s"], each["end_s"]]).max()
    box_px = gaps(lambda each: each["box"] or [0] * 4).max()
    code = np.linalg.norm(gaps(lambda each: list(bytes.fromhex(each["code"]))), axis=1).max()
    summary = f"{len(here)} records, same texts, within {time_s:.3f} s, {box_px:.0f} px, code {code:.1f}"
    assert time_s <= TIME_TOLERANCE_S and box_px <= BOX_TOLERANCE_PX and code <= CODE_TOLERANCE, summary
    return summary


def first_boot(work, bundle, suite, cpu):
    root, image = work / "root", work / "card.img"
    make_root(root, suite, cpu)
    stock = make_image(work / "stock.img", LAYOUTS[suite], 512 * MIB)
    edgekit("flash", stock, "--bundle", bundle, "--to", image, "--hostname", "lobby-1", "--user", "ada")
    boot = copy_boot_files(image, root / "boot/firmware")
    if (boot / "firstrun.sh").exists():
        inside(root, cpu, "sh /boot/firmware/firstrun.sh")
    else:
        inside(root, cpu, yaml.safe_load((boot / "user-data").read_text())["bootcmd"][0][2])
    unit = (root / "etc/systemd/system/multi-user.target.wants/edgekit-setup.service").read_text()
    try:
        inside(root, cpu, re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
    finally:
        print((boot / "edgekit/setup.log").read_text())
    assert [path.name for path in (boot / "edgekit").iterdir()] == ["setup.log"]
    assert "systemd.run" not in (boot / "cmdline.txt").read_text()
    assert (root / "etc/hostname").read_text() == "lobby-1\n"
    for ranking in root.glob("var/cache/edgekit/edgekit/bench-*.json"):
        ranking.unlink()  # so that both sides run int8
    return root


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the bundle and the roots")
    every = [f"{suite}:{cpu}" for suite in LAYOUTS for cpu in CPU_PARTS]
    parser.add_argument("--runs", nargs="+", default=every, help="SUITE:CPU; 'native' emulates nothing")
    parser.add_argument("--board", default="pi4", help="with 'native', a profile for this machine")
    options = parser.parse_args()
    work = options.work.resolve()
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    os.environ |= {"XDG_CONFIG_HOME": str(work), "XDG_CACHE_HOME": str(work)}
    demo = {name: ["run", "demo", "--json", *words, "--data"] for name, words in BACKENDS.items()}
    print(edgekit("bundle", "--board", options.board, "-o", bundle := work / "edgekit.bundle"))
    with zipfile.ZipFile(bundle) as archive:  # the checkout may change in the hour that this takes
        archive.extractall(
            code := work / "code", [name for name in archive.namelist() if name.startswith("edgekit")]
        )
    here = {name: records(edgekit(*demo[name], work / name, cwd=code)) for name in BACKENDS}
    assert any(record["text"] for record in here["onnx"])
    for suite, cpu in (run.split(":") for run in options.runs):
        (folder := work / f"{suite}-{cpu}").mkdir()
        root = first_boot(folder, bundle, suite, cpu)
        for name in BACKENDS:
            there = records(
                inside(root, cpu, " ".join(["edgekit", *demo[name], f"/var/cache/edgekit/{name}"]))
            )
            print(f"PASSED {suite}, {cpu}, {name}: {compare(here[name], there)}")
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
