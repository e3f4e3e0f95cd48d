"""The three ways to bring a server's file to disk: by Range, by `/section/`, or whole.

Each raises `SourceError`, `BadElf` or `OSError`, and holds about a megabyte in memory.
"""

from __future__ import annotations

import io
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from symbolize_app.binary.elf import INDEX_SECTION, BadElf, ElfFile, parse_notes
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.index.format import MAGIC as INDEX_MAGIC
from symbolize_app.binary.index.format import check_size as check_index_size
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.debuginfo.cache import partial
from symbolize_app.debuginfo.check import build_id_note
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.problems import (
    Changed,
    Declined,
    Fault,
    SourceError,
    Transient,
    Unreachable,
)
from symbolize_app.debuginfo.sources import assemble
from symbolize_app.debuginfo.sources.client import Client
from symbolize_app.debuginfo.sources.remote_file import RemoteFile, read_head
from symbolize_app.debuginfo.sources.transport import Span
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem
from symbolize_app.util.units import format_size

_INDEX_SECONDS = 10


class Download:
    def __init__(self, client: Client, wanted: Wanted, path: Path, detail: Detail) -> None:
        self.path, self.detail = path, detail
        self._client, self._wanted = client, wanted
        self._otherwise = " or use --quick" if detail >= Detail.INLINES else ""
        self._label = client.server.label
        self._began = time.monotonic()

    def pieces(self, remote: RemoteFile, plan: list[assemble.Piece]) -> None:
        """Fetches the plan by Range, resuming an earlier try at the same plan and version."""
        total = sum(map(assemble.piece_size, plan))
        identity = repr((self._client.server.key, remote.version, plan))
        self._check_size(total)
        with (
            partial.resuming(self.path, identity) as output,
            self._metered(total, output.size) as count,
            closing(remote.assemble(plan, skip=output.size)) as chunks,
        ):
            for chunk in chunks:
                output.append(chunk)
                count(len(chunk))

    def whole(self, chunks: Iterable[bytes], size: int | None) -> None:
        with self._fresh_file() as output:
            self._copy(chunks, size, output)

    def symbol_table(self, start: ElfFile) -> bool:
        """Fetches the symbol table by `/section/`. Returns False if that gives no valid one."""
        try:
            note, validator = self._build_id_note()
        except Unreachable:
            raise
        except (SourceError, BadElf) as error:  # elfutils before 0.188 answers 503
            return self._decline(error)
        try:
            with self._fresh_file() as output:
                self._write_symbol_table(start, note, validator, output)
        except (Declined, Changed, BadElf) as error:
            return self._decline(error)
        return True

    def index(self, head: bytes) -> bool:
        """Fetches the index by `/section/`, and returns whether there is one.

        `head` is the start of the whole file, whose reply stays open meanwhile. A server that takes
        one request at a time would never answer, so this request gets little time and no retry.
        """
        build_id, has_begun = self._wanted.build_id, False
        try:
            with (
                self._client.open(
                    build_id, f"section/{INDEX_SECTION}", patience=_INDEX_SECONDS
                ) as reply,
                self._fresh_file() as output,
            ):
                first = read_head(reply)
                if not first.startswith(INDEX_MAGIC):
                    raise BadElf("something other than an index")
                check_index_size(reply.version.size or 0)
                has_begun, start = True, ElfFile(io.BytesIO(head))
                output.write(bytes(assemble.headers_size(start)))
                note = Span(output.tell(), output.write(build_id_note(build_id)))
                size = self._copy(chain([first], reply.chunks), reply.version.size, output)
                front, back = assemble.wrap_index(start, note, Span(note.end, size))
                output.write(back)
                output.seek(0)
                output.write(front)
        except (SourceError, BadElf) as error:
            if has_begun and not isinstance(error, (Unreachable, BadElf)):
                raise
            return self._decline(error, "index")
        return True

    def _decline(self, error: SourceError | BadElf, artifact: str = "sections") -> bool:
        if not isinstance(error, SourceError):
            error = Declined.of(Fault.WRONG_FILE, self._label, what=str(error))
        details = {"name": self._wanted.name, "artifact": artifact}
        self._client.progress.detail(Problem(Fault.ABOUT, details=details, causes=(error.problem,)))
        return False

    def _build_id_note(self) -> tuple[bytes, str]:
        build_id = self._wanted.build_id
        with self._client.open(build_id, f"section/{assemble.BUILD_ID_NOTE}") as reply:
            note = read_head(reply)
        if unpadded(parse_notes(note).get((b"GNU", 3), b"").hex()) != build_id:
            raise BadElf("the note of another build")
        return note, reply.version.validator

    def _write_symbol_table(
        self, start: ElfFile, note: bytes, validator: str, output: BinaryIO
    ) -> None:
        output.write(bytes(assemble.headers_size(start)))
        placed = {assemble.BUILD_ID_NOTE: Span(output.tell(), output.write(note))}
        for name in (".symtab", ".strtab"):
            output.write(bytes(-output.tell() % 8))
            with self._client.open(self._wanted.build_id, f"section/{name}") as reply:
                if reply.version.validator != validator:
                    raise Changed.of(Fault.CHANGED, self._label)
                placed[name] = Span(
                    output.tell(), self._copy(reply.chunks, reply.version.size, output)
                )
        symbols = _read_symbols(output, placed[".symtab"])
        front, back = assemble.wrap_symbol_table(start, placed, symbols)
        output.seek(placed[".strtab"].end - 1)
        if output.read(1) != b"\0":
            raise BadElf("a table of names that is cut short")
        output.write(back)
        output.seek(0)
        output.write(front)

    @contextmanager
    def _fresh_file(self) -> Iterator[BinaryIO]:
        """Opens the file for a download that cannot be resumed, and removes it on a failure."""
        partial.discard(self.path)
        try:
            with self.path.open("w+b") as output:
                yield output
        except BaseException:
            partial.discard(self.path)
            raise

    def _copy(self, chunks: Iterable[bytes], size: int | None, output: BinaryIO) -> int:
        self._check_size(size or 0)
        copied = 0
        with self._metered(size, 0) as count:
            for chunk in chunks:
                copied += output.write(chunk)
                self._check_size(copied)
                count(len(chunk))
        if size is not None and copied < size:
            raise Transient.of(Fault.CUT, self._label)
        return copied

    @contextmanager
    def _metered(self, total: int | None, done: int) -> Iterator[Callable[[int], None]]:
        if total and total - done > shutil.disk_usage(self.path.parent).free:
            partial.discard(self.path)
            need = f" (it needs {format_size(total - done)})"
            raise SourceError.of(Fault.CACHE_FULL, self._label, need=need)
        max_time = self._client.settings.max_time
        with self._client.progress.transfer(self._wanted.name, total, done) as advance:

            def count(size: int) -> None:
                advance(size)
                if max_time and time.monotonic() - self._began > max_time:
                    raise SourceError.of(
                        Fault.OVER_MAX_TIME,
                        self._label,
                        seconds=max_time,
                        otherwise=self._otherwise,
                    )

            yield count

    def _check_size(self, size: int) -> None:
        chosen = self._client.settings.max_size
        limit = chosen or limits.DOWNLOAD_BYTES
        if size > limit:
            raise Declined.of(
                Fault.OVER_MAX_SIZE,
                self._label,
                size=format_size(size),
                limit=format_size(limit),
                otherwise=self._otherwise,
            )


def _read_symbols(stream: BinaryIO, table: Span) -> Iterator[tuple[int, ...]]:
    if not table.size or table.size % assemble.SYMBOL.size:
        raise BadElf("a symbol table that is cut short")
    step = assemble.SYMBOL.size << 15
    stream.seek(table.offset)
    for offset in range(table.offset, table.end, step):
        yield from assemble.SYMBOL.iter_unpack(stream.read(min(step, table.end - offset)))
