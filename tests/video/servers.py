"""Real streams on loopback, for the tests and the benchmark."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

PASSWORD = "hunter2#$@"


@contextmanager
def _program(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(port, *command, **options):
    """Runs a program, and waits until it listens."""
    with _program(*command, **options) as process:
        while True:
            assert process.poll() is None, f"{command[0]} did not start"
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.02)
        yield process


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def rtsp_url(port, password=PASSWORD):
    return f"rtsp://viewer:{password}@127.0.0.1:{port}/live"


def mediamtx(folder, port):
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
    ]
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "authInternalUsers": users}
    settings |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {"paths": {"live": {}}}
    settings["readTimeout"] = "60s"  # or a stall would cost it its publisher
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    return serving(port, "mediamtx", "mediamtx.yml", cwd=folder)


def publishing(path, port):
    """Plays a file to mediamtx in real time, over and over."""
    target = f"-c copy -f rtsp -rtsp_transport tcp rtsp://127.0.0.1:{port}/live"
    return _program("ffmpeg", "-v", "fatal", "-re", "-stream_loop", "-1", "-i", path, *target.split())
