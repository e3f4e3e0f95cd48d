"""The engine that runs the machine's own google/pprof."""

from __future__ import annotations

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines import query
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.processes import ENGINE_SECONDS, child_environment, run_tool
from symbolize_app.symbolizer.engines.protocol import EngineResult

_LLVM_SYMBOLIZER = re.compile(r"llvm-symbolizer(?:-(\d+))?")


class PprofEngine:
    def __init__(self) -> None:
        """Raises `EngineError` where a tool is missing."""
        self.pprof, self.symbolizer = find_pprof(), _find_symbolizer()

    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> EngineResult:
        with tempfile.TemporaryDirectory(prefix="symbolize-") as name:
            folder = Path(name)
            (folder / query.QUERY).write_bytes(query.query_for(debug_file, elf_addresses))
            (folder / query.BINARY).symlink_to(debug_file.path.resolve())
            # pprof knows its symbolizers only by their plain names.
            plain = "llvm-symbolizer" if "llvm" in self.symbolizer.name else "addr2line"
            (folder / plain).symlink_to(self.symbolizer)
            environment = child_environment(PPROF_TOOLS=name, PPROF_BINARY_PATH=".")
            command = [str(self.pprof), *query.ARGUMENTS]
            result = run_tool(command, ENGINE_SECONDS, cwd=folder, env=environment)
        if result.exit_code:
            raise EngineError.of(
                EngineProblem.PPROF_FAILED, result.complaint, exit_code=result.exit_code
            )
        return query.read_reply(result.output, result.complaint, debug_file)


def find_pprof() -> Path:
    found = shutil.which("pprof")
    if found is None:
        has_go = shutil.which("go")
        raise EngineError.of(EngineProblem.ONLY_GO_PPROF if has_go else EngineProblem.NOT_INSTALLED)
    with suppress(OSError), Path(found).open("rb") as stream:
        if b"perl" in stream.readline(100):
            raise EngineError.of(EngineProblem.ONLY_PERL_PPROF)
    return Path(os.path.abspath(found))


def _find_symbolizer() -> Path:
    """The newest llvm-symbolizer on PATH, as old ones cannot read zstd; else addr2line."""
    versions: dict[int, Path] = {}
    for folder in reversed(os.get_exec_path()):
        for name in glob.glob(f"{glob.escape(os.path.abspath(folder))}/llvm-symbolizer*"):
            path = Path(name)
            match = _LLVM_SYMBOLIZER.fullmatch(path.name)
            if match and os.access(path, os.X_OK):
                in_target = re.search(r"llvm\D{0,12}(\d+)", str(path.resolve()))
                versions[int(match[1] or (in_target[1] if in_target else 999))] = path
    if versions:
        return versions[max(versions)]
    addr2line = shutil.which("addr2line") or shutil.which("gaddr2line")
    if addr2line is None:
        raise EngineError.of(EngineProblem.NO_SYMBOLIZER)
    return Path(os.path.abspath(addr2line))
