"""The web page, in Chromium. EDGEKIT_SCREENSHOTS names a folder for pictures of each view."""

import io
import os
import shutil
import time
from pathlib import Path

import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect, sync_playwright

from edgekit.style.encoder import StyleEncoder
from edgekit.sync.sender import Sender
from tests.server.harness import running
from tests.store.helpers import HandClock, fill, open_writer

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b>'
LOOKS = [("navy", "white"), ("gold", "black"), ("darkred", "white"), ("white", "teal")]
expect.set_options(timeout=60_000)


def banner(n):
    image = Image.new("RGB", (240, 48), LOOKS[n % 4][0])
    ImageDraw.Draw(image).text((8, 8), f"Gate {n} is open", LOOKS[n % 4][1], font_size=26)
    file = io.BytesIO()
    image.save(file, "JPEG")
    return file.getvalue()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, encoder = tmp_path_factory.mktemp("page"), StyleEncoder("paper", threads=1)
    clock = HandClock(time.time() - 70_000)
    with open_writer(folder / "card", clock=clock) as writer:
        watch = writer.watch_live("<i>hdmi</i>", 0.0)
        for n in range(60):
            text = {59: MARKUP, 58: "東京都の天気 " + "long" * 40}.get(n, f"Gate {n} is open")
            start_s, code = n * 1000.0 + 5000 * (n > 30), encoder.encode_file(banner(n))
            watch.add("caption", start_s, end_s=start_s + 200, text=text, code=code, picture=banner(n))
            if n == 30:
                watch.outage(MARKUP)
    fill(folder / "other", 0)
    with running(folder / "server") as server:
        for card, name in (("card", "<u>lobby</u>"), ("other", "studio")):
            with Sender(folder / card, server.device(name, pictures=True), frame_rate=lambda: 10) as sender:
                sender.send_backlog()
        server.device_token = server.device("warehouse").token
        yield server


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", "--disable-sync"])


@pytest.fixture
def page(browser, server):
    page, requests, errors = browser.new_page(timezone_id="Asia/Tokyo"), [], []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    page.goto(server.url)
    yield page
    page.context.close()
    assert not errors
    assert all(url.removeprefix("blob:").startswith(server.url) for url in requests)
    assert not any(server.viewer_token in url for url in requests)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_signing_in_and_out(page, server):
    for token, message in [("wrong", "unknown or revoked"), (server.device_token, "needs a viewer's token")]:
        sign_in(page, token)
        expect(page.locator("#sign-in")).to_contain_text(message)
    sign_in(page, f" {server.viewer_token} ")
    expect(page.locator(".summary")).to_contain_text("of 3 devices online · 60 records")
    page.reload()
    expect(page.locator(".device", has_text="lobby")).to_contain_text("10.0 fps")
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_each_view_fits_and_shows_markup_as_text(page, server, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    sign_in(page, server.viewer_token)
    for view, part, text in [
        ("Devices", ".device", "<u>lobby</u>"),
        ("Timeline", ".track .outage", "<i>hdmi</i>"),
        ("Search", ".record img", MARKUP),
        ("Map", ".tile img", "60 records"),
    ]:
        page.locator("nav").get_by_text(view).click()
        expect(page.locator(part).first).to_be_visible()
        expect(page.locator("#view")).to_contain_text(text)
        expect(page.locator("#view :is(script, b, u, img[src=x], i:not([class]))")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("EDGEKIT_SCREENSHOTS"):
            page.wait_for_timeout(1500)
            page.screenshot(path=Path(folder, f"{view.lower()}-{width}.png"))
    assert page.title() == "edgekit"


def test_searching(page, server):
    sign_in(page, server.viewer_token)
    page.locator("nav").get_by_text("Search").click()
    expect(page.locator(".record")).to_have_count(48)
    page.get_by_text("Show more").click()
    expect(page.locator(".record")).to_have_count(60)

    page.get_by_label("Words").fill("gate 12")
    page.keyboard.press("Enter")
    expect(page.locator(".words")).to_have_text(["Gate 12 is open"])
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 2

    page.get_by_text("More like this").click()
    expect(page.locator(".record").first).to_contain_text("distance 0")
    assert {int(text.split()[1]) % 4 for text in page.locator(".words").all_inner_texts()[:5]} == {0}

    files = page.evaluate_handle(
        """(bytes) => {
            const files = new DataTransfer();
            files.items.add(new File([new Uint8Array(bytes)], "<b>seven</b>.jpg"));
            return files;
        }""",
        list(banner(7)),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})
    expect(page.locator(".summary")).to_contain_text("<b>seven</b>.jpg")
    expect(page.locator(".words").first).to_have_text("Gate 7 is open")
    page.set_input_files("#picture", {"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"words"})
    expect(page.locator("#problem")).to_contain_text("not a picture")


def test_the_timeline_leads_to_its_records(page, server):
    sign_in(page, server.viewer_token)
    page.locator(".device", has_text="lobby").get_by_text("Timeline").click()
    page.locator(".track .caption").nth(5).click()
    expect(page.locator(".words")).to_have_text(["Gate 5 is open"])
    # The fields show local time, and must give the same window back.
    page.get_by_label("To", exact=True).fill("")
    page.get_by_role("button", name="Show", exact=True).click()
    page.get_by_text("Show more").click()
    expect(page.locator(".words").last).to_have_text("Gate 5 is open")
    page.locator("nav").get_by_text("Timeline").click()
    page.locator(".track .outage").click()
    expect(page.locator(".words")).to_have_text([MARKUP])
