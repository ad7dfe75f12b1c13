"""Prepares a Raspberry Pi's boot partition, and keeps what its owner has put there."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from edgekit.device import DeviceError
from edgekit.device.fat import Fat
from edgekit.device.host import Settings

FOLDER = "/boot/firmware/edgekit"
_HOOK = f"{FOLDER}/hook.sh"
# bootcmd runs early and at every boot. runcmd runs once, even if the power fails, and after the network.
_BOOTCMD = ["sh", "-c", f"test ! -f {_HOOK} || sh {_HOOK} --now"]
_RUN_ARGUMENTS = (
    "systemd.run=/boot/firmware/firstrun.sh",
    "systemd.run_success_action=reboot",
    "systemd.unit=kernel-command-line.target",
)
_COUNTRY = "cfg80211.ieee80211_regdom"
_32_BIT_KERNELS = {"kernel.img", "kernel7.img", "kernel7l.img"}
_BLOCK = re.compile(rb"\n# edgekit begins\r?\n.*?# edgekit ends\r?\n", re.DOTALL)


def prepare(
    boot: Fat,
    files: Mapping[str, bytes | Path],
    settings: Settings,
    config_txt: Sequence[str],
    firstrun: bytes,
) -> str:
    """Returns the name of the mechanism that will start the first boot."""
    if "cmdline.txt" not in boot.names:
        raise DeviceError("not a Raspberry Pi OS image: its boot partition has no cmdline.txt")
    if boot.names & _32_BIT_KERNELS:
        raise DeviceError("this is 32-bit Raspberry Pi OS, which has no onnxruntime; use the 64-bit image")
    words = boot.read("cmdline.txt").decode("utf-8-sig", "surrogateescape").split()
    if settings.wifi and not settings.country and not any(word.startswith(_COUNTRY) for word in words):
        raise DeviceError("a Pi keeps its Wi-Fi off until it knows the country; add --country, such as GB")
    if "edgekit/" in boot.names:  # prepared before, with another device's token
        boot.wipe("edgekit/settings.json")
    boot.make_empty_folder("edgekit")
    for name, content in files.items():
        boot.write(f"edgekit/{name}", content)

    has_cloud_init = {"user-data", "meta-data"} <= boot.names
    if user_data := has_cloud_init and user_data_with_hook(boot.read("user-data"), settings.hostname):
        boot.write("user-data", user_data)
    elif "firstrun.sh" in boot.names and any(re.fullmatch(r"systemd\.run=.*/firstrun\.sh", w) for w in words):
        boot.write("firstrun.sh", script_with_hook(boot.read("firstrun.sh")))
    else:
        if "firstrun.sh" in boot.names:
            boot.write("firstrun.sh.unused", boot.read("firstrun.sh"))
        boot.write("firstrun.sh", firstrun)
        words += _RUN_ARGUMENTS
    # Without the first, the kernel ignores the service's memory limit.
    wanted = ["cgroup_enable=memory", *([f"{_COUNTRY}={settings.country}"] if settings.country else [])]
    boot.write("cmdline.txt", command_line(words, wanted).encode("utf-8", "surrogateescape"))
    config = boot.read("config.txt") if "config.txt" in boot.names else b""
    if (changed := config_with(config, config_txt)) != config:
        boot.write("config.txt", changed)
    return "cloud-init" if user_data else "firstrun.sh"


def command_line(words: Sequence[str], wanted: Sequence[str]) -> str:
    """Ours go before `systemd.run`, because Imager's script deletes everything from there on."""
    country_is_set = any(word.startswith(_COUNTRY) for word in wanted)
    kept = [
        word for word in words if word not in wanted and not (country_is_set and word.startswith(_COUNTRY))
    ]
    cut = next((index for index, word in enumerate(kept) if word.startswith("systemd.run")), len(kept))
    return " ".join([*kept[:cut], *wanted, *kept[cut:]]) + "\n"


def config_with(config: bytes, lines: Sequence[str]) -> bytes:
    block = "\n".join(["", "# edgekit begins", "[all]", *lines, "# edgekit ends", ""]) if lines else ""
    return _BLOCK.sub(b"", config) + block.encode()


def script_with_hook(script: bytes) -> bytes:
    """The call goes at the top: the initramfs cuts off a script's end, and many scripts end in `exit`."""
    if _HOOK.encode() in script:
        return script
    first, _, rest = script.partition(b"\n") if script.startswith(b"#!") else (b"#!/bin/sh", b"", script)
    return b"\n".join([first, f"sh {_HOOK} >>{FOLDER}/setup.log 2>&1 || true".encode(), rest])


def user_data_with_hook(content: bytes, hostname: str | None) -> bytes | None:
    """None if the file is in another of cloud-init's formats, such as a script, which must stay as it is."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    if not re.match(r"\s*#cloud-config\s*$", text, re.MULTILINE | re.IGNORECASE):
        if re.search(r"^\s*(#!|#include|[^#\s])", text, re.MULTILINE):
            return None
        text = "#cloud-config\n" + text
    owners = _load(text)
    commands = owners.get("bootcmd") or [] if isinstance(owners, dict) else None
    if not isinstance(commands, list):
        raise DeviceError("the image's user-data is not valid cloud-config; mend it, or use the stock image")
    ours: dict[str, Any] = {"bootcmd": [*(each for each in commands if each != _BOOTCMD), _BOOTCMD]}
    if hostname:  # or cloud-init would put back the owner's earlier one
        ours["hostname"] = hostname
    # Appending keeps the comments, which are all that the stock file has.
    appended = f"{text}\n{yaml.safe_dump(ours, width=200)}"
    if ours.keys().isdisjoint(owners) and _load(appended) == owners | ours:
        return appended.encode()
    return b"#cloud-config\n" + yaml.safe_dump(owners | ours, sort_keys=False, width=200).encode()


def _load(text: str) -> Any:
    """None if it is not YAML."""
    try:
        return yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
