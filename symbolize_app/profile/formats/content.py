"""Takes any layers of gzip, zstd, bzip2 or xz off a file while it is read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from symbolize_app.profile.formats.problems import (
    Corrupt,
    Truncated,
    Unsupported,
    check_count,
    check_size,
)
from symbolize_app.util import limits
from symbolize_app.util.inflate import BadStream, CutStream, Decoder, find_decoder
from symbolize_app.util.limits import MIB, OverLimit
from symbolize_app.util.streams import ChunkReader

HEAD_BYTES = 4096  # a format is recognized from this much

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # pzstd starts with a skip
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
}
_LONGEST_SIGNATURE = 10
_CHUNK_BYTES = 4 * MIB  # large, as a thread waits for its turn after each


class Content:
    """A file's inflated bytes, which can be read once. A fault is raised when reading reaches it.

    The faults are `FormatError`, `OverLimit`, and whatever the file's own chunks raise.
    """

    def __init__(self, file: Iterable[bytes]) -> None:
        self._ready: list[bytes] = []
        self._fault: Exception | None = None
        self._rest = iter(file)
        self.is_compressed = False
        self.size = 0  # of what `chunks` has given so far
        self.head = self._take_layers_off()  # the first `HEAD_BYTES`, or all before a fault

    @property
    def has_fault(self) -> bool:
        return self._fault is not None

    def load(self, size: int) -> None:
        """Inflates about that many bytes ahead of the reading."""
        size -= sum(map(len, self._ready))
        try:
            while size > 0 and not self._fault and (chunk := next(self._rest, None)) is not None:
                self._ready.append(chunk)
                size -= len(chunk)
        except Exception as fault:
            self._fault = fault

    def chunks(self, limit: int) -> Iterator[bytes]:
        what = "the inflated size" if self.is_compressed else "the file's size"
        for chunk in _resumed(self._ready, self._fault, self._rest):
            self.size += len(chunk)
            check_size(self.size, limit, what)
            yield chunk

    def whole(self) -> bytes:
        return b"".join(self.chunks(limits.PROFILE_BYTES))

    def _take_layers_off(self) -> bytes:
        for layers in range(limits.COMPRESSION_LAYERS + 1):
            self.load(_LONGEST_SIGNATURE)
            method = _method_of(self._start())
            if not method:
                self.load(HEAD_BYTES)
                return self._start()
            if layers < limits.COMPRESSION_LAYERS:
                layer = _resumed(self._ready, self._fault, self._rest)
                self._ready, self._fault, self.is_compressed = [], None, True
                self._rest = _members(method, layer)
        self._ready = []
        self._fault = OverLimit("the number of compression layers", str(limits.COMPRESSION_LAYERS))
        return b""

    def _start(self) -> bytes:
        return b"".join(chunk[:HEAD_BYTES] for chunk in self._ready)[:HEAD_BYTES]


def _resumed(ready: list[bytes], fault: Exception | None, rest: Iterator[bytes]) -> Iterator[bytes]:
    ready.reverse()
    while ready:
        yield ready.pop()
    if fault:
        raise fault
    yield from rest


def _method_of(start: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(start)), None)


def _members(method: str, layer: Iterator[bytes]) -> Iterator[bytes]:
    """Inflates each member of a file in turn, as `cat a.gz b.gz` is a valid file too."""
    decoder, source = decoder_for(method), ChunkReader(layer)
    members = 0
    while _SIGNATURES[method].match(source.peek(_LONGEST_SIGNATURE)):
        members += 1
        check_count(members, limits.GZIP_MEMBERS, f"{method} members")
        try:
            yield from decoder.inflate(source, _CHUNK_BYTES)
        except CutStream:
            where = f"at byte {source.position:,}"
            raise Truncated(f"the {method} stream ends early, {where}") from None
        except BadStream as why:
            where = f"by byte {source.position:,}"
            raise Corrupt(f"the {method} stream breaks {where} ({why})") from None
    end = source.position
    while rest := source.read(MIB):
        check_size(source.position - end, limits.PROFILE_BYTES, "the padding's size")
        if rest.strip(b"\0\r\n"):  # tape archivers pad, and `echo` adds a newline
            raise Corrupt(f"other data follows the {method} stream, at byte {end:,}")


def decoder_for(method: str) -> Decoder:
    if decoder := find_decoder(method):
        return decoder
    raise Unsupported(f"this Python cannot inflate {method}; decompress the file first")
