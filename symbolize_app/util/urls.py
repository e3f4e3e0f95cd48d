"""Checks URLs, and keeps their credentials apart from the rest."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection
from urllib.parse import unquote_to_bytes, urlsplit

WEB = ("http", "https")


def is_url(url: str, schemes: Collection[str] = WEB) -> bool:
    """Tells whether a URL is well formed, has one of the schemes, and names a host or a folder."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in schemes or not url.isprintable() or " " in parts.netloc:
            return False
        if parts.scheme == "file":
            return parts.netloc in ("", "localhost") and parts.path.startswith("/")
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_server(url: str, schemes: Collection[str]) -> bool:
    """Tells whether a URL is valid, with no @ after the host, which could disguise the host."""
    if not is_url(url, schemes):
        return False
    parts = urlsplit(url)
    return parts.scheme == "file" or url.count("@") == parts.netloc.count("@")


def is_shareable_server(url: str) -> bool:
    """Tells whether a manifest may hold this URL: it is http or https, with no login or query."""
    return is_url(url) and set(url).isdisjoint("@?# ")


def without_userinfo(url: str) -> str:
    """Removes the user and password. Raises `ValueError` for a malformed URL."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def without_credentials(url: str) -> str:
    """Returns a URL that is safe to show, however malformed: it has no user, password or query."""
    # An @ after a ? may end a password or lie in a token, so neither side of it is safe.
    url = re.sub(r"^(\w+://)?[^?#]*[?#].*@.*", r"\1...", url, flags=re.DOTALL)
    return re.split("[?#]", re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL))[0]


def basic_credentials(url: str, header: str) -> dict[str, str]:
    """Returns the URL's user and password as a Basic header of that name, or {} if it has none."""
    parts = urlsplit(url)
    if parts.username is None:
        return {}
    pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {header: f"Basic {base64.b64encode(pair).decode()}"}
