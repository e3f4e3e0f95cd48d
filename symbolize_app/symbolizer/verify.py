"""Turns an engine's frames into those shown. The symbol table names only the outermost function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from symbolize_app.binary.frames import Chain, Detail, Frame, Function, Line, Resolved
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.binary.symbols import Symbol, SymbolTable
from symbolize_app.symbolizer import demangle
from symbolize_app.util.problems import Problem

FRAMES_VERSION = 2
"""Stored with cached frames. Raise it when a change to an engine or to these rules alters any.

For the builtin engine, see also `engines.index.OLDEST_RESOLVER`.
"""


class EngineResult(NamedTuple):
    """Holds an engine's frames, before they are checked. A name that it lacks is empty."""

    chains: dict[ElfAddress, Chain]  # an unknown address may be left out
    detail: Detail
    losses: tuple[Problem, ...] = ()  # why it has less than the file holds


def verify_chains(
    found: Mapping[ElfAddress, Chain],
    elf_addresses: Sequence[ElfAddress],
    symbols: SymbolTable,
    stored_names: Mapping[str, str],
) -> dict[ElfAddress, Resolved]:
    """Returns the frames to show at each address. One that lies in no function is left out.

    `stored_names` holds the display names, by linkage name, that an index has made already.
    """
    chains = {
        address: _name_outermost(found.get(address, ()), symbols.at(address))
        for address in elf_addresses
    }
    keys = dict.fromkeys((name, file) for chain in chains.values() for name, file, _ in chain)
    shown = dict(stored_names)
    shown |= demangle.display_names(name for name, _ in keys if name not in shown)
    functions = {
        (name, file): Function(demangle.with_file(shown[name], file), name, file)
        for name, file in keys
    }
    is_folded = cache(partial(_is_folded, symbols, shown))
    return {
        address: Resolved(
            tuple([Line(functions[name, file], line) for name, file, line in chain]),
            is_folded(symbols.at(address)),
        )
        for address, chain in chains.items()
        if chain
    }


def _name_outermost(chain: Chain, symbol: Symbol | None) -> Chain:
    """Returns the frames, with the outermost one named by the symbol that holds the address.

    A symbol's name is always qualified, and the same whichever engine ran. Outside every symbol
    the engine's name counts only if it has a line: without DWARF, addr2line and llvm-symbolizer
    give the nearest symbol's. A frame with no name is cut off, with those inlined into it.
    """
    if symbol is None:
        if not any(frame.line for frame in chain):
            return ()
    elif not chain or (len(chain) == 1 and not chain[0].line and "/" not in chain[0].file):
        # Without a line, LLVM's file is only the symbol table's STT_FILE.
        return (Frame(symbol.name),)
    elif chain[-1].linkage_name != symbol.name:
        chain = (*chain[:-1], Frame(symbol.name, chain[-1].file, chain[-1].line))
    for index in reversed(range(len(chain))):
        if not chain[index].linkage_name:
            return chain[index + 1 :]
    return chain


def _is_folded(symbols: SymbolTable, shown: dict[str, str], symbol: Symbol | None) -> bool:
    """Tells whether the symbols at one address are different functions that the linker merged.

    A constructor's two symbols have one display name, and C's aliases contain each other, as
    `free` and `__libc_free` do.
    """
    if symbol is None:
        return False
    aliases = symbols.aliases(symbol)
    names = (shown.get(alias) or demangle.display_name(alias) for alias in aliases)
    if any(map(demangle.is_mangled, aliases)):
        return any(name != shown[symbol.name] for name in names)
    distinct = set(names)
    shortest = min((name.strip("_") for name in distinct), key=len)
    return any(f"_{shortest}_" not in f"_{name}_" for name in distinct)
