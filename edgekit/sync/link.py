"""A device's connection to its server, and the rules for where its token may go."""

import os
import re
import ssl
import urllib.request
from contextlib import suppress

import httpx
import msgspec

import edgekit
from edgekit.errors import EdgekitError
from edgekit.hosts import is_loopback
from edgekit.records import printable
from edgekit.sync import wire
from edgekit.sync.config import SyncConfig

_TIMEOUT_S = 30.0
_KEEP_ALIVE_S = 70.0  # past a heartbeat, which a new TLS handshake would outweigh ten times


class SyncError(EdgekitError):
    """Sync failed, and will until someone puts something right."""


class PassingError(SyncError):
    """Sync failed in a way that may pass by itself."""

    def __init__(self, message: str, wait_s: float = 0.0) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class UnknownBaseError(PassingError):
    """The server does not hold the checkpoint on which a batch builds."""


class _Problem(msgspec.Struct):
    detail: str


class Link:
    def __init__(self, config: SyncConfig) -> None:
        url = checked_url(config)
        self.server = str(url).rstrip("/")
        self.client = httpx.Client(
            base_url=url,
            headers={
                "Authorization": f"Bearer {checked_token(config)}",
                "User-Agent": f"edgekit/{edgekit.__version__}",
                "Accept-Encoding": "identity",
            },
            verify=_trust(config, url),
            proxy=_proxy(url),
            trust_env=False,  # httpx fails on settings that are common, such as an IPv6 range in NO_PROXY
            timeout=_TIMEOUT_S,
            limits=httpx.Limits(keepalive_expiry=_KEEP_ALIVE_S),
        )
        self.sent_bytes = 0

    def close(self) -> None:
        self.client.close()

    def exchange(self, path: str, message: msgspec.Struct) -> wire.Receipt:
        body = wire.pack(message)
        self.sent_bytes += len(body)
        content = bytearray()
        try:
            headers = {"Content-Type": wire.MEDIA_TYPE}
            with self.client.stream("POST", path, content=body, headers=headers) as response:
                for chunk in response.iter_raw():
                    content += chunk
                    if len(content) > wire.MAX_BODY_BYTES:
                        break
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise SyncError(
                    f"{self.server}: its certificate is not trusted ({error});"
                    " check this device's clock, and name a private authority with ca_file"
                ) from error
            raise PassingError(f"{self.server}: no answer ({error or type(error).__name__})") from error
        if response.status_code != 200:
            raise self.failure(response, bytes(content))
        try:
            return wire.unpack(bytes(content), wire.Receipt)
        except wire.WireError as error:  # such as a hotel network's sign-in page
            raise PassingError(f"{self.server}: the answer is no receipt: {error}") from error

    def failure(self, response: httpx.Response, content: bytes) -> SyncError:
        status = response.status_code
        try:
            detail = msgspec.json.decode(content, type=_Problem).detail
        except (msgspec.DecodeError, ValueError, RecursionError):
            detail = response.reason_phrase
        if response.has_redirect_location:
            detail = f"it redirects to {response.headers['location']}, where the token does not follow"
        elif status in (404, 405):
            detail = "no edgekit server at this address"
        message = printable(f"{self.server}: {detail[:300]} (HTTP {status})")
        if status == 409:
            return UnknownBaseError(message)
        if status in (400, 408, 413, 429) or status >= 500:
            wait = response.headers.get("retry-after", "")
            return PassingError(message, float(wait) if re.fullmatch("[0-9]{1,4}", wait) else 0.0)
        return SyncError(message)


def checked_url(config: SyncConfig) -> httpx.URL:
    if not config.server:
        raise SyncError("no server is named; give --server URL, or set server under [sync]")
    try:
        url = httpx.URL(config.server.strip())
        host = url.host
        host.encode("idna")  # the resolver raises the same error later, for an empty or overlong label
    except (httpx.InvalidURL, UnicodeError):
        url, host = httpx.URL(), ""
    if url.scheme not in ("http", "https") or not host or url.query or (url.port or 0) > 65535:
        raise SyncError("the server's address must look like https://host or https://host:8750")
    if url.userinfo:
        raise SyncError("the server's address may hold no password; put the token in EDGEKIT_TOKEN")
    if url.scheme == "http" and not is_loopback(host) and not config.allow_http:
        raise SyncError(
            f"{url}: plain HTTP would show the token to the network;"
            " use https, or insist with --allow-http or allow_http = true under [sync]"
        )
    return url.copy_with(fragment=None)


def checked_token(config: SyncConfig) -> str:
    token = (os.environ.get("EDGEKIT_TOKEN") or config.token or "").strip()
    if not token:
        raise SyncError(
            "no token; make one on the server with `edgekit token add NAME --role device`,"
            " and put it in EDGEKIT_TOKEN or as token under [sync]"
        )
    if not re.fullmatch(r"[!-~]{1,500}", token):
        raise SyncError("the token holds spaces or other characters that no token has; copy it again")
    return token


def _proxy(url: httpx.URL) -> httpx.URL | None:
    """The proxy that the environment names. Plain HTTP gets none, since a proxy would see the token."""
    proxies = urllib.request.getproxies()
    named = proxies.get("https") or proxies.get("all")
    if (
        url.scheme == "http"
        or not named
        or any(map(urllib.request.proxy_bypass, (url.host, url.netloc.decode())))
    ):
        return None
    with suppress(httpx.InvalidURL):
        proxy = httpx.URL(named if "://" in named else f"http://{named}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise SyncError(
        "HTTPS_PROXY or ALL_PROXY must look like http://host:port; or put the server's name in NO_PROXY"
    )


def _trust(config: SyncConfig, url: httpx.URL) -> ssl.SSLContext:
    if url.scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody, and takes no time to load
    try:
        context = ssl.create_default_context(cafile=config.ca_file or None)
    except OSError as error:
        cause = "not a certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise SyncError(f"{config.ca_file}: {cause}") from error
    if config.ca_file:
        # Python 3.13 alone would refuse an authority made by `openssl req -x509`, for lack of a key usage.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
