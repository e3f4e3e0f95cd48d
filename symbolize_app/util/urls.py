"""Keeping the credentials in a URL apart from the rest of it."""

from __future__ import annotations

import base64
import re
from urllib.parse import unquote_to_bytes, urlsplit


def without_userinfo(url: str) -> str:
    """Raises `ValueError` for a malformed URL."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def without_credentials(url: str) -> str:
    """Fit to show, however malformed: no user, password or query."""
    # An @ after a ? may end a password or lie in a token, so neither side of it is safe.
    url = re.sub(r"^(\w+://)?[^?#]*[?#].*@.*", r"\1...", url, flags=re.DOTALL)
    return re.split("[?#]", re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL))[0]


def basic_credentials(url: str, header: str) -> dict[str, str]:
    """The URL's user and password as that header, if it has any."""
    parts = urlsplit(url)
    if parts.username is None:
        return {}
    pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {header: f"Basic {base64.b64encode(pair).decode()}"}
