"""The small profile that asks pprof about addresses, and how its reply is read."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.dwarf.split import has_skeleton_units
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail, Frame
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.profile.model import Profile
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.protocol import EngineResult
from symbolize_app.util.problems import Problem
from symbolize_app.util.utf8 import decode

# Relative, because pprof passes the path unquoted and splits its search path at colons.
BINARY, QUERY = "binary", "query.pb"
ARGUMENTS = ("-proto", "-symbolize=local:demangle=none", QUERY)
_GZIP = 16 + zlib.MAX_WBITS
_UNKNOWN = ("??", "")


def obstacle(debug_file: DebugFile) -> Problem | None:
    """Why pprof's symbolizers would silently lose frames of this file, if they would."""
    with open_elf(debug_file.path) as elf:
        if find_link(elf):
            return Problem(EngineProblem.CANNOT_READ_SUPPLEMENT)
        if has_skeleton_units(elf):
            return Problem(EngineProblem.CANNOT_READ_SPLIT)
    return None


def query_for(debug_file: DebugFile, elf_addresses: Sequence[int]) -> bytes:
    """One mapping spans all addresses, so pprof converts none and needs no executable."""
    if why := obstacle(debug_file):
        raise EngineError(why)
    profile = Profile(string_table=[b"", b"samples", b"count", BINARY.encode()])
    profile.sample_type.add(type=1, unit=2)
    profile.mapping.add(id=1, memory_limit=2**64 - 1, filename=3)
    for number, address in enumerate(elf_addresses, 1):
        profile.location.add(id=number, mapping_id=1, address=address)
        profile.sample.add(location_id=[number], value=[1])
    return profile.SerializeToString()


def read_reply(reply: bytes, complaint: str, debug_file: DebugFile) -> EngineResult:
    """pprof exits 0 whatever happened, so the reply is judged by what it names."""
    try:
        profile = Profile.FromString(zlib.decompress(reply, _GZIP))
    except (zlib.error, DecodeError) as error:
        raise EngineError.of(EngineProblem.NO_REPLY, complaint) from error
    table = ["" if each in _UNKNOWN else each for each in map(decode, profile.string_table)]
    functions = {f.id: (table[f.system_name], table[f.filename]) for f in profile.function}
    chains = {
        location.address: tuple(Frame(*functions[n.function_id], n.line) for n in location.line)
        for location in profile.location
        if location.line
    }
    # An address that the symbolizer does not know still gets a line, so none means that it died.
    if len(chains) < len(profile.location):
        unanswered = len(profile.location) - len(chains)
        raise EngineError.of(EngineProblem.UNANSWERED, complaint, count=unanswered)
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
