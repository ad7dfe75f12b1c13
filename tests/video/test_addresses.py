from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.sources.addresses import escaped, public_name


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("rtsp://admin:hunter2@cam:554/live", "rtsp://cam:554/live"),
        (" RTSP://admin:p@ss/w#rd?@cam/live\n", "rtsp://cam/live"),
        ("rtsp://admin:123/456@cam/live", "rtsp://cam/live"),
        ("rtsp://a:b@[::1]:554/live", "rtsp://[::1]:554/live"),
        ("http://cam/video?channel=2&usr=me&pwd=hunter2", "http://cam/video?channel=2&***&***"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1", "rtsp://cam/user=admin_password=***"),
        ("rtmp://host/live/hunter2", "rtmp://host/live/***"),
        ("https://host/news@2x/index.m3u8", "https://host/news@2x/index.m3u8"),
        ("2", "/dev/video2"),
        ("me@home.mp4", "me@home.mp4"),
    ],
)
def test_public_names(source, name):
    assert public_name(source) == name


@given(st.text("@/#?:&=$! a1é", max_size=5), st.text("@/#?:&=$! a1é", max_size=5))
def test_no_password_shows(before, after):
    name = public_name(f"rtsp://admin:{before}SECRET{after}@cam:554/live?channel=1")
    assert name == "rtsp://cam:554/live?channel=1"


@pytest.mark.parametrize("password", ["plain", "p@ss", "a/b#c?d", "sp ace", "100%", "p%40ss"])
def test_a_password_is_escaped_once(password):
    parts = urlsplit(escaped(f"rtsp://admin:{password}@cam:554/live"))
    assert (unquote(parts.password), parts.hostname, parts.path) == (unquote(password), "cam", "/live")
