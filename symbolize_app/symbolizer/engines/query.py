"""The small profile that asks pprof about addresses, and how its reply is read."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.dwarf.split import has_skeleton_units
from symbolize_app.binary.dwarf.supplement import find_link
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail, Frame
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.profile import formats
from symbolize_app.profile.model import Profile
from symbolize_app.symbolizer.addresses import ADDRESS_SPACE_END
from symbolize_app.symbolizer.engines.protocol import Answer, EngineError
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.utf8 import decode

# Relative, because pprof passes the path unquoted and splits its search path at colons.
BINARY, QUERY = "binary", "query.pb"
ARGUMENTS = ("-proto", "-symbolize=local:demangle=none", QUERY)
_UNKNOWN = ("??", "")


def obstacle(debug_file: DebugFile) -> str:
    """Why pprof's symbolizers would lose frames of this file and not say so, if they would."""
    with open_elf(debug_file.path) as elf:
        if find_link(elf):
            return "its symbolizer cannot follow DWARF into dwz's second file"
        if has_skeleton_units(elf):
            return (
                "the DWARF is split, and its symbolizer would look for .dwo files on this machine"
            )
    return ""


def query_for(debug_file: DebugFile, elf_addresses: Sequence[int]) -> bytes:
    """Under a mapping of all addresses pprof converts nothing, so it needs no executable."""
    if why := obstacle(debug_file):
        raise EngineError(why)
    profile = Profile(string_table=[b"", b"samples", b"count", BINARY.encode()])
    profile.sample_type.add(type=1, unit=2)
    profile.mapping.add(id=1, memory_limit=ADDRESS_SPACE_END, filename=3)
    for number, address in enumerate(elf_addresses, 1):
        profile.location.add(id=number, mapping_id=1, address=address)
        profile.sample.add(location_id=[number], value=[1])
    return profile.SerializeToString()


def read_reply(reply: bytes, complaint: str, debug_file: DebugFile) -> Answer:
    """pprof exits 0 whatever happened, so the reply is judged by what it names."""
    try:
        profile = formats.read(reply).profile
    except SymbolizeError as error:
        raise EngineError(f"gave no profile: {complaint or error}") from error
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
        raise EngineError(f"its symbolizer left {unanswered:,} addresses unanswered: {complaint}")
    if debug_file.detail < Detail.INLINES:
        return Answer(chains, Detail.NAMES)
    if any(frame.line for chain in chains.values() for frame in chain):
        return Answer(chains, Detail.INLINES)
    with open_elf(debug_file.path) as elf:
        why = "cannot read zstd sections" if is_zstd(elf) else "found no DWARF for these addresses"
    return Answer(chains, Detail.NAMES, f"no lines or inlined calls, as its symbolizer {why}")
