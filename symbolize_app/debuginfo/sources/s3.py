"""Reads a private bucket through the user's own `aws`, which alone sees the credentials."""

from __future__ import annotations

import json
import os
import posixpath
import re
import selectors
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import urlsplit

from symbolize_app.debuginfo.problems import (
    Changed,
    Declined,
    Fault,
    NotFound,
    SourceError,
    Transient,
    Unreachable,
)
from symbolize_app.debuginfo.settings import Server, Settings
from symbolize_app.debuginfo.sources import Reply, Request, Span, Version
from symbolize_app.util.limits import MIB
from symbolize_app.util.progress import Progress
from symbolize_app.util.streams import ChunkReader
from symbolize_app.util.utf8 import decode

_START_SECONDS = 15  # on top of the timeout, as `aws` is slow to load
_SETTINGS = {"AWS_MAX_ATTEMPTS": "1", "AWS_PAGER": ""}  # the `Client` does the retrying


_NO_CREDENTIALS = (
    "locate credentials|profile .* not be found|SSO Token|InvalidAccessKeyId|InvalidToken"
    "|SignatureDoesNotMatch"
)
_MEANINGS: list[tuple[str, type[SourceError], Fault, dict[str, str]]] = [
    (r"\(NoSuchKey\)", NotFound, Fault.NOT_FOUND, {}),
    (r"\(PreconditionFailed\)", Changed, Fault.CHANGED, {}),
    (r"\(InvalidRange\)", Declined, Fault.WRONG_FILE, {"what": "an empty file"}),
    (r"\(NoSuchBucket\)", Unreachable, Fault.NO_BUCKET, {}),
    (r"(?i)expired|TokenRefreshRequired", Unreachable, Fault.AWS_EXPIRED, {}),
    (_NO_CREDENTIALS, Unreachable, Fault.AWS_NO_CREDENTIALS, {}),
    (r"\((AccessDenied|403)\)", Declined, Fault.AWS_REFUSED, {}),
    (r"\((SlowDown|429)\)", Transient, Fault.RATE_LIMITED, {"status": "SlowDown"}),
    (r"\((InternalError|ServiceUnavailable|5\d\d)\)", Transient, Fault.FAILING, {"status": "5xx"}),
    (r"Read timeout", Unreachable, Fault.STALLED, {}),
    (r"Connection (was closed|broken)|Incomplete|expected is", Transient, Fault.CUT, {}),
    (
        r"(not|Failed to) connect|Connect timeout|SSL validation",
        Unreachable,
        Fault.AWS_UNREACHABLE,
        {},
    ),
]


class S3Transport:
    def __init__(self, server: Server, settings: Settings, progress: Progress) -> None:
        parts = urlsplit(server.label)
        self._bucket, self._prefix = parts.netloc, parts.path.strip("/")
        self._label, self._timeout, self._progress = server.label, settings.timeout, progress
        self._running: set[subprocess.Popen[bytes]] = set()

    @contextmanager
    def open(self, request: Request) -> Iterator[Reply]:
        span, version = request.span, request.version
        if version is None:  # `aws` tells the version only after the body
            with self._run(request._replace(span=span or Span(0, 1))) as (chunks, output):
                head = b"".join(chunks)
                version = self._version(output)
            if span:
                yield Reply(version, True, iter([head]), lambda: len(head))
                return
        with self._run(request._replace(version=version)) as (chunks, _):
            body = ChunkReader(chunks)
            counted = iter(partial(body.read_some, MIB), b"")
            yield Reply(version, bool(span), counted, lambda: body.position)

    def close(self) -> None:
        for process in self._running.copy():
            process.kill()

    def _command(self, request: Request) -> list[str]:
        program = shutil.which("aws")
        if program is None:
            raise Unreachable.of(Fault.NO_AWS, server=self._label)
        seconds = max(round(self._timeout), 1) if self._timeout else 0
        command = [program, "s3api", "get-object", "--output=json", f"--bucket={self._bucket}"]
        command.append(f"--key={posixpath.join(self._prefix, request.path)}")
        command += [f"--cli-read-timeout={seconds}", f"--cli-connect-timeout={seconds}"]
        command += [f"--range={request.span.header}"] if request.span else []
        command += [f"--if-match={request.version.validator}"] if request.version else []
        return command

    @contextmanager
    def _run(self, request: Request) -> Iterator[tuple[Iterator[bytes], IO[bytes]]]:
        """Runs `aws`, and yields the body, which comes through its own pipe, and the metadata."""
        read_end, write_end = os.pipe()
        with (
            os.fdopen(read_end, "rb", 0) as body,
            TemporaryFile() as output,
            TemporaryFile() as log,
        ):
            try:
                process = subprocess.Popen(
                    [*self._command(request), f"/dev/fd/{write_end}"],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=log,
                    pass_fds=[write_end],
                    env=os.environ | _SETTINGS,
                )
            except OSError as error:
                raise Unreachable.of(Fault.AWS_BROKEN, server=self._label) from error
            finally:
                os.close(write_end)
            self._running.add(process)
            try:
                yield self._chunks(process, body, log), output
            finally:
                self._running.remove(process)
                process.kill()
                process.wait()

    def _chunks(
        self, process: subprocess.Popen[bytes], body: IO[bytes], log: IO[bytes]
    ) -> Iterator[bytes]:
        with selectors.DefaultSelector() as selector:
            selector.register(body, selectors.EVENT_READ)
            while True:
                if not selector.select(self._timeout and self._timeout + _START_SECONDS):
                    raise Unreachable.of(
                        Fault.STALLED, server=self._label, seconds=self._timeout or 0
                    )
                if not (chunk := body.read(MIB)):
                    break
                yield chunk
        if process.wait() > 0:
            log.seek(0)
            said = " ".join(decode(log.read()).split())
            self._progress.detail(f"aws: {said}")
            raise self._error(said)
        if process.returncode:
            raise Transient.of(Fault.CUT, server=self._label)

    def _version(self, output: IO[bytes]) -> Version:
        try:
            output.seek(0)
            answer = json.load(output)
            return Version(answer["ETag"], int(answer["ContentRange"].rpartition("/")[2]))
        except (ValueError, KeyError, TypeError) as error:
            raise SourceError.of(Fault.AWS_FAILED, server=self._label) from error

    def _error(self, said: str) -> SourceError:
        """Interprets what `aws` said. The error quotes none of it, as it may name an account."""
        for pattern, kind, code, details in _MEANINGS:
            if re.search(pattern, said):
                return kind.of(code, server=self._label, seconds=self._timeout or 0, **details)
        return SourceError.of(Fault.AWS_FAILED, server=self._label)
