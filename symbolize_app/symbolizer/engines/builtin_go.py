"""The builtin engine's part for Go code that has no DWARF."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.binary.compression import SectionOverLimit
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.frames import Chain, Detail
from symbolize_app.binary.pclntab import DAMAGE, OldPclntab, find_chains, find_module
from symbolize_app.symbolizer.engines.problems import EngineProblem
from symbolize_app.symbolizer.engines.protocol import EngineResult
from symbolize_app.util.problems import Problem
from symbolize_app.util.units import format_size


def add_go_frames(result: EngineResult, elf: ElfFile, addresses: Sequence[int]) -> EngineResult:
    """Adds what Go's table says about the addresses that `result` lacks. Raises `BadElf`."""
    missing = [each for each in addresses if each not in result.chains]
    if not missing:
        return result
    found: dict[int, Chain] = {}
    try:
        found, damaged = find_chains(find_module(elf), missing)
        loss = Problem(EngineProblem.GO_TABLE_DAMAGED) if damaged else None
    except OldPclntab:
        loss = Problem(EngineProblem.GO_TOO_OLD)
    except SectionOverLimit as error:
        details = {"what": error.what, "limit": format_size(error.limit)}
        loss = Problem(EngineProblem.GO_TABLE_OVER_LIMIT, details=details)
    except DAMAGE:
        loss = Problem(EngineProblem.GO_TABLE_DAMAGED)
    chains = result.chains | found
    if result.detail is Detail.INLINES:  # the table was only a second source
        return result._replace(chains=chains)
    # Under cgo, an address that is left may be C code, which a debug file would describe.
    is_complete = len(found) == len(missing) or elf.detail is Detail.INLINES
    detail = Detail.NONE if not found else Detail.INLINES if is_complete else Detail.NAMES
    return EngineResult(chains, detail, result.losses + ((loss,) if loss else ()))
