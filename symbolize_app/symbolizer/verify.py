"""Checks an engine's frames against the symbol table, so that all engines give the same names."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from symbolize_app.binary.frames import Chain, Detail, Frame, Function, Line, Resolved
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.binary.symbols import Symbol, SymbolTable
from symbolize_app.symbolizer import demangle
from symbolize_app.util.problems import Problem
from symbolize_app.util.tuples import from_columns, regroup

FRAMES_VERSION = 2
"""Stored with cached frames. Raise it when a change to an engine or to these rules alters any.

For the builtin engine, see also `engines.index.OLDEST_RESOLVER`.
"""


class EngineResult(NamedTuple):
    """Holds an engine's frames, before they are checked. A name that it lacks is empty."""

    chains: dict[ElfAddress, Chain]  # an unknown address may be left out
    detail: Detail
    losses: tuple[Problem, ...] = ()  # why it has less than the file holds
    display_names: Mapping[str, str] = {}  # by linkage name, where an index has stored them


def verify_chains(
    result: EngineResult, elf_addresses: Sequence[ElfAddress], symbols: SymbolTable
) -> dict[ElfAddress, Resolved]:
    """Returns the frames to show at each address. One that lies in no function is left out."""
    chains, checked = result.chains, {}
    holders: list[Symbol | None] = []
    for address in elf_addresses:
        symbol = symbols.at(address)
        if chain := _name_outermost(chains.get(address, ()), symbol.name if symbol else None):
            checked[address] = chain
            holders.append(symbol)
    frames = list(itertools.chain.from_iterable(checked.values()))
    keys = list(map(itemgetter(0, 1), frames))  # the linkage name and the file
    distinct = dict.fromkeys(keys)
    shown = dict(result.display_names)
    shown |= demangle.display_names(name for name, _ in distinct if name not in shown)
    functions = {key: Function(demangle.with_file(shown[key[0]], key[1]), *key) for key in distinct}
    lines = from_columns(Line, map(functions.get, keys), map(itemgetter(2), frames), repeat(0))
    folded = {s: s is not None and _is_folded(s, symbols, shown) for s in set(holders)}
    resolved = from_columns(Resolved, regroup(lines, checked.values()), map(folded.get, holders))
    return dict(zip(checked, resolved))


def _name_outermost(chain: Chain, symbol: str | None) -> Chain:
    """Returns the frames, with the outermost one named by the symbol that holds the address.

    A symbol's name is always qualified, and the same whichever engine ran. Outside every symbol
    the engine's name counts only if it has a line: without DWARF, addr2line and llvm-symbolizer
    give the nearest symbol's. A frame with no name is cut off, with those inlined into it.
    """
    if symbol is None:
        if not any(frame.line for frame in chain):
            return ()
    elif not chain or (len(chain) == 1 and not chain[0].line and "/" not in chain[0].file):
        return (Frame(symbol),)  # without a line, LLVM's file is only the symbol table's STT_FILE
    elif chain[-1].linkage_name != symbol:
        chain = (*chain[:-1], Frame(symbol, chain[-1].file, chain[-1].line))
    for index in reversed(range(len(chain))):
        if not chain[index].linkage_name:
            return chain[index + 1 :]
    return chain


def _is_folded(symbol: Symbol, symbols: SymbolTable, shown: dict[str, str]) -> bool:
    """Tells whether the symbols at one address are different functions that the linker merged.

    A constructor's two symbols have one display name, and C's aliases contain each other, as
    `free` and `__libc_free` do.
    """
    aliases = symbols.aliases(symbol)
    if len(aliases) == 1:
        return False
    names = (shown.get(alias) or demangle.display_name(alias) for alias in aliases)
    if any(map(demangle.is_mangled, aliases)):
        return any(name != shown[symbol.name] for name in names)
    distinct = set(names)
    shortest = min((name.strip("_") for name in distinct), key=len)
    return any(f"_{shortest}_" not in f"_{name}_" for name in distinct)
