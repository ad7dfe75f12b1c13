"""With nothing configured, no command but `bundle` uses the network, as its system calls show."""

import os
import pkgutil
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import edgekit.commands
from edgekit.pictures import write_picture
from edgekit.sources.demo import write_demo
from tests.captions.test_detector import subtitled
from tests.device.bundles import whole_bundle
from tests.device.stand_ins import LAYOUTS, make_image
from tests.video.servers import unused_port

# In order, since later ones use what earlier ones wrote. Each has the exit statuses that it may give.
USES = {
    "run": ("demo", {0}),
    "captions": ("frame.png --backend tflite", {0}),
    "style": ("frame.png", {0}),
    "hbop": ("frame.png", {0}),
    "lines": ("frame.png --model circles", {0}),
    "subtitles": ("clip.mp4 -o clip.srt", {0}),
    "list": ("", {0}),
    "search": ("--like frame.png", {0}),
    "map": ("-o map.png", {0}),
    "status": ("", {0}),
    "reencode": ("--model paper", {0}),
    "backup": ("copy", {0}),
    "token": ("add me --role viewer", {0}),
    "publish": ("", {0}),
    "flash": ("stock.img --bundle pi4.bundle --to card.img", {0}),
    "bench": ("", {0}),
    "doctor": ("", {0, 1}),  # its verdict is on this machine
    "sync": ("", {1, 2}),  # these three have nowhere to go
    "move": ("", {1, 2}),
    "update": ("--check pi4.bundle", {0, 1}),
}


@pytest.fixture
def traced(tmp_path, monkeypatch):
    for program in ("strace", "mcopy"):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    monkeypatch.chdir(tmp_path)
    for name in ("DATA", "CONFIG", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / name))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    return ["strace", "-f", "--seccomp-bpf", "-e", calls, "-o", "trace", sys.executable, "-m", "edgekit"]


def connections(tmp_path):
    return re.findall(r".*AF_(?:INET|PACKET).*", (tmp_path / "trace").read_text())


def test_every_command_is_covered():
    names = {
        module.name for module in pkgutil.iter_modules(edgekit.commands.__path__) if module.name[0] != "_"
    }
    assert names == {*USES, "serve", "bundle"}


def test_no_command_connects_to_anything(traced, tmp_path):
    write_picture(tmp_path / "frame.png", subtitled(640, 360)[0])
    write_demo(tmp_path / "clip.mp4")
    make_image(tmp_path / "stock.img", LAYOUTS["trixie"])
    whole_bundle(tmp_path / "pi4.bundle", Ed25519PrivateKey.generate())
    for name, (arguments, statuses) in USES.items():
        result = subprocess.run([*traced, name, *arguments.split()], capture_output=True, text=True)
        assert result.returncode in statuses, f"{name}: {result.stderr}"
        assert connections(tmp_path) == [], name


def test_the_server_only_answers(traced, tmp_path):
    port, deadline = unused_port(), time.monotonic() + 60
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([*traced, "serve", "--port", str(port)], start_new_session=True) as server:
        try:
            while True:
                try:
                    direct.open(f"http://127.0.0.1:{port}/healthz").close()
                    break
                except OSError:
                    assert time.monotonic() < deadline and server.poll() is None
                    time.sleep(0.1)
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert connections(tmp_path) == []


def test_the_trace_would_show_a_connection(traced, tmp_path):
    server = f"http://127.0.0.1:{unused_port()}"
    subprocess.run([*traced[-3:], "run", "demo", "--no-read"], check=True, capture_output=True)
    subprocess.run(
        [*traced, "sync", "--server", server, "--patience", "0"], env=os.environ | {"EDGEKIT_TOKEN": "x"}
    )
    assert connections(tmp_path)
