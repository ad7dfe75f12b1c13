"""Boots a flashed image in an x86 virtual machine, and treats it as a year would: cuts, hangs and updates.

`make test-vm` runs it. It needs root, mmdebstrap and qemu-system-x86. The camera is the kernel's `vivid`.
The machine has no network at first boot, and after that it can reach only the server that this script starts.
"""

import argparse
import json
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from edgekit.device.boards import load_board
from edgekit.device.bundling import Contents, make_bundle
from edgekit.device.choices import Choices
from edgekit.device.flashing import Flasher
from edgekit.device.published import Shelf
from tests.device.bundles import variant
from tests.device.stand_ins import BOOT_START, LAYOUTS, MIB, make_image, mtools
from tests.server.harness import running

PACKAGES = "systemd-sysv udev dbus kmod python3 v4l-utils linux-image-amd64 cloud-init sudo"
PACKAGES += " network-manager openssh-server"
BOOT_BYTES, ROOT_BYTES = 512 * MIB, 5000 * MIB
WIFI = 'Caf\N{LATIN SMALL LETTER E WITH ACUTE} "$(id)"; \\ it\'s'
SERVER = "10.0.2.100:8750"
PATIENCE_S = 1800
SYSTEM_FILES = {
    "etc/fstab": "/dev/vda1 /boot/firmware vfat defaults 0 2\n/dev/vda2 / ext4 defaults,noatime 0 1\n",
    "etc/modules-load.d/vivid.conf": "vivid\n",
    "etc/modprobe.d/vivid.conf": "options vivid node_types=0x1 num_inputs=1\n",
    "etc/cloud/cloud.cfg.d/99_pi.cfg": (
        "datasource_list: [NoCloud, None]\ndatasource: {NoCloud: {seedfrom: 'file:///boot/firmware/'}}\n"
        "network: {config: disabled}\nssh_deletekeys: false\nssh_genkeytypes: []\nusers: []\n"
    ),
    # The service takes all of the one emulated core, where a board has others for an update to use.
    "etc/systemd/system/edgekit-update.service.d/eager.conf": "[Service]\nNice=-10\n",
    # Emulation is slow enough to trip systemd's wait for the disk.
    "etc/systemd/system.conf.d/slow.conf": (
        "[Manager]\nDefaultTimeoutStartSec=600\nDefaultDeviceTimeoutSec=600\n"
    ),
}
# It takes the store to a format that the old release cannot read, and then crashes.
BAD_RELEASE = {
    "edgekit/store/database.py": b'\nMIGRATIONS.append("CREATE TABLE later (x)")\nFORMAT = len(MIGRATIONS)\n',
    "edgekit/device/watchdog.py": b"\nWatchdog.watching = lambda *_: os._exit(1)\n",
}


def passed(what):
    print(time.strftime("%T"), "PASSED", what)


def until(condition):
    end_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < end_s, "waited in vain"
        time.sleep(10)
    return result


class Machine:
    """Stands in for the Pi's firmware too, by passing on the image's cmdline.txt at each boot."""

    def __init__(self, work, root, image):
        self._work, self._root, self._image, self._process = work, root, image, None

    def power_on(self, port=None):
        words = mtools("mcopy", self._image, "::cmdline.txt", "-").decode().split()
        kept = [word for word in words if not word.startswith(("console=", "init="))]
        kernel, initrd = (next(self._root.glob(f"boot/{name}-*")) for name in ("vmlinuz", "initrd.img"))
        (relay := self._work / "relay").write_text(
            f"exec 3<>/dev/tcp/127.0.0.1/{port}\ncat <&3 &\ncat >&3\nkill $!\n"
        )
        network = (
            f"user,model=virtio-net-pci,restrict=on,guestfwd=tcp:{SERVER}-cmd:bash {relay}"
            if port
            else "none"
        )
        (shell := self._work / "shell").unlink(missing_ok=True)
        options = "-accel tcg -cpu Nehalem -m 2048 -nodefaults -display none -no-reboot"
        self._process = subprocess.Popen(
            [
                *(
                    "qemu-system-x86_64",
                    *options.split(),
                    "-kernel",
                    kernel,
                    "-initrd",
                    initrd,
                    "-nic",
                    network,
                ),
                *("-append", " ".join(["console=ttyS0 systemd.debug_shell=ttyS1 mitigations=off", *kept])),
                *("-drive", f"file={self._image},format=raw,if=virtio"),
                *(
                    "-chardev",
                    f"file,id=log,path={self._work / 'console.log'},append=on",
                    "-serial",
                    "chardev:log",
                ),
                *("-serial", f"unix:{shell},server=on,wait=off"),
            ]
        )

    def wait_for_restart(self):
        assert self._process.wait(PATIENCE_S) == 0

    def log_in(self):
        until((self._work / "shell").exists)
        self._line = socket.socket(socket.AF_UNIX)
        self._line.connect(str(self._work / "shell"))
        self._line.settimeout(PATIENCE_S)
        self._read("# ")
        self._line.sendall(b"stty -echo -onlcr; exec env PS1= TERM=dumb SYSTEMD_PAGER= LC_ALL=C.UTF-8 dash\n")
        until(lambda: "ready" in self.sh("echo re''ady"))

    def sh(self, command):
        self._line.sendall(f"{{ {command}; }} 2>&1 </dev/null | cat; echo '<''end>'\n".encode())
        return self._read("<end>").strip()

    def cut_power(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def service(self, name):
        return self.sh(f"systemctl show edgekit --value -p {name}")

    def record_ids(self):
        return {json.loads(line)["id"] for line in self.sh("edgekit list --json").splitlines()}

    def _read(self, end):
        heard = b""
        while end.encode() not in heard:
            chunk = self._line.recv(1 << 16)
            assert chunk, "the machine has stopped"
            heard += chunk
        return heard.decode(errors="replace").partition(end)[0]


def make_stock_image(root, path, layout):
    if not root.exists():
        subprocess.run(
            ["mmdebstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", root], check=True
        )
    for name, text in SYSTEM_FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "boot/firmware").mkdir(exist_ok=True)
    disabled = root / "etc/cloud/cloud-init.disabled"
    disabled.unlink(missing_ok=True) if "user-data" in LAYOUTS[layout] else disabled.touch()
    make_image(path, LAYOUTS[layout], BOOT_BYTES, ROOT_BYTES)
    place = f"offset={BOOT_START + BOOT_BYTES}"
    subprocess.run(["mkfs.ext4", "-qF", "-d", root, "-E", place, path, f"{ROOT_BYTES // MIB}M"], check=True)
    return path


def first_boot(machine, layout):
    if layout == "bookworm":
        machine.power_on()
        machine.wait_for_restart()
        passed("firstrun.sh ran, and restarted the machine")
    machine.power_on()
    machine.log_in()
    until(lambda: "numpy" in machine.sh("ls /opt/edgekit/releases/*/lib/*/site-packages"))
    machine.cut_power()
    machine.power_on()
    machine.log_in()
    until(lambda: re.search("DONE|FAILED", machine.sh("cat /boot/firmware/edgekit/setup.log")))
    print(log := machine.sh("cat /boot/firmware/edgekit/setup.log"))
    assert "FAILED" not in log
    until(lambda: machine.service("StatusText") == "Watching")
    passed(f"first boot ({layout} layout) resumed after a power cut, offline, and the service watches vivid")
    assert machine.sh("ls /boot/firmware/edgekit; ls /var/lib | grep edgekit-setup") == "setup.log"
    assert (
        machine.sh("hostname; systemctl is-active ssh; runuser -u ada -- sudo -n id -un")
        == "lobby-1\nactive\nroot"
    )
    assert machine.sh("nmcli -e no -g 802-11-wireless.ssid connection show edgekit") == WIFI
    assert machine.sh(f"stat -c %U /proc/{machine.service('MainPID')}") == "edgekit"
    passed("host name, user, SSH and Wi-Fi name are as given; secrets are off the FAT partition")
    print(machine.sh("systemd-analyze security edgekit | tail -n 1; systemctl --failed --no-legend"))


def hard_reset(machine, server):
    def three_records():
        machine.sh("for n in 4 10 3 11; do v4l2-ctl -c test_pattern=$n; sleep 4; done")
        return len(ids := machine.record_ids()) >= 3 and ids

    before = until(three_records)
    machine.cut_power()
    machine.power_on(server.url.rpartition(":")[2])
    machine.log_in()
    until(lambda: machine.service("StatusText") == "Watching")
    assert before <= machine.record_ids()
    passed(f"{len(before)} records survived a hard reset")
    until(lambda: before <= {record["id"] for record in server.held()})
    passed("they reached the server")
    print(machine.sh("edgekit doctor"))
    return before


def hang(machine):
    hung = machine.service("MainPID")
    machine.sh(f"kill -STOP {hung}")
    until(
        lambda: machine.service("MainPID") not in (hung, "0") and machine.service("StatusText") == "Watching"
    )
    assert "Watchdog timeout" in machine.sh("journalctl -u edgekit -o cat")
    passed("the watchdog restarted a hung service")


def updates(machine, shelf, bundle, key, ids):
    def install(name, additions, **manifest):
        entry = shelf.publish(
            variant(bundle, bundle.with_name(name), key, additions, **manifest), ["lobby-1"]
        )
        machine.sh("systemctl start --no-block edgekit-update; sleep 5")
        until(lambda: machine.sh("systemctl is-active edgekit-update") != "activating")
        print(machine.sh("journalctl -u edgekit-update -o cat | tail -n 9"))
        until(lambda: machine.service("StatusText") == "Watching")
        assert ids <= machine.record_ids()
        return entry.offer.release, machine.sh("basename $(readlink /opt/edgekit/current)")

    machine.sh("systemctl disable --now edgekit-update.timer")
    offered, good = install("good.bundle", {})
    assert good == offered and machine.sh("systemctl is-active edgekit-update.timer") == "inactive"
    passed("a published bundle was fetched, tried and kept")
    assert install("bad.bundle", BAD_RELEASE, store_format=2)[1] == good
    assert "store.from-" in machine.sh("ls /var/lib/edgekit")
    assert "was not kept" in shelf.reports()[0].problem
    passed("a bundle that changed the store's format and crashed was rolled back, with the records")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the system, which is kept, and the images")
    parser.add_argument("--layout", choices=list(LAYOUTS), default="bookworm", help="of the boot partition")
    parser.add_argument("--first-boot-only", action="store_true")
    options = parser.parse_args()
    root, work = options.work.resolve() / "root", options.work.resolve() / options.layout
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    stock, key = make_stock_image(root, work / "stock.img", options.layout), Ed25519PrivateKey.generate()
    board = msgspec.structs.replace(load_board("pi4"), machine="x86_64")
    make_bundle(board, bundle := work / "first.bundle", key, Contents(read=False, pythons=["3.11"]))
    (ssh_key := work / "id.pub").write_bytes(
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    )
    (config := work / "config.toml").write_text("[capture]\nsize = [320, 180]\nfps = 2\nstall_s = 60\n")
    machine = Machine(work, root, image := work / "card.img")
    with running(work / "server") as server:
        choices = Choices(
            *("lobby-1", "ada", [ssh_key], WIFI, "correct horse", "GB"),
            source="/dev/video0",
            server=f"http://{SERVER}",
            token=server.device("lobby-1").token,
            allow_http=True,
            config_file=config,
        )
        Flasher(bundle, choices, None).flash(stock, image, lambda plan: True)
        stock.unlink()
        try:
            first_boot(machine, options.layout)
            if not options.first_boot_only:
                ids = hard_reset(machine, server)
                hang(machine)
                updates(machine, Shelf(work / "server"), bundle, key, ids)
        except AssertionError:
            print(machine.sh("journalctl -n 80 -o short-monotonic"))
            raise
        finally:
            machine.cut_power()


if __name__ == "__main__":
    main()
