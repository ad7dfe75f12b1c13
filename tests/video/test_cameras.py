"""Cameras, against stand-ins for the programs and the driver."""

import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.config import Config
from edgekit.errors import InputError
from edgekit.pipeline.listener import Listener
from edgekit.pipeline.run import Run
from edgekit.sources import live
from edgekit.sources.config import CaptureConfig
from edgekit.sources.connection import MAX_LAG_S, ArrivalClock
from edgekit.sources.frames import Frame
from edgekit.sources.live import LiveSource, Outage
from edgekit.store.clock import Clock
from tests.video.clips import Text, frames

CSI = CaptureConfig(size=(640, 360), stall_s=1)
PROGRAM = """#!{python} -S
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open({log!r}, "a").write(f"{{os.getpid()}} {{' '.join(sys.argv[1:])}}\\n")
output = open(3 if "fd=3" in sys.argv else 1, "wb")
if "fd=3" in sys.argv:
    print("GST_ARGUS: Creating output stream", flush=True)
picture = open({raw!r}, "rb").read()
for index in range({count}):
    output.write(picture)
    output.flush()
    time.sleep(1 / 30)
time.sleep(120)
"""


@pytest.fixture(scope="module")
def picture():
    return next(frames([Text("Live from the harbour", 0, 1)], 1))


@pytest.fixture
def camera_program(tmp_path, monkeypatch, picture):
    """Installs a program that gives some frames, then hangs and ignores SIGTERM. Returns its log."""

    def install(name="rpicam-vid", count=3000):
        (raw := tmp_path / "frame.yuv").write_bytes(cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420))
        log = tmp_path / "log"
        (tmp_path / name).write_text(
            PROGRAM.format(python=sys.executable, log=str(log), raw=str(raw), count=count)
        )
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        return log

    return install


def through_an_outage(source):
    """The first frame, the first outage after it, and the first frame after that."""
    deadline_s = time.monotonic() + 60
    with closing(iter(source)) as feed:
        items = (item for item in feed if time.monotonic() < deadline_s or pytest.fail("timed out"))
        return [next(item for item in items if isinstance(item, kind)) for kind in (Frame, Outage, Frame)]


@pytest.mark.parametrize(
    ("name", "argument"),
    [("rpicam-vid", "--camera 1 --width 640 --height 360"), ("gst-launch-1.0", "sensor-id=1")],
)
def test_a_csi_camera_that_blocks_is_killed_and_reopened(name, argument, camera_program, picture):
    log = camera_program(name, count=10)
    before, outage, after = through_an_outage(LiveSource("csi:1", CSI))
    assert outage.cause == "no frame for 1 s" and after.time_s > before.time_s + 1
    assert np.abs(after.bgr().astype(int) - picture).mean() < 3
    starts = log.read_text().splitlines()
    assert len(starts) == 2 and argument in starts[0]
    assert not any(Path("/proc", line.split()[0]).exists() for line in starts)
    assert "picamera2" not in sys.modules  # so the system's numpy never matters


@pytest.mark.parametrize("fourcc", ["MJPG", "YUYV"])
def test_a_v4l2_camera_that_blocks_is_reopened(fourcc, tmp_path, monkeypatch, picture):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    code = Path(__file__).with_name("stand_in_v4l2.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", tmp_path / "v4l2.so", code], check=True)
    picture = cv2.resize(picture, (320, 240))
    content = (
        cv2.imencode(".jpg", picture)[1]
        if fourcc == "MJPG"
        else cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_YUYV)
    )
    (device := tmp_path / "video0").write_bytes(content)
    monkeypatch.setattr(live, "camera_device", lambda source: str(device))
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "v4l2.so"))
    monkeypatch.setenv("FOURCC", fourcc)
    source = LiveSource("0", CaptureConfig(size=(320, 240), stall_s=1))
    _, outage, frame = through_an_outage(source)
    assert outage.cause == "no frame for 1 s" and source.frames + source.dropped >= 45
    assert np.abs(frame.bgr().astype(int) - picture).mean() < 4


@pytest.mark.parametrize(
    ("source", "capture", "cause"),
    [
        ("977", None, "/dev/video977: no such camera"),
        ("csi", None, "needs rpicam-vid"),
        ("csi", CaptureConfig(size=(2028, 1520)), "multiple of 128"),
        ("gopher://127.0.0.1/a", None, "not a kind of stream"),
    ],
)
def test_what_cannot_work_is_refused_at_once(source, capture, cause, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=cause):
        next(iter(LiveSource(source, capture)))


def test_a_slow_consumer_gets_the_newest_frame(camera_program):
    camera_program()
    source = LiveSource("csi", CaptureConfig(size=(640, 360)))
    with closing(iter(source)) as feed:
        times_s = []
        for frame in islice(filter(None, feed), 8):
            times_s.append(frame.time_s)
            time.sleep(0.2)
    # A queue would hand over frames that are a thirtieth of a second apart.
    assert times_s[-1] - times_s[0] > 1 and source.dropped > 10


def test_an_outage_closes_captions_and_is_recorded(camera_program, running, listed, tmp_path):
    camera_program(count=50)
    (tmp_path / "box.toml").write_text(
        'source = "csi"\ndata = "store"\n[capture]\nsize = [640, 360]\nstall_s = 1'
    )
    run = running("--config", tmp_path / "box.toml")
    first = run.until(kind="caption", end_s=None)
    assert first["boot_id"] and len(first["code"]) == 96
    run.until("no frame for 1 s; trying again")
    run.until("watching at 640 × 360")
    run.until(kind="caption", revision=1)
    assert run.stop(signal.SIGINT) == 0
    one, two = listed(tmp_path / "store", "caption")[:2]
    outage = listed(tmp_path / "store", "outage")[0]
    assert one.end_s == outage.start_s and outage.end_s <= two.start_s < two.end_s
    assert one.text == two.text == "Live from the harbour"


def test_a_clock_that_jumps_moves_utc_and_nothing_else(camera_program, listed, tmp_path, monkeypatch):
    camera_program()
    stop, is_set = threading.Event(), threading.Event()
    monkeypatch.setattr(Clock, "utc_s", lambda self: time.time() - (0 if is_set.is_set() else 1e9))
    monkeypatch.setattr(Clock, "trusted", lambda self: is_set.is_set())
    seen = []

    class Jumper(Listener):
        def stored(self, record):
            if record.kind == "caption":
                seen.append(record)
                is_set.set()

        def alive(self):
            if seen and listed(tmp_path / "store", "caption")[0].utc_trusted:
                stop.set()

    config = Config(source="csi", data=str(tmp_path / "store"), capture=CaptureConfig(size=(640, 360)))
    (guard := threading.Timer(60, stop.set)).start()
    Run(config, [Jumper()], stop).run()
    guard.cancel()
    [caption] = listed(tmp_path / "store", "caption")
    assert not seen[0].utc_trusted and caption.utc_trusted
    assert caption.utc_s - seen[0].utc_s == pytest.approx(1e9, abs=2)
    assert caption.start_s == seen[0].start_s and 0 < caption.end_s - caption.start_s < 70


@given(st.lists(st.tuples(st.none() | st.floats(0, 30), st.floats(0, 2))), st.sampled_from([0.998, 1.002]))
def test_packet_times_stay_with_their_arrival(packets, rate):
    clock, now_s, last_s = ArrivalClock(), 0.0, -1.0
    for stamp_s, waited_s in packets:
        now_s += waited_s
        time_s = clock.place(stamp_s, now_s, rate)
        assert max(last_s, now_s - MAX_LAG_S) <= time_s <= now_s
        last_s = time_s
