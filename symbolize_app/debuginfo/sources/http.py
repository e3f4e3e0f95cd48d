"""Sends requests to a debuginfod server, follows its redirects and interprets each status."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urljoin, urlsplit

from symbolize_app.debuginfo.problems import (
    Changed,
    Declined,
    Fault,
    NotFound,
    SourceError,
    Transient,
    Unreachable,
)
from symbolize_app.debuginfo.settings import NamedBy, Server, Settings
from symbolize_app.debuginfo.sources import Reply, Request, Span, Version
from symbolize_app.util import http
from symbolize_app.util.urls import basic_credentials, without_userinfo

_MOST_REDIRECTS = 10
_SHORT_BODY = 4096
_SHORT_BODY_SECONDS = 0.5
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-\d+/(\d{1,18}|\*)")


class HttpTransport:
    def __init__(self, server: Server, settings: Settings) -> None:
        self._label = server.label
        self._base = urlsplit(without_userinfo(server.url))
        self._timeout = settings.timeout
        self._credentials = basic_credentials(server.url, "Authorization")
        self._is_users = server.named_by is NamedBy.USER
        if self._is_users:
            self._credentials.update(settings.headers)
        self._network = http.Network()
        self._open: set[http.Response] = set()

    @contextmanager
    def open(self, request: Request) -> Iterator[Reply]:
        span, version = request.span, request.version
        timeout = min(filter(None, (self._timeout, request.patience)), default=None)
        # Offsets into a compressed reply would not be offsets into the file.
        headers = {"Accept-Encoding": "identity" if span else "gzip"}
        if span:
            headers["Range"] = span.header
        if version:
            headers["If-Range"] = version.validator
        path = f"{self._base.path.rstrip('/')}/{request.path}"
        url = self._base._replace(path=path, fragment="").geturl()
        response = self._follow(url, headers, timeout)
        # An empty file has no first bytes, and S3 gives ranges of an object as it was compressed.
        is_useless = response.status == 416 or (response.status == 206 and _is_encoded(response))
        if span and not version and is_useless:
            _finish(response)
            response = self._follow(url, {"Accept-Encoding": "gzip"}, timeout)
        self._open.add(response)
        try:
            self._check_status(response)
            yield self._reply(response, span)
        finally:
            self._open.remove(response)
            _finish(response)

    def close(self) -> None:
        for response in self._open.copy():
            with suppress(OSError, ValueError, RuntimeError):  # it ended meanwhile
                response.shutdown()
        self._network.close()

    def _follow(self, url: str, headers: dict[str, str], timeout: float | None) -> http.Response:
        is_same_server = True
        for _ in range(_MOST_REDIRECTS):
            sent = {**self._credentials, **headers} if is_same_server else headers
            with self._as_source_errors():
                response = self._network.request("GET", url, headers=sent, timeout=timeout)
            location = response.get_redirect_location()
            if not location:
                return response
            _finish(response)
            url, stays = self._redirect(url, location)
            is_same_server = is_same_server and stays
        raise SourceError.of(Fault.ENDLESS_REDIRECTS, server=self._label)

    def _redirect(self, url: str, location: str) -> tuple[str, bool]:
        """Returns the next URL and whether it is on the same server. An insecure one raises."""
        with suppress(ValueError):
            old, new = urlsplit(url), urlsplit(urljoin(url, location))
            if new.hostname and new.scheme in ("https", old.scheme):
                same_port = old.port == new.port and (old.scheme == new.scheme or not old.port)
                return new.geturl(), old.hostname == new.hostname and same_port
        raise SourceError.of(Fault.INSECURE_REDIRECT, server=self._label)

    def _check_status(self, response: http.Response) -> None:
        label, status = self._label, response.status
        if status in (200, 206):
            return
        if status == 404:
            raise NotFound.of(Fault.NOT_FOUND, server=label)
        if status == 407:
            raise Unreachable.of(Fault.PROXY_LOGIN, server=label)
        if status in (408, 429) or status >= 500:
            code = Fault.RATE_LIMITED if status == 429 else Fault.FAILING
            error = Transient.of(code, server=label, status=status)
            error.retry_after = http.retry_after(response)
            raise error
        if status in (401, 403):
            code = Fault.REFUSED if self._is_users else Fault.REFUSED_WITHOUT_HEADERS
        else:
            code = Fault.TOO_LARGE_TO_SEND if status in (406, 413) else Fault.ODD_STATUS
        raise Declined.of(code, server=label, status=status)

    def _reply(self, response: http.Response, span: Span | None) -> Reply:
        headers = response.headers
        size = headers.get("X-Debuginfod-Size", "")
        if response.status == 206:
            match = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
            if not (match and span and int(match[1]) == span.offset) or _is_encoded(response):
                raise Changed.of(Fault.CHANGED, server=self._label)
            size = match[2]
        elif not _is_encoded(response):
            size = headers.get("Content-Length", size)
        tag = headers.get("ETag", "")
        validator = tag if tag and not tag.startswith("W/") else headers.get("Last-Modified", "")
        return Reply(
            Version(validator, int(size) if re.fullmatch("[0-9]{1,18}", size) else None),
            is_part=response.status == 206,
            chunks=self._chunks(response),
            received=response.tell,
            compressible="accept-encoding" in headers.get("Vary", "").lower()
            and not _is_encoded(response),
        )

    def _chunks(self, response: http.Response) -> Iterator[bytes]:
        with self._as_source_errors():
            yield from http.body(response)

    @contextmanager
    def _as_source_errors(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except http.RequestError as error:
            if http.is_cut(error):
                raise Transient.of(Fault.CUT, server=self._label) from error
            if isinstance(error, http.Stalled):
                waited = max(int(time.monotonic() - began), 1)  # a TLS handshake gets less time
                seconds = min(self._timeout or waited, waited)
                raise Unreachable.of(Fault.STALLED, server=self._label, seconds=seconds) from error
            if isinstance(error, http.Undecodable):
                what = http.describe(error)
                raise Declined.of(Fault.WRONG_FILE, server=self._label, what=what) from error
            why = http.describe(error, "check the URL, the network and any VPN")
            raise Unreachable.of(Fault.UNREACHABLE, server=self._label, cause=why) from error


def _is_encoded(response: http.Response) -> bool:
    return response.headers.get("Content-Encoding", "identity").lower() != "identity"


def _finish(response: http.Response) -> None:
    """Hangs up on a body that is still coming, or else returns the connection for reuse."""
    socket, left = getattr(response.connection, "sock", None), response.length_remaining
    if response.status >= 300 and socket and left is not None and left <= _SHORT_BODY:
        socket.settimeout(_SHORT_BODY_SECONDS)  # the next request sets its own
        response.drain_conn()
    if not response.isclosed():  # type: ignore[attr-defined]
        response.close()
    response.release_conn()
