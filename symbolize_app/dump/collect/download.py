"""One request for one profile. No message here holds a URL or a credential."""

from __future__ import annotations

import time
from urllib.parse import urlsplit

from symbolize_app.dump.collect.routes import Request, file_for
from symbolize_app.profile import formats
from symbolize_app.profile.formats.reading import FormatError, check_size
from symbolize_app.util import http, limits
from symbolize_app.util.errors import SymbolizeError

_QUOTED_BYTES = 200
_ADVICE = {
    401: "put user:password@ in its URL",
    409: "another capture is running, so try again later",
}


class Refused(SymbolizeError):
    """The node answers, but not with this profile."""


class NoRoute(Refused):
    """Nothing at that path serves profiles."""


class NodeDown(SymbolizeError):
    """The node is dead or slow, and is not asked again."""


def download(connections: http.Network, request: Request, timeout: float) -> tuple[str, bytes]:
    """A file name and a whole, valid profile. Raises `Refused` or `NodeDown`."""
    allowed = timeout + request.seconds
    try:
        data = _fetch(connections, request, allowed)
        reading = formats.read(data)
    except http.RequestError as error:
        if http.is_stalled(error):
            raise _too_slow(allowed) from error
        if http.is_cut(error) or http.is_undecodable(error):  # as by a handler's panic
            raise Refused(http.describe(error)) from error
        raise NodeDown(f"cannot reach it: {http.describe(error)}") from error
    except formats.NotAProfile as error:
        raise NoRoute(str(error)) from error
    except (FormatError, limits.OverLimit) as error:
        raise Refused(str(error)) from error
    return request.file or file_for(reading), data


def _fetch(connections: http.Network, request: Request, allowed: float) -> bytes:
    deadline = time.monotonic() + allowed
    response = connections.request(
        "POST" if request.json_body else "GET",
        request.url,
        timeout=allowed,
        headers={"Content-Type": "application/json"} if request.json_body else None,
        body=request.json_body,
    )
    try:
        if response.status != 200:
            raise _refusal(response, request)
        data = bytearray()
        while chunk := response.read1(limits.MIB, decode_content=True):
            data += chunk
            check_size(len(data), limits.PROFILE_BYTES, "the reply's size")
            if time.monotonic() > deadline:  # a trickle never trips the socket's timeout
                raise _too_slow(allowed)
        return bytes(data)
    finally:
        response.close()


def _too_slow(seconds: float) -> NodeDown:
    return NodeDown(f"no whole answer in {seconds:g} s; if it is only slow, raise --timeout")


def _refusal(response: http.Response, request: Request) -> Refused:
    status = response.status
    if status in (404, 405):
        advice = "; --seconds 0 leaves CPU profiles out" if request.json_body else ""
        return NoRoute(f"no such route ({status}){advice}")
    if 300 <= status < 400:  # not followed, so that credentials go only where the user sent them
        return NoRoute(f"it redirects ({status}); give the URL that it leads to")
    why = _ADVICE.get(status) or _quoted_reply(response, request)
    return Refused(f"it answered {status}; {why}" if why else f"it answered {status}")


def _quoted_reply(response: http.Response, request: Request) -> str:
    """The reply's first line of plain text, unless that could echo a password or a token."""
    parts = urlsplit(request.url)
    is_plain = response.headers.get("Content-Type", "").startswith("text/plain")
    has_users_query = bool(parts.query) and not request.file
    if not is_plain or "@" in parts.netloc or has_users_query:
        return ""
    words = response.read1(_QUOTED_BYTES, decode_content=True).decode(errors="replace")
    return words.strip().partition("\n")[0]
