"""Disk images laid out as Raspberry Pi OS lays them out, and a Jetson's tree. No maker's file is in them."""

import struct
import subprocess

MIB = 1 << 20
BOOT_START = 8 * MIB
CMDLINE = (
    "console=serial0,115200 console=tty1 root=PARTUUID=0a1b2c3d-02 rootfstype=ext4 fsck.repair=yes rootwait"
)
_COMMON = {
    "config.txt": "camera_auto_detect=1\narm_64bit=1\n\n[cm4]\notg_mode=1\n",
    "kernel8.img": "kernel",
    "issue.txt": "Raspberry Pi reference\n",
}
LAYOUTS = {
    "bookworm": {**_COMMON, "cmdline.txt": f"{CMDLINE} quiet init=/usr/lib/raspberrypi-sys-mods/firstboot\n"},
    "trixie": {
        **_COMMON,
        "cmdline.txt": f"{CMDLINE} resize\n",
        "user-data": "#cloud-config\n\n# Nothing is set here.\n#hostname: raspberrypi\n",
        "meta-data": "dsmode: local\ninstance_id: rpios-image\n",
        "network-config": "# Nothing is set here.\n",
    },
}


def partition_table(*partitions):
    """Each is its type, and its start and size in bytes."""
    entries = b"".join(struct.pack("<4xB3xII", kind, at // 512, size // 512) for kind, at, size in partitions)
    return bytes(440) + struct.pack("<I2x", 0x0A1B2C3D) + entries.ljust(64, b"\0") + b"\x55\xaa"


def mtools(program, image, *arguments, **options):
    command = [program, "-i", f"{image}@@{BOOT_START}", *arguments]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def make_image(path, files, boot_bytes=34 * MIB, root_bytes=MIB):
    with path.open("wb") as file:
        root_start = BOOT_START + boot_bytes
        file.write(partition_table((0x0C, BOOT_START, boot_bytes), (0x83, root_start, root_bytes)))
        file.seek(root_start + root_bytes - 16)
        file.write(b"end of the root.")
    mtools("mformat", path, "-F", "-T", str(boot_bytes // 512), "-h", "64", "-s", "32", "-v", "bootfs", "::")
    for name, content in files.items():
        mtools(
            "mcopy", path, "-", f"::{name}", input=content if isinstance(content, bytes) else content.encode()
        )
    return path


def copy_boot_files(image, folder):
    folder.mkdir(parents=True, exist_ok=True)
    mtools("mcopy", image, "-s", "-n", "::*", folder)
    return folder


def make_jetson_tree(folder, release="R36", python="3.10"):
    for name in ("etc/systemd/system", "usr/bin", "boot"):
        (folder / "rootfs" / name).mkdir(parents=True)
    (folder / "flash.sh").write_text("#!/bin/bash\n")
    (folder / "rootfs/etc/nv_tegra_release").write_text(f"# {release} (release), REVISION: 4.3\n")
    (folder / "rootfs/usr/bin/python3").symlink_to(f"python{python}")
    return folder
