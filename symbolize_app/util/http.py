"""Sets urllib3 up with proxy variables and the system's CA store, and words its errors plainly.

Importing this module imports urllib3, so do it only when a request is about to be made.
"""

from __future__ import annotations

import ipaddress
import os
import re
import socket
import ssl
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from symbolize_app import __version__
from symbolize_app.util.limits import MIB
from symbolize_app.util.urls import basic_credentials, without_userinfo

with warnings.catch_warnings():  # Apple's Python has LibreSSL, which works but makes urllib3 warn
    warnings.filterwarnings("ignore", message=".*only supports OpenSSL")
    import urllib3
    from urllib3 import exceptions
    from urllib3.util.ssl_match_hostname import CertificateError

Response = urllib3.BaseHTTPResponse
RequestError = exceptions.HTTPError  # from a request, or from reading its body
Stalled, Undecodable = exceptions.ReadTimeoutError, exceptions.DecodeError  # two kinds of it

_LONGEST_CONNECT = 20.0
_IDLE_CONNECTIONS = 8
_CHECK_PROXY = "check $HTTPS_PROXY and $HTTP_PROXY"


class _SetupError(exceptions.HTTPError):
    """A variable or a URL is unusable. The message gives the cause and the next step."""


class Network:
    """Keeps connections open between requests. It is thread-safe, and always verifies TLS."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, bool], urllib3.PoolManager] = {}
        self._lock = threading.Lock()

    def request(
        self,
        method: str,
        url: str,
        *,
        timeout: float | None,
        headers: dict[str, str] | None = None,
        body: bytes | None = None,
    ) -> Response:
        """Sends one request without retries or redirects, and leaves the body unread.

        `timeout` is in seconds without progress. A user and password in `url` are sent as Basic
        authorization. Raises `RequestError`.
        """
        connect = min(timeout or _LONGEST_CONNECT, _LONGEST_CONNECT)
        try:
            sent = urllib3.HTTPHeaderDict({"User-Agent": f"symbolize/{__version__}"})
            sent.update(basic_credentials(url, "Authorization"))
            sent.update(headers or {})
            return self._pool(url).urlopen(
                method,
                without_userinfo(url),
                headers=sent,
                body=body,
                timeout=urllib3.Timeout(connect=connect, read=timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )
        except ValueError as error:  # its text may quote a password
            raise _SetupError(f"its URL, or the proxy's, is not valid; {_CHECK_PROXY}") from error

    def close(self) -> None:
        with self._lock:
            for pool in self._pools.values():
                pool.clear()

    def _pool(self, url: str) -> urllib3.PoolManager:
        proxy = proxy_for(url)
        secure = any(address.lower().startswith("https:") for address in (url, proxy))
        with self._lock:
            if (proxy, secure) not in self._pools:
                self._pools[proxy, secure] = _new_pool(proxy, self._tls if secure else None)
            return self._pools[proxy, secure]

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        named = os.environ.get("SSL_CERT_FILE")
        try:
            return ssl.create_default_context(cafile=named or _fallback_authorities())
        except OSError as error:
            raise _SetupError(
                "$SSL_CERT_FILE is not a readable file of certificates; correct or unset it"
            ) from error


def _new_pool(proxy: str, tls: ssl.SSLContext | None) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(maxsize=_IDLE_CONNECTIONS, ssl_context=tls)
    if urlsplit(proxy).scheme not in ("http", "https"):
        raise _SetupError(f"only http and https proxies work; {_CHECK_PROXY}")
    return urllib3.ProxyManager(
        without_userinfo(proxy),
        proxy_headers=basic_credentials(proxy, "Proxy-Authorization"),
        proxy_ssl_context=tls,
        maxsize=_IDLE_CONNECTIONS,
        ssl_context=tls,
    )


def _fallback_authorities() -> str | None:
    """Returns certifi's CA file if the system has no CA store, as with python.org's for macOS."""
    paths = ssl.get_default_verify_paths()
    with suppress(OSError):
        if paths.cafile or (paths.capath and any(Path(paths.capath).iterdir())):
            return None
    import certifi

    return certifi.where()


def proxy_for(url: str) -> str:
    """Returns the proxy's URL, or an empty string for a direct connection."""
    parts, proxies = urlsplit(without_userinfo(url)), getproxies()
    proxy = proxies.get(parts.scheme, "")
    if not proxy or proxy_bypass(parts.netloc) or _in_networks(parts.hostname, proxies.get("no")):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _in_networks(host: str | None, no_proxy: str | None) -> bool:
    """Matches networks such as `10.0.0.0/8` in $NO_PROXY, which the standard library ignores."""
    for entry in (no_proxy or "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host or "") in ipaddress.ip_network(entry.strip(), False):
                return True
    return False


def body(response: Response) -> Iterator[bytes]:
    """Yields the decompressed body as it arrives. Raises `RequestError`."""
    size = 1 << 14  # small at first, as a caller may want only the start of a large file
    # `read` would wait for a full buffer, and drop it when the connection is cut.
    while chunk := response.read1(size, decode_content=True):
        size = min(size + len(chunk), MIB)
        yield chunk


def is_cut(error: Exception) -> bool:
    """Tells whether a working connection broke, so that trying again may help."""
    if isinstance(error, exceptions.SSLError):
        return any(isinstance(cause, ssl.SSLEOFError) for cause in error.args)
    return isinstance(error, exceptions.ProtocolError)


def retry_after(response: Response) -> float:
    """Returns the seconds for which the server asks us to wait, or 0."""
    with suppress(RequestError, ValueError, OverflowError):
        return float(urllib3.Retry().get_retry_after(response) or 0)
    return 0


def describe(error: Exception, advice: str = "") -> str:
    """Explains a `RequestError` with no URL or credential in it.

    After a semicolon comes the setting to check, if the cause points to one, or else `advice`.
    """
    cause = _cause(error)
    return f"{cause}; {advice}" if advice and ";" not in cause else cause


def _cause(error: Exception) -> str:
    if isinstance(error, _SetupError):
        return str(error)
    if isinstance(error, exceptions.ProxyError):
        return f"the proxy failed ({_cause(error.original_error).split(';')[0]}); {_CHECK_PROXY}"
    if isinstance(error, exceptions.NameResolutionError):
        return "the host name is not known"
    if isinstance(error, exceptions.NewConnectionError):  # before its base, a timeout
        return (getattr(error.__cause__, "strerror", None) or "no connection").lower()
    if isinstance(error, (exceptions.TimeoutError, socket.timeout)):
        return "it timed out"
    if is_cut(error):
        return "the connection was cut"
    if isinstance(error, exceptions.SSLError):
        return _tls_cause(error.args[0])
    if isinstance(error, Undecodable):
        return "its compressed reply is damaged"
    # http.client gives a proxy's status nowhere else.
    refusal = re.search(r"Tunnel connection failed: (\d{3})", str(error))
    return refusal[1] if refusal else "the request failed"


def _tls_cause(error: object) -> str:
    untrusted = "its TLS certificate is not trusted"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{untrusted} ({error.verify_message.rstrip('.')}); name its CA in $SSL_CERT_FILE"
    if isinstance(error, CertificateError):  # under LibreSSL, urllib3 checks the name itself
        return f"{untrusted} (it is for another host)"
    reason = getattr(error, "reason", None) or "no secure connection"
    return f"TLS failed ({reason.lower().replace('_', ' ')})"
