"""Streams on loopback: RTSP from a real mediamtx, and HTTP."""

import signal
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import pytest

from edgekit.sources.config import CaptureConfig
from edgekit.sources.frames import Frame
from edgekit.sources.live import LiveSource
from tests.video.clips import Text, make_clip, scenery
from tests.video.servers import PASSWORD, mediamtx, publishing, rtsp_url, unused_port


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_rtsp_resumes_after_a_stall_and_a_restart_at_another_size(running, edgekit, listed, tmp_path):
    first = make_clip(tmp_path / "a.mp4", [Text("Before the restart", 5, 45)], 50)
    second = make_clip(tmp_path / "b.mp4", [Text("After the restart", 5, 45)], 50, scenery((960, 540)))
    (config := tmp_path / "box.toml").write_text("capture.stall_s = 1.5")
    port, data = unused_port(), tmp_path / "store"
    run = running(rtsp_url(port), "--data", data, "--config", config, "--draw", tmp_path / "marked")
    run.until("Connection refused; trying again")
    with mediamtx(tmp_path, port) as server, publishing(first, port):
        run.until(text="Before the restart")
        server.send_signal(signal.SIGSTOP)  # silent, with its connections open
        run.until("no frame for 1.5 s")
        server.send_signal(signal.SIGCONT)
        run.until("watching at 640 × 360")
        run.until(kind="caption", revision=1)
    with mediamtx(tmp_path, port), publishing(second, port):
        assert run.until(text="After the restart")["box"][1] > 400
        assert run.stop() == 0
        wrong = edgekit("run", rtsp_url(port, "hunter3"), "--data", tmp_path / "other", status=1, timeout=60)
    assert "check the user name and password" in wrong.stderr and "hunter" not in wrong.stderr
    assert len(listed(data, "outage")) >= 3
    captions = listed(data, "caption")
    assert {caption.source for caption in captions} == {f"rtsp://127.0.0.1:{port}/live"}
    assert all(caption.end_s for caption in captions)
    secret = PASSWORD[:7]
    assert secret not in run.output and not any(secret in str(path) for path in tmp_path.rglob("*"))
    assert not any(secret.encode() in path.read_bytes() for path in data.rglob("*") if path.is_file())


def test_an_http_camera_that_goes_silent_is_reopened_and_nothing_leaks():
    jpeg = cv2.imencode(".jpg", scenery()(0))[1].tobytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
    hung_up = threading.Semaphore(0)

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for _ in range(30):
                    self.wfile.write(part)
                    time.sleep(0.02)
                self.rfile.read(1)
            hung_up.release()

    with serving(Camera) as address:
        kinds, deadline_s = [], time.monotonic() + 60
        with closing(iter(LiveSource(f"{address}/video", CaptureConfig(stall_s=0.7)))) as feed:
            while len(kinds) < 3 and time.monotonic() < deadline_s:
                if (item := next(feed)) and type(item).__name__ not in kinds[-1:]:
                    kinds.append(type(item).__name__)
        assert kinds == ["Frame", "Outage", "Frame"]
        assert hung_up.acquire(timeout=30) and hung_up.acquire(timeout=30)


def test_hls_is_played_in_real_time_and_a_finished_playlist_only_once(edgekit, two_cues, listed, tmp_path):
    with av.open(two_cues) as source, av.open(tmp_path / "a.m3u8", "w", options={"hls_time": "1"}) as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        edgekit("run", f"{address}/a.m3u8?token=hunter2", "--data", tmp_path / "store", timeout=60)
    captions = listed(tmp_path / "store", "caption")
    assert [caption.text for caption in captions] == ["Gate 12 is open", "The last ferry has left"]
    assert captions[0].source == f"{address}/a.m3u8?***"


def test_a_certificate_is_checked_unless_the_owner_says_not_to(two_cues, tmp_path, monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    try:
        files = ["-keyout", key := tmp_path / "key.pem", "-out", certificate := tmp_path / "certificate.pem"]
        subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    except FileNotFoundError:
        pytest.skip("needs openssl")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    cv2.imwrite(str(tmp_path / "snapshot.jpg"), scenery()(0))

    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path), tls) as address:

        def first(**settings):
            with closing(iter(LiveSource(f"{address}/snapshot.jpg", CaptureConfig(**settings)))) as feed:
                return next(filter(None, feed))

        assert "capture.verify_tls" in first().cause
        assert isinstance(first(verify_tls=False), Frame)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert isinstance(first(), Frame)
