import configparser
import hashlib
import json
import lzma
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest
import yaml
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st

from edgekit.config import parse_config
from edgekit.device import DeviceError, drives, flashing, host, pi, signing
from edgekit.device.boards import load_board
from edgekit.device.choices import Choices, settings_for, wifi_key
from edgekit.device.flashing import Flasher
from edgekit.errors import EdgekitError
from tests.device.bundles import whole_bundle
from tests.device.stand_ins import (
    BOOT_START,
    CMDLINE,
    LAYOUTS,
    MIB,
    copy_boot_files,
    make_image,
    make_jetson_tree,
)
from tests.device.verifiers import check_cloud_config, check_scripts, check_units

WIFI = 'Bob\'s "$HOME" `id`; \\é'
STREAM = 'rtsp://admin:p"a$s\\@camera.invalid/1'
ROOT_START = BOOT_START + 34 * MIB


@pytest.fixture
def stock(tmp_path, needs):
    needs("mcopy")
    return lambda layout="trixie", **files: make_image(tmp_path / "my stock.img", LAYOUTS[layout] | files)


@pytest.fixture
def ssh_key(tmp_path, key):
    line = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode() + " ada@laptop"
    (path := tmp_path / "id.pub").write_text(f"{line}\r\n", "utf-8-sig")
    return path


def flash(image, bundle, target=None, **choices):
    target = target or image.with_name("card.img")
    Flasher(bundle, Choices(**choices), None).flash(image, target, lambda plan: True)
    return target


def boot_files(image):
    return copy_boot_files(image, image.with_suffix(".boot"))


def settings_of(**choices):
    board = load_board("pi4")
    return settings_for(
        Choices(**choices), board, board.config(), ["edgekit/models/captions/default/card.json"]
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_pi_layouts_pass_the_makers_checks(edgekit, stock, bundle, ssh_key, tmp_path, layout, needs):
    needs("shellcheck", "systemd-analyze", "cloud-init")
    before = (image := stock(layout)).read_bytes()
    if layout == "trixie":
        (image := tmp_path / "STOCK.IMG.XZ").write_bytes(lzma.compress(before, preset=0))
    done = edgekit(
        *("flash", image, "--bundle", bundle, "--to", card := tmp_path / "card.img", "--hostname", "lobby-1"),
        *(
            "--user",
            "ada",
            "--ssh-key",
            ssh_key,
            "--wifi",
            WIFI,
            "--wifi-password",
            "my password",
            "--country",
            "gb",
        ),
        *("--source", STREAM, "--server", "https://server.invalid", "--token", "ek_secret"),
    )
    after, boot = card.read_bytes(), boot_files(card)
    assert (after[:BOOT_START], after[ROOT_START:]) == (before[:BOOT_START], before[ROOT_START:])
    assert (tmp_path / "my stock.img").read_bytes() == before and card.stat().st_mode & 0o077 == 0
    assert b"my password" not in after and "ek_secret" not in done.stdout + done.stderr
    assert (boot / "edgekit/edgekit.bundle").read_bytes() == bundle.read_bytes()

    settings = host.Settings(**json.loads((boot / "edgekit/settings.json").read_bytes()))
    assert (settings.hostname, settings.user, settings.wifi) == ("lobby-1", "ada", WIFI)
    assert settings.ssh_keys == [ssh_key.read_text("utf-8-sig").strip()]
    config = parse_config(settings.config.encode())
    assert (config.source, config.sync.token, config.threads, config.capture.size) == (
        STREAM,
        "ek_secret",
        3,
        None,
    )
    (line,) = (boot / "cmdline.txt").read_text().splitlines()
    assert line.startswith(LAYOUTS[layout]["cmdline.txt"].strip()) and "cfg80211.ieee80211_regdom=GB" in line
    assert ("systemd.run=" in line) == (boot / "firstrun.sh").exists() == (layout == "bookworm")
    if layout == "trixie":
        check_cloud_config(boot / "user-data")
        assert (boot / "user-data").read_text().startswith(LAYOUTS[layout]["user-data"])
    check_scripts(boot)
    check_units(boot / "edgekit")


def test_the_owners_cloud_init_settings_are_kept(stock, bundle, needs):
    needs("cloud-init")
    owners = {
        "hostname": "old",
        "timezone": "Asia/Tokyo",
        "bootcmd": ["echo mine"],
        "runcmd": [["touch", "/a b"]],
    }
    image = stock(**{"user-data": f"\ufeff#cloud-config\n{yaml.safe_dump(owners)}".replace("\n", "\r\n")})
    # Twice, since a prepared image may be the stock of the next.
    once = flash(image, bundle, hostname="first", camera="tc358743")
    boot = boot_files(flash(once, bundle, image.with_name("twice.img"), hostname="new", camera="tc358743"))
    merged = yaml.safe_load((boot / "user-data").read_text())
    assert "hook.sh" in merged["bootcmd"].pop()[2] and merged == owners | {"hostname": "new"}
    check_cloud_config(boot / "user-data")
    for name in ("meta-data", "network-config"):
        assert (boot / name).read_text() == LAYOUTS["trixie"][name]
    assert (boot / "cmdline.txt").read_text().count("cgroup_enable") == 1
    assert (boot / "config.txt").read_text().removeprefix(LAYOUTS["trixie"]["config.txt"]).split("\n")[
        2:-2
    ] == [*("[all]", "camera_auto_detect=0", "dtoverlay=tc358743")]


def test_the_owners_firstrun_script_is_kept(stock, bundle):
    script = "#!/bin/bash\nset +e\necho mine\nrm -f /boot/firstrun.sh\nexit 0\n"
    theirs = "systemd.run=/boot/firstrun.sh systemd.run_success_action=reboot"
    files = {"firstrun.sh": script, "cmdline.txt": f"{CMDLINE} cfg80211.ieee80211_regdom=JP {theirs}"}
    boot = boot_files(flash(stock("bookworm", **files), bundle, wifi="open"))
    lines = (boot / "firstrun.sh").read_text().splitlines()
    assert "hook.sh" in lines.pop(1) and lines == script.splitlines()
    assert (boot / "cmdline.txt").read_text().endswith(f"=JP cgroup_enable=memory {theirs}\n")


def test_user_data_that_is_a_script_stays_as_it_is(stock, bundle):
    boot = boot_files(flash(stock(**{"user-data": "#!/bin/sh\necho mine\n"}), bundle))
    assert (boot / "user-data").read_text() == "#!/bin/sh\necho mine\n" and (boot / "firstrun.sh").exists()


def test_unusable_images_and_targets_are_explained_and_leave_nothing(stock, bundle, tmp_path):
    content = stock().read_bytes()
    packed = lzma.compress(content, preset=0)
    contents = {
        b"": "no partition table",
        b"PK\3\4": "ZIP",
        content[:-1]: "cut short",
        packed[:-99]: "damaged",
    }
    for broken, cause in contents.items():
        (image := tmp_path / "broken.img").write_bytes(broken)
        with pytest.raises(DeviceError, match=cause):
            flash(image, bundle)
    layouts = {"32-bit": {"kernel7l.img": ""}, "does not fit": {"big": bytes(33 * MIB)}}
    for cause, files in (layouts | {"not valid cloud-config": {"user-data": "#cloud-config\n[a"}}).items():
        with pytest.raises(DeviceError, match=cause):
            flash(stock(**files), bundle)
    with pytest.raises(DeviceError, match="--country"):
        flash(image := stock(), bundle, wifi="open")
    (tmp_path / "link").symlink_to(image)
    targets = {
        tmp_path / "link": "itself",
        bundle: "itself",
        tmp_path: "name a card",
        tmp_path / "a.xz": "uncompressed",
    }
    for target, cause in targets.items():
        with pytest.raises(DeviceError, match=cause):
            flash(image, bundle, target)
    assert {path.name for path in tmp_path.iterdir()} == {image.name, "broken.img", "link"}


def test_an_image_that_is_flashed_again_loses_the_first_devices_token(stock, bundle, tmp_path):
    first = flash(stock(), bundle, server="https://fleet.invalid", token="ek_first")
    assert b"ek_first" in first.read_bytes()
    assert b"ek_first" not in flash(first, bundle, tmp_path / "second.img").read_bytes()


def test_a_full_temporary_folder_is_not_blamed_on_the_image(stock, bundle, tmp_path, needs):
    needs("unshare")
    if subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    (small := tmp_path / "small").mkdir()
    shell = 'mount -t tmpfs -o size=9m none "$0" && TMPDIR="$0" "$@"'
    command = [
        sys.executable,
        "-m",
        "edgekit",
        "flash",
        stock(),
        "--bundle",
        bundle,
        "--to",
        tmp_path / "a.img",
    ]
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", shell, small, *command], capture_output=True, text=True
    )
    assert done.returncode == 1 and "set TMPDIR" in done.stderr


def test_a_write_that_reads_back_wrong_is_reported(stock, bundle, monkeypatch):
    def write_badly(chunks, file, *arguments, real=flashing.write_image, **options):
        written = real(chunks, file, *arguments, **options)
        os.pwrite(file.fileno(), b"?", ROOT_START)
        return written

    monkeypatch.setattr(flashing, "write_image", write_badly)
    with pytest.raises(DeviceError, match="reads back wrong"):
        flash(image := stock(), bundle)
    assert not image.with_name("card.img").exists()


def test_nothing_is_erased_unasked_or_in_a_dry_run_or_for_a_foreign_bundle(edgekit, stock, bundle, tmp_path):
    (card := tmp_path / "card.img").write_text("mine")
    command = "flash", stock(), "--bundle", bundle, "--to", card
    assert "--yes" in edgekit(*command, status=1, stdin=subprocess.DEVNULL).stderr
    assert "user-data" in json.loads(edgekit(*command, "--dry-run", "--yes", "--json").stdout)["files"]
    signing.make_key(signing.default_key_path())
    assert "--trust" in edgekit(*command, "--yes", status=1).stderr
    assert card.read_text() == "mine"


@contextmanager
def loop_device(file):
    made = subprocess.run(["losetup", "--find", "--show", file], capture_output=True, text=True)
    if made.returncode:
        pytest.skip("needs root, for a loop device")
    try:
        yield Path(made.stdout.strip())
    finally:
        subprocess.run(["losetup", "--detach", made.stdout.strip()], check=True)


def test_a_card_is_written_whole_unless_it_is_in_use_or_the_source(stock, bundle, tmp_path, needs):
    needs("losetup", "lsblk")
    image, plans = stock(), []
    (backing := tmp_path / "backing").write_bytes(b"\xff" * 50 * MIB)
    with loop_device(backing) as card:
        assert not Flasher(bundle, Choices(), None).flash(image, card, plans.append)
        assert plans[0].erases == "loop device, 0.1 GB"
        with drives.open_card(card), pytest.raises(DeviceError, match="in use"):
            flash(image, bundle, card)
        assert set(backing.read_bytes()[:MIB]) == {0xFF}
        flash(image, bundle, card)
    assert backing.read_bytes()[ROOT_START : ROOT_START + MIB] == image.read_bytes()[ROOT_START:]
    assert (boot_files(backing) / "edgekit/edgekit.bundle").read_bytes() == bundle.read_bytes()
    with loop_device(image) as card, pytest.raises(DeviceError, match="itself"):
        flash(image, bundle, card)


@pytest.mark.parametrize(
    ("facts", "objection"),
    [
        ({}, None),
        ({"name": "mmcblk0", "rm": False}, None),
        (
            {
                "children": [
                    {
                        "name": "a",
                        "type": "part",
                        "children": [{"name": "b", "type": "crypt", "mountpoint": "/"}],
                    }
                ]
            },
            "system",
        ),
        ({"children": [{"name": "a", "type": "part", "mountpoint": "[SWAP]"}]}, "system"),
        (
            {"children": [{"name": "a", "type": "part", "mountpoint": "/media/ada/bootfs"}]},
            "mounted at /media",
        ),
        ({"children": [{"name": "a", "type": "lvm"}]}, "in use"),
        ({"name": "nvme0n1", "rm": False}, "built into"),
        ({"type": "part"}, "whole card"),
        ({"ro": True}, "lock switch"),
        ({"size": 0}, "no card"),
        ({"size": 2 * 10**9}, "too small"),
    ],
)
def test_which_drives_may_be_written(facts, objection):
    card = {
        "name": "sdx",
        "type": "disk",
        "rm": True,
        "size": 32 * 10**9,
        "vendor": "Acme  ",
        "model": "SD reader",
    }
    drive = msgspec.convert(card | facts, drives.Drive)
    assert objection in drive.objection(3 * 10**9) if objection else drive.objection(3 * 10**9) is None
    assert drive.title.startswith("Acme SD reader, ")


def test_a_jetson_tree_is_prepared_in_place_or_as_a_copy(tmp_path, key, bundle, needs):
    needs("shellcheck", "systemd-analyze")
    orin, plans = whole_bundle(tmp_path / "orin.bundle", key, "jetson-orin", "3.10"), []
    tree = make_jetson_tree(tmp_path / "Linux_for_Tegra")
    (tree / "rootfs/etc/systemd/system/default.target").symlink_to("/lib/systemd/system/nv-oem-config.target")
    Flasher(orin, Choices(), None).flash(tree, tree, plans.append)
    assert "on the CPU" in plans[0].notices[0] and "l4t_create_default_user.sh" in plans[0].notices[1]
    for target in (tmp_path / "copy", tree):
        assert not (tree / "rootfs/boot/edgekit").exists()
        rootfs = flash(tree, orin, target, hostname="orin", camera="csi") / "rootfs"
        unit = rootfs / "etc/systemd/system/multi-user.target.wants/edgekit-setup.service"
        assert "ExecStart=/bin/sh /boot/edgekit/setup.sh" in unit.read_text()
    subprocess.run(
        ["sha256sum", "--check", "--quiet", "edgekit.sha256"], cwd=rootfs / "boot/edgekit", check=True
    )
    assert (rootfs / "boot/edgekit/settings.json").stat().st_mode & 0o077 == 0
    check_scripts(rootfs)
    check_units(rootfs / "etc/systemd/system")

    flash(unknown := make_jetson_tree(tmp_path / "unknown", "R38"), orin, unknown)
    (linked := make_jetson_tree(tmp_path / "linked")).joinpath("rootfs/boot/edgekit").symlink_to(tmp_path)
    refusals = {
        make_jetson_tree(tmp_path / "4", "R32", "3.6"): "JetPack 4",
        make_jetson_tree(tmp_path / "5", "R35", "3.8"): "JetPack 5",
        make_jetson_tree(tmp_path / "7", "R38", "3.12"): "--python 3.12",
        linked: "leads out",
        tmp_path: "apply_binaries",
    }
    for refused, cause in refusals.items():
        with pytest.raises(DeviceError, match=cause):
            flash(refused, orin, refused)
    with pytest.raises(DeviceError, match="needs a Raspberry Pi OS image"):
        flash(tree, bundle, tree)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"hostname": "lobby 1"}, "--hostname"),
        ({"hostname": "lobby\n"}, "--hostname"),
        ({"user": "root"}, "taken"),
        ({"user": "-x"}, "--user"),
        ({"country": "uk"}, "GB"),
        ({"wifi": "x" * 33}, "32 bytes"),
        ({"wifi": "home", "wifi_password": "short"}, "8 to 63"),
        ({"wifi_password": "no network"}, "needs --wifi"),
        ({"camera": "webcam"}, "hdmi-stick"),
        ({"source": "film.mp4"}, "full path"),
        ({"source": "admin:secret@camera/1"}, "^write a stream's address like"),
        ({"source": "/home/ada/in"}, "outside /home"),
        ({"source": "rstp://camera.invalid"}, "rtsp"),
        ({"server": "http://server.invalid", "token": "t"}, "plain HTTP"),
        ({"server": "https://server.invalid"}, "no token"),
        ({"token": "t"}, "needs --server"),
    ],
)
def test_mistaken_choices_are_caught_before_the_card_leaves(choices, cause):
    with pytest.raises(EdgekitError, match=cause):
        settings_of(**choices)


def test_a_private_key_never_reaches_the_card(tmp_path):
    signing.make_key(private := tmp_path / "id_ed25519")
    with pytest.raises(DeviceError, match="private key"):
        settings_of(ssh_key_files=[private])
    with pytest.raises(DeviceError, match="not a certificate"):
        settings_of(ca_file=private)


def test_the_owners_file_lies_between_the_board_and_the_options(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEKIT_TOKEN", "from-the-environment")
    assert "from-the" not in settings_of().config
    (path := tmp_path / "mine.toml").write_text(
        '[capture]\nfps = 5\n[sync]\nserver = "https://a.invalid"\npictures = true'
    )
    config = parse_config(settings_of(config_file=path, camera="csi", token="given").config.encode())
    assert (config.source, config.capture.size, config.capture.fps) == ("csi", (1280, 720), 5)
    assert (config.sync.pictures, config.sync.token) == (True, "given")
    assert "from-the" in settings_of(config_file=path).config
    for text in (
        'data = "/mnt"',
        '[lines]\nmodel = "models/eyes"',
        '[alerts]\npictures = ["a.png"]\nwithin = 9',
    ):
        path.write_text(text)
        with pytest.raises(DeviceError, match=r"own store|does not copy"):
            settings_of(config_file=path)


@pytest.mark.parametrize("text", ['[lines]\nmodel = "eyes"', "[reading]\nenabled = true"])
def test_settings_may_not_ask_for_what_the_bundle_lacks(tmp_path, text):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(DeviceError, match="the bundle has no"):
        settings_of(config_file=path)


@pytest.mark.parametrize("source", ["/dev/v4l/by-id/x", "2", "csi:1"])
def test_a_camera_named_as_the_source_keeps_the_boards_frame_size(source):
    assert parse_config(settings_of(source=source).config.encode()).capture.size == (1280, 720)


def test_the_hdmi_bridge_is_known_by_its_source_alone():
    assert settings_of(source="/dev/video-hdmi").config == settings_of(camera="tc358743").config


def test_the_wifi_key_is_that_of_the_standard():
    """The test vector of IEEE 802.11i, H.4."""
    assert wifi_key("IEEE", "password").startswith("f42c6fc52df0ebef9ebb4b90b38a5f90")
    assert wifi_key("IEEE", key := hashlib.sha256().hexdigest()) == key and wifi_key("open", "") is None


@given(st.text(min_size=1, max_size=8))
def test_any_wifi_name_stays_text(name):
    (profile := configparser.ConfigParser()).read_string(host.wifi_profile(name, "ab" * 32))
    assert bytes(map(int, profile["wifi"]["ssid"].split(";")[:-1])).decode() == name
    assert profile.sections() == ["connection", "wifi", "wifi-security", "ipv4", "ipv6"]


def test_the_country_replaces_an_earlier_one():
    words = ["quiet", "cfg80211.ieee80211_regdom=US"]
    assert pi.command_line(words, ["cfg80211.ieee80211_regdom=GB"]) == "quiet cfg80211.ieee80211_regdom=GB\n"
