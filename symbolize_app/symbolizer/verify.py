"""From any engine's chains to places, by one rule, so that all engines agree."""

from __future__ import annotations

from functools import cache

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.binary.symbols import SymbolTable
from symbolize_app.profile.places import Place, SourceFunction
from symbolize_app.symbolizer import demangle


def to_places(
    chains: dict[int, Chain], elf_addresses: list[int], symbols: SymbolTable
) -> dict[int, Place]:
    """An address that lies in no function is left out."""
    checked: dict[int, tuple[Chain, list[str]]] = {}
    for address in elf_addresses:
        symbol = symbols.at(address)
        chain = _vouched_for(chains.get(address, ()), symbol.name if symbol else None)
        if chain:
            checked[address] = chain, symbols.aliases(symbol) if symbol else []
    spelled = demangle.display_names(
        [frame.linkage_name for chain, _ in checked.values() for frame in chain]
        + [name for _, aliases in checked.values() for name in aliases]
    )

    @cache  # one object for each function, which later steps then compare by identity
    def function(linkage_name: str, file: str) -> SourceFunction:
        return SourceFunction(spelled[linkage_name], linkage_name, file)

    return {
        address: Place(
            tuple([(function(name, file), line) for name, file, line in chain]),
            len(aliases) > 1 and _is_shared(aliases, spelled),
        )
        for address, (chain, aliases) in checked.items()
    }


def _vouched_for(chain: Chain, symbol: str | None) -> Chain:
    """The symbol table names the outermost frame, as it alone knows which folded function to pick.

    Outside every symbol, only a line shows that DWARF covers the address. Without one the name is
    the nearest symbol's, which addr2line and llvm-symbolizer both offer.
    """
    if symbol is None:
        is_covered = any(frame.line for frame in chain) and bool(chain[-1].linkage_name)
        return tuple(each for each in chain if each.linkage_name) if is_covered else ()
    *inlined, outermost = chain or (Frame(symbol),)
    if not inlined and not outermost.line and "/" not in outermost.file:
        outermost = Frame(symbol)  # LLVM adds the symbol table's STT_FILE; the others do not
    inlined = [each for each in inlined if each.linkage_name]
    return (*inlined, Frame(symbol, outermost.file, outermost.line))


def _is_shared(aliases: list[str], spelled: dict[str, str]) -> bool:
    """Several symbols at one address are not always several functions.

    A constructor's two have one display name, and C's aliases contain each other, as `free` and
    `__libc_free` do.
    """
    distinct = {spelled[each] for each in aliases}
    if any(each.startswith(("_Z", "_R")) for each in aliases):
        return len(distinct) > 1
    shortest = min((each.strip("_") for each in distinct), key=len, default="")
    return any(f"_{shortest}_" not in f"_{each}_" for each in distinct)
