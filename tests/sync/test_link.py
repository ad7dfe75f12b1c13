"""Where a token may go, and what a device makes of bad networks."""

import datetime
import ipaddress
import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec.structs import replace

from edgekit.sync.background import background_sync
from edgekit.sync.config import SyncConfig
from edgekit.sync.link import Link, PassingError, SyncError
from edgekit.sync.sender import back_off_s
from tests.server.harness import as_json, running, sync
from tests.store.helpers import add_captions, code, fill, open_writer, status, wait_for


@pytest.fixture
def card(tmp_path):
    fill(tmp_path / "card", 3)
    return tmp_path / "card"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("server")) as server:
        yield server


@contextmanager
def impostor(status, headers=(), body=b""):
    """Answers every request alike. Yields its address and the paths that were asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            paths.append(self.path)
            self.send_response_only(status)
            self.end_headers()

        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", paths
        finally:
            listener.shutdown()


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name.from_rfc4514_string("CN=edgekit test"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return {"tls_cert": folder / "cert.pem", "tls_key": folder / "key.pem"}


def test_certificates_are_verified(card, tmp_path):
    with running(tmp_path / "server", **write_certificate(tmp_path)) as server:
        config = server.device(ca_file=str(tmp_path / "cert.pem"))
        for wrong in ({"ca_file": None}, {"server": server.url.replace("127.0.0.1", "localhost")}):
            with pytest.raises(SyncError, match="certificate is not trusted"):
                sync(card, replace(config, **wrong))
        with pytest.raises(SyncError, match="not a certificate"):
            sync(card, replace(config, ca_file=str(tmp_path / "key.pem")))
        assert sync(card, config).acknowledged == 3


def test_a_private_authority_as_openssl_makes_it_is_trusted_on_every_python(card, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    (tmp_path / "names").write_text("subjectAltName = IP:127.0.0.1")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for step in (
        f"req -x509 {key} -keyout ca.key -out ca.pem -subj /CN=authority",
        f"req {key} -keyout key.pem -out request.pem -subj /CN=server",
        "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out cert.pem",
    ):
        subprocess.run(["openssl", *step.split()], cwd=tmp_path, check=True, capture_output=True)

    def as_in_python_3_13(make=ssl.create_default_context, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with running(tmp_path / "server", tls_cert=tmp_path / "cert.pem", tls_key=tmp_path / "key.pem") as server:
        assert sync(card, server.device(ca_file=str(tmp_path / "ca.pem"))).acknowledged == 3


def test_proxy_settings_as_desktops_and_offices_have_them(card, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with (
        running(tmp_path / "server", **write_certificate(tmp_path)) as server,
        impostor(502) as (proxy, paths),
    ):
        config = server.device(ca_file=str(tmp_path / "cert.pem"))
        monkeypatch.setenv("NO_PROXY", "[::1],fe80::/10")
        monkeypatch.setenv("ALL_PROXY", proxy.replace("http", "socks"))
        with pytest.raises(SyncError, match="ALL_PROXY must look like"):
            sync(card, config)
        monkeypatch.setenv("HTTPS_PROXY", proxy.removeprefix("http://"))
        with pytest.raises(PassingError, match="502"):
            sync(card, config)
        monkeypatch.setenv("NO_PROXY", "[::1], 127.0.0.1")
        assert sync(card, config).acknowledged == 3
    assert paths == [server.url.removeprefix("https://")]


def test_plain_http_goes_only_to_loopback_unless_the_owner_insists(server, card):
    # 0.0.0.0 is no loopback address, yet leads to this test's own server.
    config = replace(server.device("insistent"), server=server.url.replace("127.0.0.1", "0.0.0.0"))
    with pytest.raises(SyncError, match="plain HTTP"):
        sync(card, config)
    assert sync(card, replace(config, allow_http=True)).acknowledged == 3


def test_a_proxy_never_sees_a_plain_token(server, card, monkeypatch):
    with impostor(502) as (proxy, paths):
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert sync(card, server.device("behind a proxy")).acknowledged == 3
    assert paths == []


@pytest.mark.parametrize(
    ("address", "token", "message"),
    [
        ("", "t", "no server is named"),
        ("localhost:8750", "t", "must look like"),
        ("http://localhost:port", "t", "must look like"),
        ("https://me:secret@localhost", "t", "no password"),
        ("http://localhost", None, "no token"),
        ("http://localhost", "“t”", "copy it again"),
    ],
)
def test_bad_settings_are_explained_before_any_connection(address, token, message):
    with pytest.raises(SyncError, match=message):
        Link(SyncConfig(address, token))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, (), b"<html>Welcome to our hotel</html>"), "no receipt"),
        ((307, [("Location", "/elsewhere")]), "redirects to /elsewhere"),
        ((404,), "no edgekit server"),
        ((502, (), b"\xff\x1b[2J"), "HTTP 502"),
    ],
)
def test_only_a_receipt_counts(card, answer, message):
    with impostor(*answer) as (url, paths), pytest.raises(SyncError, match=message):
        sync(card, SyncConfig(url, "t"))
    assert len(paths) == 1
    assert status(card).backlog == 3
    assert message in status(card).sync_error


def test_waits_grow_to_a_limit_with_jitter():
    waits = [[back_off_s(failures, SyncError()) for _ in range(20)] for failures in (1, 6, 10_000)]
    assert max(waits[0]) < min(waits[1]) and max(waits[1]) < min(waits[2]) and max(waits[2]) <= 300
    assert len(set(waits[2])) == 20
    assert back_off_s(1, PassingError("", wait_s=40)) > 40


def test_a_bare_record_costs_under_100_bytes(server, tmp_path):
    with open_writer(tmp_path) as writer:
        watch = writer.watch_live("rtsp://encoder/channel-1", 0.0)
        for n in range(100):
            box = [byte * 5 for byte in code(-n)[:4]]
            watch.add("caption", 9e6 + n * 2.437, end_s=9e6 + n * 2.437 + box[0] / 77, box=box, code=code(n))
    assert sync(tmp_path, server.device("thrifty")).link.sent_bytes <= 100 * 100


def test_background_sync_sends_during_a_run_and_after_its_last_commit(server, tmp_path):
    config = server.device("running", interval_s=0.05)
    with background_sync(tmp_path, config), open_writer(tmp_path) as writer:
        watch = writer.watch_live("hdmi", 0.0)
        watch.add("caption", 1.0)
        wait_for(lambda: server.get("/v1/records", device="running")["records"])
        watch.finish(complete=False)
    wait_for(lambda: server.held(device="running") == as_json(tmp_path))


def test_a_server_that_never_answers_does_not_hold_up_capture(tmp_path, monkeypatch):
    monkeypatch.setattr("edgekit.sync.background.LAST_SEND_S", 0.1)
    reported = []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = SyncConfig(f"http://127.0.0.1:{silent.getsockname()[1]}", "t")
        with background_sync(tmp_path, config), open_writer(tmp_path, on_stored=reported.append) as writer:
            connection, _ = silent.accept()
            add_captions(writer.watch_live("hdmi", 0.0), 5)
            wait_for(lambda: len(reported) == 5)
        connection.close()
    assert status(tmp_path).backlog == 5


def test_a_mistake_in_the_settings_is_reported_and_capture_goes_on(card):
    notices = []
    with background_sync(card, SyncConfig("localhost", "t"), on_notice=notices.append):
        wait_for(lambda: notices)
    assert "must look like" in notices[0]
    wait_for(lambda: "must look like" in (status(card).sync_error or ""))
