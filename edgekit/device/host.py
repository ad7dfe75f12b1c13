"""Gives a board its name, user, SSH keys and Wi-Fi at first boot. Every step may be repeated."""

import grp
import os
import pwd
import re
import shutil
import socket
import subprocess
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from edgekit.device import DeviceError
from edgekit.device.layout import SERVICE_USER, write_whole
from edgekit.device.service import run

FIRST_UID = 1000
_USERCONF = Path("/usr/lib/userconf-pi/userconf")
_WIZARD = Path("/etc/systemd/system/multi-user.target.wants/userconfig.service")


@dataclass(frozen=True)
class Settings:
    """What `edgekit flash` leaves for the first boot. None leaves a thing as the image has it."""

    hostname: str | None = None
    user: str | None = None
    ssh_keys: list[str] = field(default_factory=list)
    wifi: str | None = None
    wifi_key: str | None = field(default=None, repr=False)
    """The WPA key in hex, worked out from the password. None on an open network."""
    country: str | None = None
    config: str | None = field(default=None, repr=False)
    authority: str | None = None
    """The certificate of the server's private authority."""


def apply(settings: Settings) -> list[str]:
    """Returns the failures. One does not stop the others, since any of them may be the owner's way in."""
    steps: list[tuple[str, object, Callable[[Settings], None]]] = [
        ("host name", settings.hostname, _name_host),
        ("user", settings.user or settings.ssh_keys, _make_user),
        ("Wi-Fi", settings.wifi or settings.country, _join_wifi),
    ]
    failures = []
    for name, wanted, step in steps:
        if wanted:
            print(f"Setting the {name}")
            try:
                step(settings)
            except (DeviceError, OSError) as error:
                failures.append(f"the {name} could not be set: {error}")
    return failures


def make_service_user() -> None:
    if not _account(SERVICE_USER):
        options = "--system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin"
        run("useradd", *options.split(), SERVICE_USER)
    _join_groups(SERVICE_USER, "video", "render")


def hosts_with(hosts: str, hostname: str) -> str:
    kept = [line for line in hosts.splitlines() if not re.match(r"127\.0\.1\.1\s", line)]
    return "\n".join([*kept, f"127.0.1.1\t{hostname}", ""])


def wifi_profile(name: str, key: str | None) -> str:
    """A NetworkManager key file. The name goes in as a list of bytes, where no character means anything."""
    security = f"\n[wifi-security]\nkey-mgmt=wpa-psk\npsk={key}\n" if key else ""
    return (
        f"[connection]\nid=edgekit\nuuid={uuid.uuid5(uuid.NAMESPACE_DNS, name)}\ntype=wifi\n"
        # By default it gives up after four tries, and so stays offline after a long outage.
        "autoconnect-retries=0\nauth-retries=0\n"
        f"\n[wifi]\nmode=infrastructure\nssid={''.join(f'{byte};' for byte in name.encode())}\npowersave=2\n"
        f"{security}\n[ipv4]\nmethod=auto\n\n[ipv6]\nmethod=auto\n"
    )


def _name_host(settings: Settings) -> None:
    assert settings.hostname
    hosts = Path("/etc/hosts")
    write_whole(Path("/etc/hostname"), f"{settings.hostname}\n".encode())
    write_whole(hosts, hosts_with(hosts.read_text() if hosts.exists() else "", settings.hostname).encode())
    socket.sethostname(settings.hostname)
    if_possible("systemctl", "try-restart", "--no-block", "avahi-daemon.service")


def _make_user(settings: Settings) -> None:
    first = next((entry.pw_name for entry in pwd.getpwall() if entry.pw_uid == FIRST_UID), "pi")
    name = settings.user or first
    if _WIZARD.is_symlink() and _USERCONF.exists() and (name == first or not _account(name)):
        # Renames the image's placeholder, gives it no password, and cancels the console's question.
        run(_USERCONF, name, "")
    if not _account(name):
        is_a_group = any(group.gr_name == name for group in grp.getgrall())
        run("useradd", "--create-home", "--shell", "/bin/bash", "-N" if is_a_group else "-U", name)
    account = pwd.getpwnam(name)
    if account.pw_uid < FIRST_UID:
        raise DeviceError(f"{name} is one of the system's own accounts")
    if account.pw_shell.endswith("nologin"):
        run("usermod", "--shell", "/bin/bash", name)
    _join_groups(name, "sudo", "adm", "video", SERVICE_USER)
    if settings.ssh_keys:
        _let_in(account, settings.ssh_keys)


def _let_in(account: pwd.struct_passwd, keys: list[str]) -> None:
    file = Path(account.pw_dir, ".ssh/authorized_keys")
    known = file.read_text().splitlines() if file.exists() else []
    write_whole(file, "\n".join([*dict.fromkeys(known + keys), ""]).encode(), 0o600)
    file.parent.chmod(0o700)
    for path in (file, file.parent):
        os.chown(path, account.pw_uid, account.pw_gid)
    if run("passwd", "--status", account.pw_name).split()[1] != "P":  # sudo has no password to ask for
        rule = f"{account.pw_name} ALL=(ALL) NOPASSWD: ALL\n"
        write_whole(Path("/etc/sudoers.d/020_edgekit"), rule.encode(), 0o440)
    run("systemctl", "enable", "ssh.service")
    run("systemctl", "start", "--no-block", "ssh.service")


def _join_wifi(settings: Settings) -> None:
    if settings.wifi:
        profile = wifi_profile(settings.wifi, settings.wifi_key)
        write_whole(
            Path("/etc/NetworkManager/system-connections/edgekit.nmconnection"), profile.encode(), 0o600
        )
    if settings.country and shutil.which("raspi-config"):
        if_possible("raspi-config", "nonint", "do_wifi_country", settings.country)
    elif settings.country:
        option = f"options cfg80211 ieee80211_regdom={settings.country}\n"
        write_whole(Path("/etc/modprobe.d/edgekit-wifi.conf"), option.encode())
    if_possible("rfkill", "unblock", "wifi")
    if_possible("nmcli", "radio", "wifi", "on")
    if_possible("nmcli", "connection", "reload")


def if_possible(*command: str) -> None:
    """For what a board may lack, such as a radio. Complaints go to the log."""
    if shutil.which(command[0]):
        subprocess.run(command, stdin=subprocess.DEVNULL, check=False)


def _account(name: str) -> bool:
    return any(entry.pw_name == name for entry in pwd.getpwall())


def _join_groups(user: str, *wanted: str) -> None:
    groups = [group.gr_name for group in grp.getgrall() if group.gr_name in wanted]
    run("usermod", "--append", "--groups", ",".join(groups), user)
