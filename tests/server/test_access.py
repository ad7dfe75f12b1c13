"""Tokens, limits and uploads."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image

from edgekit.errors import InputError
from edgekit.server.tokens import add_token, list_tokens, revoke_token
from edgekit.style.encoder import StyleEncoder
from edgekit.sync import wire
from edgekit.sync.link import PassingError, SyncError
from tests.server.harness import running, sync
from tests.store.helpers import fill, open_writer


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_every_route_but_health_needs_its_own_role(server):
    device = server.device().token
    routes = [(m, path) for path, methods in server.get("/openapi.json")["paths"].items() for m in methods]
    assert len(routes) > 10
    for method, path in routes:
        wrong_role = server.viewer_token if path.startswith(("/v1/sync", "/v1/updates/")) else device
        answers = [
            server.client.request(method, path, headers=bearer(t)).status_code for t in ("no", wrong_role)
        ]
        assert answers == ([200, 200] if path == "/healthz" else [401, 403]), path


def test_a_token_is_hashed_and_can_be_revoked_and_replaced(server, tmp_path):
    config = server.device("lobby <1>")
    fill(tmp_path / "card", 2)
    sync(tmp_path / "card", config)
    with server.database.reading() as connection:
        assert config.token[3:] not in str(connection.rows("SELECT * FROM tokens"))
    with pytest.raises(InputError, match="has a token already"):
        add_token(server.database, " lobby  <1>", "viewer")
    revoke_token(server.database, "lobby <1>")
    assert list_tokens(server.database)[0]["revoked"]
    assert server.get("/v1/devices")["devices"][0]["state"] == "revoked"
    with pytest.raises(SyncError, match="unknown or revoked"):
        sync(tmp_path / "card", config)
    assert sync(tmp_path / "card", server.device("lobby <1>")).acknowledged == 0
    assert server.get("/v1/devices")["devices"][0]["records"] == 2


def test_a_token_that_calls_too_often_is_told_when_to_return(tmp_path):
    fill(tmp_path / "card", 1)
    with running(tmp_path / "server", rate=0.01) as server:
        with pytest.raises(PassingError, match="HTTP 429") as raised:
            sync(tmp_path / "card", server.device())
        assert 0 < raised.value.wait_s <= 100
        assert server.get("/v1/stats")["records"] == 0


def drawing(seed):
    blocks = np.random.default_rng(seed).integers(0, 2, (6 + seed, 10), np.uint8) * 255
    return Image.fromarray(blocks).resize((160, 120), Image.Resampling.NEAREST)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    folder, encoder = tmp_path_factory.mktemp("gallery"), StyleEncoder("paper", threads=1)
    with open_writer(folder / "card") as writer:
        for n in range(6):
            code = encoder.encode_file(saved(drawing(n), "PNG"))
            writer.watch_file(f"{n}.png", key=str(n)).add("picture", code=code)
    with running(folder / "server") as server:
        server.config = server.device()
        sync(folder / "card", server.config)
        yield server


def ordinary_files():
    grey = drawing(2)
    turned = Image.Exif()
    turned[0x0112] = 6
    hidden = np.zeros((120, 160, 4), np.uint8)
    hidden[np.asarray(grey) == 255] = 200, 0, 90, 0
    hidden[np.asarray(grey) == 0] = 0, 0, 0, 255
    return {
        "EXIF rotation": saved(grey.rotate(90, expand=True), "PNG", exif=turned),
        "hidden colours": saved(Image.fromarray(hidden), "PNG"),
        "palette": saved(grey.convert("P"), "PNG"),
        "16-bit": saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG"),
        "CMYK": saved(grey.convert("CMYK"), "TIFF"),
        "WebP": saved(grey, "WEBP", lossless=True),
        "BMP": saved(grey.convert("RGB"), "BMP"),
        "GIF": saved(grey, "GIF"),
    }


@pytest.mark.parametrize("name", ordinary_files())
def test_an_ordinary_file_gives_the_result_of_a_clean_one(gallery, name):
    response = gallery.client.post(
        "/v1/search", content=ordinary_files()[name], headers={"Content-Type": "image/jpeg"}
    )
    best = response.json()["records"][0]
    assert (best["source"], best["distance"]) == ("2.png", 0)


def test_a_box_in_an_upload(gallery):
    sheet = Image.new("L", (400, 300), 128)
    sheet.paste(drawing(4), (30, 40))
    best = gallery.client.post("/v1/search?box=30,40,160,120", content=saved(sheet, "PNG")).json()["records"][
        0
    ]
    assert (best["source"], best["distance"]) == ("4.png", 0)


def huge_png():
    header = b"IHDR" + (40_000).to_bytes(4, "big") * 2 + bytes([8, 2, 0, 0, 0])
    small = saved(drawing(0), "PNG")
    return small[:12] + header + zlib.crc32(header).to_bytes(4, "big") + small[33:]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"content": b""}, "empty"),
        ({"content": b"<html>"}, "not a picture"),
        ({"content": saved(drawing(0), "JPEG")[:900]}, "cut short"),
        ({"content": huge_png()}, "megapixels"),
        ({"files": {"file": saved(drawing(0), "PNG")}}, "--data-binary"),
    ],
)
def test_a_bad_upload_is_explained(gallery, body, message):
    response = gallery.client.post("/v1/search", **body)
    assert response.status_code == 400
    assert message in response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (lambda: bytes(wire.MAX_BODY_BYTES + 1), 413),
        (lambda: iter([bytes(1 << 20)] * 5), 413),
        (lambda: b"EK\1" + zlib.compress(bytes(50 << 20), 1), 413),
        (lambda: b"EK\2" + zlib.compress(b"\x80"), 415),
        (lambda: b"EK\1" + zlib.compress(b"\x81\xa1x" + b"\x91" * 100_000), 400),
        (lambda: b'{"rows": []}', 400),
    ],
)
def test_a_batch_past_a_limit_is_refused(gallery, body, status):
    response = gallery.client.post(wire.BATCH_PATH, content=body(), headers=bearer(gallery.config.token))
    assert response.status_code == status
    assert gallery.get("/v1/stats")["records"] == 6
