"""Decides which servers to ask and how far to trust each, and reads `$DEBUGINFOD_*`."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from urllib.parse import urlsplit

from symbolize_app.debuginfo.cache import TRUSTED_SCOPE
from symbolize_app.util.files import cause
from symbolize_app.util.problems import UsageError
from symbolize_app.util.urls import WEB, is_server, without_credentials

MATERIALIZE_SERVER = "https://debuginfo.dev.materialize.com"
MATERIALIZE_BINARIES = ("environmentd", "clusterd", "balancerd", "materialized")

_LONGEST_TIMEOUT = 1_000_000  # seconds; sockets and selectors overflow on much more
_SCHEMES = (*WEB, "s3", "file")
_HEADER = re.compile(r"([\w-]+):\s*([\t -~]*)", re.ASCII)


class NamedBy(Enum):
    """Says who chose a server. The value follows the server's URL where the user sees it."""

    USER = ""
    MANIFEST = " (named by the dump)"
    DEFAULT = f" (only for {', '.join(MATERIALIZE_BINARIES)})"


@dataclass(frozen=True)
class Server:
    url: str = field(repr=False)  # may hold credentials
    named_by: NamedBy

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme

    @property
    def label(self) -> str:
        return without_credentials(self.url).rstrip("/")

    @property
    def key(self) -> str:
        """Identifies the server in the cache's file names, without showing its URL."""
        return hashlib.sha256(os.fsencode(self.url)).hexdigest()[:32]

    @property
    def scope(self) -> str:
        return f"server-{self.key}" if self.named_by is NamedBy.MANIFEST else TRUSTED_SCOPE


class Settings:
    """Holds the servers to ask and the download limits, from options and the environment.

    A bad `--server` or $MZ_DEBUGINFO_URL raises `UsageError`. A bad value in a variable that other
    programs share, or in a manifest, only adds to `warnings`.
    """

    def __init__(
        self,
        servers: Sequence[str] = (),
        manifest_servers: Sequence[str] = (),
        offline: bool = False,
    ) -> None:
        self.warnings: list[str] = []
        self.offline = offline
        timeout = self._number("DEBUGINFOD_TIMEOUT", 90)
        self.timeout = min(timeout, _LONGEST_TIMEOUT) or None  # seconds without progress
        self.max_time = self._number("DEBUGINFOD_MAXTIME", 0) or None  # seconds for one download
        self.max_size = int(self._number("DEBUGINFOD_MAXSIZE", 0)) or None
        self.retries = int(self._number("DEBUGINFOD_RETRY_LIMIT", 2))
        self.headers = self._read_headers()

        chosen = [_checked(url, "--server") for url in servers]
        chosen += [_checked(url, "$MZ_DEBUGINFO_URL") for url in _words("MZ_DEBUGINFO_URL")]
        # Fedora lists signature policies, such as `ima:enforcing`, among the URLs.
        preset = [url for url in _words("DEBUGINFOD_URLS") if not url.startswith("ima:")]
        self._use_default = not chosen and not manifest_servers
        self._first = chosen or self._usable(manifest_servers, WEB, "the manifest")
        self._added = self._usable(preset, _SCHEMES, "$DEBUGINFOD_URLS")
        self._named_by_user = {*chosen, *self._added}

    def servers(self, binary_name: str = "") -> list[Server]:
        """Returns the servers to ask for that binary, in order."""
        first, named_by = self._first, NamedBy.MANIFEST
        if self._use_default and binary_name in MATERIALIZE_BINARIES:
            first, named_by = [MATERIALIZE_SERVER], NamedBy.DEFAULT
        return [
            Server(url, NamedBy.USER if url in self._named_by_user else named_by)
            for url in dict.fromkeys(first + self._added)
        ]

    def all_servers(self) -> list[Server]:
        """Returns every server that may be asked, including the default one."""
        return self.servers(MATERIALIZE_BINARIES[0])

    def describe(self) -> list[str]:
        """Lists the servers for the user, in order and without credentials."""
        return [server.label + server.named_by.value for server in self.all_servers()]

    def _usable(self, urls: Iterable[str], schemes: Sequence[str], origin: str) -> list[str]:
        usable = []
        for url in urls:
            try:
                usable.append(_checked(url, origin, schemes))
            except UsageError as error:
                self.warnings.append(f"ignoring a server: {error}")
        return usable

    def _number(self, variable: str, default: float) -> float:
        """Returns an environment variable's number, or else `default`. A negative one gives 0."""
        text = os.environ.get(variable, "").strip()
        if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text):
            return max(float(text), 0)
        if text:
            self.warnings.append(f"ignoring ${variable}: {text!r} is not a number")
        return default

    def _read_headers(self) -> dict[str, str]:
        path = os.environ.get("DEBUGINFOD_HEADERS_FILE")
        try:
            lines = Path(path).read_text("latin-1").splitlines() if path else []
        except OSError as error:
            self.warnings.append(f"ignoring $DEBUGINFOD_HEADERS_FILE: {cause(error)}")
            return {}
        headers = {}
        for number, line in enumerate(map(str.strip, lines), 1):
            if match := _HEADER.fullmatch(line):
                headers[match[1]] = match[2]
            elif line:  # not quoted, as it may hold a token
                self.warnings.append(
                    f"ignoring line {number} of $DEBUGINFOD_HEADERS_FILE: write it as Name: value"
                )
        return headers


def _words(variable: str) -> list[str]:
    return os.environ.get(variable, "").split()


def _checked(url: str, origin: str, schemes: Sequence[str] = _SCHEMES) -> str:
    """Returns the URL without its last slash. Raises `UsageError` if it names no server."""
    if is_server(url, schemes):
        return url.rstrip("/")
    forms = [{"file": "file:///FOLDER", "s3": "s3://BUCKET"}.get(s, f"{s}://HOST") for s in schemes]
    choices = f"{', '.join(forms[:-1])} or {forms[-1]}"
    shown = without_credentials(url)
    raise UsageError(f"{origin} names {shown!r}, which is not of the form {choices}")
