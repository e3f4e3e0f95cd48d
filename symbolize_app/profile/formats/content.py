"""Takes any layers of gzip, zstd, bzip2 or xz off a file while it is read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from symbolize_app.profile.formats.problems import Corrupt, Truncated, Unsupported
from symbolize_app.util import limits
from symbolize_app.util.inflate import BadStream, CutStream, Decoder, find_decoder
from symbolize_app.util.limits import MIB, check_count, check_size
from symbolize_app.util.streams import ChunkReader

HEAD_BYTES = 4096  # a format is recognized from this much

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # pzstd starts with a skip
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
}
_LONGEST_SIGNATURE = 10
_CHUNK_BYTES = 4 * MIB


class Content:
    """Decompresses a file for one pass. An error is held back until the reader gets that far.

    The errors are `FormatError`, `OverLimit`, and whatever the file's own chunks raise.
    """

    def __init__(self, file: Iterable[bytes]) -> None:
        self._chunks = iter(file)
        self.has_fault = False  # an error came before the end of `head`
        layers = 0
        while method := _method_of(self._peek(_LONGEST_SIGNATURE)):
            layers += 1
            self._chunks = _members(method, ChunkReader(self._chunks), layers)
        self.is_compressed = layers > 0
        self.head = self._peek(HEAD_BYTES)  # shorter where a fault comes first

    def chunks(self, limit: int) -> Iterator[bytes]:
        what = "the inflated size" if self.is_compressed else "the file's size"
        return limits.bounded(self._chunks, limit, what)

    def whole(self) -> bytes:
        return b"".join(self.chunks(limits.PROFILE_BYTES))

    def _peek(self, size: int) -> bytes:
        start, ready, fault = b"", [], None
        try:
            while len(start) < size and (chunk := next(self._chunks, None)) is not None:
                ready.append(chunk)
                start += chunk[: size - len(start)]
        except Exception as error:
            self.has_fault, fault = True, error
        self._chunks = _resumed(ready, fault, self._chunks)
        return start


def _resumed(ready: list[bytes], fault: Exception | None, rest: Iterator[bytes]) -> Iterator[bytes]:
    yield from ready
    if fault:
        raise fault
    yield from rest


def _method_of(start: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(start)), None)


def _members(method: str, source: ChunkReader, layer: int) -> Iterator[bytes]:
    """Inflates each member of a file in turn, as `cat a.gz b.gz` is a valid file too."""
    check_count(layer, limits.COMPRESSION_LAYERS, "compression layers")
    decoder, members = decoder_for(method), 0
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
