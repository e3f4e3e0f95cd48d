"""Asks google/pprof about addresses: the machine's own, or the one in a container.

The question is a small profile, which pprof symbolizes and writes back.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.dwarf.package import has_skeleton_units
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail, Frame
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.profile.model import Profile
from symbolize_app.symbolizer.engines import docker
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.processes import child_environment, run_tool
from symbolize_app.symbolizer.verify import EngineResult
from symbolize_app.util.problems import Problem
from symbolize_app.util.utf8 import decode

# Relative, because pprof passes the path unquoted and splits its search path at colons.
_BINARY, _QUERY = "binary", "query.pb"
_ARGUMENTS = ("-proto", "-symbolize=local:demangle=none", _QUERY)
_ENGINE_SECONDS = 1800
_REMOVAL_SECONDS = 0.4  # Ctrl-C must not wait for the daemon
_KILLED = 137
_GZIP = 16 + zlib.MAX_WBITS
_UNKNOWN = ("??", "")
_LLVM_SYMBOLIZER = re.compile(r"llvm-symbolizer(?:-(\d+))?")


class PprofEngine:
    """Runs the machine's own pprof. The constructor raises `EngineError` if a tool is missing."""

    def __init__(self) -> None:
        self.pprof, self.symbolizer = find_pprof(), _find_symbolizer()

    def resolve(self, debug_file: DebugFile, addresses: Sequence[ElfAddress]) -> EngineResult:
        with tempfile.TemporaryDirectory(prefix="symbolize-") as name:
            folder = Path(name)
            (folder / _QUERY).write_bytes(_query_for(debug_file, addresses))
            (folder / _BINARY).symlink_to(debug_file.path.resolve())
            # pprof knows its symbolizers only by their plain names.
            plain = "llvm-symbolizer" if "llvm" in self.symbolizer.name else "addr2line"
            (folder / plain).symlink_to(self.symbolizer)
            environment = child_environment(PPROF_TOOLS=name, PPROF_BINARY_PATH=".")
            command = [str(self.pprof), *_ARGUMENTS]
            result = run_tool(command, _ENGINE_SECONDS, cwd=folder, env=environment)
        if result.exit_code:
            raise EngineError.of(
                EngineProblem.PPROF_FAILED, quote=result.complaint, exit_code=result.exit_code
            )
        return _read_reply(result.output, result.complaint, debug_file)


def resolve_in_container(
    client: docker.ContainerClient, debug_file: DebugFile, addresses: Sequence[ElfAddress]
) -> EngineResult:
    question = _query_for(debug_file, addresses)
    options = ["--network=none", "--workdir=/tmp"]
    options.append(docker.mount(debug_file.path, f"/input/{_BINARY}"))
    # The query comes on stdin, because Docker on a Mac shares only some of its folders.
    script = f'cat >{_QUERY} && PPROF_BINARY_PATH=/input exec pprof "$@"'
    program = ["sh", "-c", script, "sh", *_ARGUMENTS]
    with docker.container(client, options, program, _REMOVAL_SECONDS) as command:
        result = run_tool(command, _ENGINE_SECONDS, question)
    if result.exit_code == _KILLED:
        raise EngineError.of(EngineProblem.CONTAINER_KILLED)
    if result.exit_code:
        raise EngineError.of(EngineProblem.CONTAINER_FAILED, quote=result.complaint)
    return _read_reply(result.output, result.complaint, debug_file)


def obstacle(debug_file: DebugFile) -> Problem | None:
    """Returns why pprof would lose frames of this file (dwz or split DWARF), or else None."""
    with open_elf(debug_file.path) as elf:
        if find_link(elf):
            return Problem(EngineProblem.CANNOT_READ_SUPPLEMENT)
        if has_skeleton_units(elf):
            return Problem(EngineProblem.CANNOT_READ_SPLIT)
    return None


def _query_for(debug_file: DebugFile, addresses: Sequence[ElfAddress]) -> bytes:
    """Returns a profile of the addresses. Its mapping spans all memory, so pprof shifts none."""
    if why := obstacle(debug_file):
        raise EngineError(why)
    profile = Profile(string_table=[b"", b"samples", b"count", _BINARY.encode()])
    profile.sample_type.add(type=1, unit=2)
    profile.mapping.add(id=1, memory_limit=2**64 - 1, filename=3)
    for number, address in enumerate(addresses, 1):
        profile.location.add(id=number, mapping_id=1, address=address)
        profile.sample.add(location_id=[number], value=[1])
    return profile.SerializeToString()


def _read_reply(reply: bytes, complaint: str, debug_file: DebugFile) -> EngineResult:
    """Returns the frames in pprof's output. Raises for missing ones, as pprof exits 0 anyway."""
    try:
        profile = Profile.FromString(zlib.decompress(reply, _GZIP))
    except (zlib.error, DecodeError) as error:
        raise EngineError.of(EngineProblem.NO_REPLY, quote=complaint) from error
    table = ["" if text in _UNKNOWN else text for text in map(decode, profile.string_table)]
    functions = {f.id: (table[f.system_name], table[f.filename]) for f in profile.function}
    chains = {
        ElfAddress(at.address): tuple(Frame(*functions[n.function_id], n.line) for n in at.line)
        for at in profile.location
        if at.line
    }
    # An address that the symbolizer does not know still gets a line, so none means that it died.
    if len(chains) < len(profile.location):
        unanswered = len(profile.location) - len(chains)
        raise EngineError.of(EngineProblem.UNANSWERED, quote=complaint, count=unanswered)
    if any(frame.line for chain in chains.values() for frame in chain):
        return EngineResult(chains, Detail.INLINES)
    return EngineResult(chains, Detail.NAMES, _why_no_lines(debug_file))


def _why_no_lines(debug_file: DebugFile) -> tuple[Problem, ...]:
    with open_elf(debug_file.path) as elf:
        if not elf.has_dwarf:
            return (Problem(EngineProblem.SYMBOLIZER_LACKS_GO),) if elf.has_go_table else ()
        if is_zstd(elf):
            return (Problem(EngineProblem.SYMBOLIZER_LACKS_ZSTD),)
    return (Problem(EngineProblem.SYMBOLIZER_FOUND_NO_DWARF),)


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
    """Returns the newest llvm-symbolizer on PATH, as old ones cannot read zstd, or addr2line."""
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
