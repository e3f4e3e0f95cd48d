"""Checks an engine's frames against the symbol table, so that all engines give the same names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from symbolize_app.binary.frames import Chain, Frame, Function, Line, Resolved
from symbolize_app.binary.symbols import SymbolTable
from symbolize_app.symbolizer import demangle

FRAMES_VERSION = 2
"""Stored with cached frames. Raise it when a change to an engine or to these rules alters any."""


def verify_chains(
    chains: Mapping[int, Chain],
    elf_addresses: Sequence[int],
    symbols: SymbolTable,
    display_names: dict[str, str] | None = None,
) -> dict[int, Resolved]:
    """The frames to show at each address. An address that lies in no function is left out.

    `display_names`, if they are known, has those of all the chains and symbols.
    """
    checked: dict[int, tuple[Chain, list[str]]] = {}
    for address in elf_addresses:
        symbol = symbols.at(address)
        chain = name_outermost(chains.get(address, ()), symbol.name if symbol else None)
        if chain:
            checked[address] = chain, symbols.aliases(symbol) if symbol else []
    shown = display_names or demangle.display_names(
        [frame.linkage_name for chain, _ in checked.values() for frame in chain]
        + [name for _, aliases in checked.values() for name in aliases]
    )

    @cache  # equal functions are one object, which later steps compare by identity
    def function(linkage_name: str, file: str) -> Function:
        return Function(demangle.with_file(shown[linkage_name], file), linkage_name, file)

    return {
        address: Resolved(
            tuple([Line(function(name, file), line) for name, file, line in chain]),
            len(aliases) > 1 and _is_folded(aliases, shown),
        )
        for address, (chain, aliases) in checked.items()
    }


def name_outermost(chain: Chain, symbol: str | None) -> Chain:
    """The chain with its outermost frame named by `symbol`, the one that holds the address.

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


def _is_folded(aliases: list[str], shown: dict[str, str]) -> bool:
    """Whether the symbols at one address are different functions that the linker merged.

    A constructor's two symbols have one display name, and C's aliases contain each other, as
    `free` and `__libc_free` do.
    """
    distinct = {shown[each] for each in aliases}
    if any(map(demangle.is_mangled, aliases)):
        return len(distinct) > 1
    shortest = min((each.strip("_") for each in distinct), key=len, default="")
    return any(f"_{shortest}_" not in f"_{each}_" for each in distinct)
