import os
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
from PIL import Image

from edgekit.device.boards import FIRMWARE, load_board
from edgekit.device.watchdog import Watchdog
from tests.device.verifiers import check_scripts, check_units

# Stands in for every program that hdmi.sh calls. The signal changes at each sleep, until there is no more.
HDMI_STAND_IN = r"""#!/bin/sh
cd "$DEV_FOLDER"
case "${0##*/} $*" in
sleep*) sed -i 1d signals; [ -s signals ]; exit ;;
media-ctl*media1\ -p) printf -- '- entity 1: tc358743 11-000f (1 pad)\n- entity 3: %s\n' "$RECEIVER" ;;
media-ctl*-p) echo '- entity 1: a codec' ;;
media-ctl*-e\ tc358743*) echo subdev ;;
media-ctl*-e\ "$RECEIVER") echo video0 ;;
*--query-dv-timings) head -n 1 signals | awk '{print "Active width:", $1; print "Active height:", $2}' ;;
*is-active*) echo active ;;
*) echo "${0##*/} $*" >>calls ;;
esac
"""


@pytest.mark.parametrize("board", ["pi4", "jetson-orin"])
def test_the_units_pass_systemds_checks(tmp_path, board, needs):
    needs("systemd-analyze")
    units = shutil.copytree(FIRMWARE / "system", tmp_path / "units")
    (units / "edgekit.service").write_bytes(load_board(board).service_unit())
    for unit in units.glob("*.service"):  # it insists that the programs exist
        text = unit.read_text()
        for link in ("current", "good"):
            text = text.replace(f"/opt/edgekit/{link}/bin/edgekit", shutil.which("true"))
        unit.write_text(text)
    check_units(units)
    command = ["systemd-analyze", "security", "--offline=yes", "--threshold=40", units / "edgekit.service"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_the_scripts_and_the_edid_pass_their_checks(needs):
    needs("shellcheck", "edid-decode")
    check_scripts(FIRMWARE)
    decoded = subprocess.check_output(["edid-decode", "--check", FIRMWARE / "system/hdmi.edid"], text=True)
    assert "conformity: PASS" in decoded and "max dotclock 80 MHz" in decoded  # what two lanes carry


@pytest.mark.parametrize(
    ("receiver", "control"), [("unicam-image", "video0"), ("rp1-cfe-csi2_ch0", "subdev")]
)
def test_the_hdmi_bridge_is_set_again_when_its_signal_changes(tmp_path, receiver, control):
    for name in ("media-ctl", "v4l2-ctl", "systemctl", "sleep", "media0", "media1"):
        (tmp_path / name).write_text(HDMI_STAND_IN)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "signals").write_text("0 0\n1280 720\n1280 720\n0 0\n1920 1080\n")
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "DEV_FOLDER": str(tmp_path), "RECEIVER": receiver}
    subprocess.run(["sh", FIRMWARE / "system/hdmi.sh"], env=environment, check=True)
    first, *calls = (tmp_path / "calls").read_text().splitlines()
    assert first.startswith(f"v4l2-ctl -d {control} --set-edid")
    assert (tmp_path / "video-hdmi").readlink().name == "video0"
    assert [call for call in calls if not call.startswith("media-ctl")] == [
        call
        for size in ("1280,height=720", "1920,height=1080")
        for call in (
            "systemctl stop edgekit.service",
            f"v4l2-ctl -d {control} --set-dv-bt-timings query",
            f"v4l2-ctl -d video0 --set-fmt-video width={size},pixelformat=UYVY",
            "systemctl start --no-block edgekit.service",
        )
    ]
    assert sum("UYVY8_1X16/1920x1080" in call for call in calls) == (3 if control == "subdev" else 0)


@pytest.fixture
def heard(monkeypatch):
    """Stands in for systemd. Returns the messages since the last call."""
    name = f"edgekit-test-{os.urandom(8).hex()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
        systemd.bind(f"\0{name}")

        def messages():
            found = []
            with suppress(BlockingIOError):
                while True:
                    found.append(systemd.recv(100).decode())
            return found

        yield messages


def test_the_watchdog_is_fed_by_the_pipeline_alone_and_sparingly(heard, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "60000000")
    monkeypatch.setattr(
        "edgekit.device.watchdog.time", clock := type("Clock", (), {"monotonic": lambda: 100})
    )
    watchdog = Watchdog()
    watchdog.alive()
    watchdog.started()
    watchdog.watching(True)
    assert heard() == ["EXTEND_TIMEOUT_USEC=60000000", "READY=1", "STATUS=Watching"]
    for now_s, expected in ((100, ["WATCHDOG=1"]), (101, []), (107, ["WATCHDOG=1"])):
        clock.monotonic = lambda now_s=now_s: now_s
        assert heard() == []
        watchdog.alive()
        assert heard() == expected


def test_run_reports_to_systemd(edgekit, heard, tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "6000000000")
    Image.new("L", (64, 64)).save(tmp_path / "grey.png")
    edgekit("run", tmp_path / "grey.png", "--no-read", "--data", tmp_path / "store")
    assert list(dict.fromkeys(heard())) == ["READY=1", "WATCHDOG=1"]
