"""What a SOURCE names, and stream addresses with their secrets taken out."""

import re
import stat
from pathlib import Path
from urllib.parse import quote, unquote

from edgekit.errors import InputError

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "udp", "tcp")

_URL = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]*)://(.*?)\s*", re.DOTALL)
_HOST_AND_PATH = re.compile(r"(?:[\w.-]*|\[[^\]@/]*\])(?::\d+)?(?:[/?].*)?", re.DOTALL)
# A query may hold a secret under any name, so only values known to pick a stream are shown.
_SHOWN = re.compile(r"(channel|subtype|stream|camera|profile|action|resolution|fps|src)=[\w.-]*", re.I)
_SECRET_IN_PATH = re.compile(r"((?:pass\w{0,6}|pwd|token|secret|key|auth)=).*", re.I | re.DOTALL)


def is_url(source: str) -> bool:
    return bool(_URL.fullmatch(source))


def camera_device(source: str) -> str | None:
    """The device that a camera number or a V4L2 path stands for."""
    if re.fullmatch("[0-9]{1,3}", source):
        return f"/dev/video{int(source)}"
    return source if source.startswith(("/dev/video", "/dev/v4l/")) else None


def csi_connector(source: str) -> int | None:
    match = re.fullmatch("csi(?::([0-9]))?", source)
    return int(match[1] or 0) if match else None


def is_live(source: str) -> bool:
    return is_url(source) or camera_device(source) is not None or csi_connector(source) is not None


def is_path(source: str) -> bool:
    return source != "demo" and not is_live(source)


def require_path(source: str) -> None:
    """Refuses what is no file or folder, without repeating a password from a mistyped address."""
    if is_live(source):
        raise InputError(f"{public_name(source)}: this takes a file; `edgekit run` watches live sources")
    try:
        mode = Path(source).stat().st_mode
    except OSError as error:
        if re.search(":.*@", source):
            raise InputError(
                "no such file; write a stream's address as rtsp://USER:PASSWORD@HOST/PATH"
            ) from None
        raise InputError(f"{source}: {error.strerror}") from error
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise InputError(f"{source}: not a file, a folder or a camera")


def _split(url: str) -> tuple[str, str, str]:
    """The scheme, the login and the rest. People type passwords with @, / and # in them, unescaped."""
    match = _URL.fullmatch(url)
    assert match
    scheme, rest = match[1].lower(), match[2]
    for start in [0, *(at.end() for at in re.finditer("@", rest))]:
        if _HOST_AND_PATH.fullmatch(rest, start):
            return scheme, rest[: max(0, start - 1)], rest[start:]
    login, _, rest = rest.rpartition("@")
    return scheme, login, rest


def escaped(url: str) -> str:
    """The address as FFmpeg needs it."""
    scheme, login, rest = _split(url)
    return f"{scheme}://{quote(unquote(login), safe=':')}{'@' if login else ''}{rest}"


def public_name(source: str) -> str:
    """The source as logs, records and the server see it."""
    if not is_url(source):
        return camera_device(source) or source
    scheme, login, rest = _split(source)
    if "@" in rest and (login or ":" in rest.partition("@")[0]):  # it may all have been a password
        rest = rest.rpartition("@")[2]
    place, mark, query = rest.partition("?")
    if scheme.startswith("rtmp") and place.count("/") > 1:  # the last part is the stream key
        place = place.rpartition("/")[0] + "/***"
    place = _SECRET_IN_PATH.sub(r"\1***", place)
    shown = [part if _SHOWN.fullmatch(part) else "***" for part in query.split("&") if part]
    return f"{scheme}://{place}{mark}{'&'.join(shown)}"
