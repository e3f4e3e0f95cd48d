"""How a profile's addresses become ELF addresses, on the least evidence that proves it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from symbolize_app.binary.calls import CALL_MACHINES, LONGEST_CALL, ends_in_call
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.debug_file import Unavailable
from symbolize_app.naming.survey import Survey
from symbolize_app.profile.outline import Usage
from symbolize_app.symbolizer import addresses
from symbolize_app.symbolizer.addresses import UNCHANGED, Conversion, Form, Region, convert
from symbolize_app.symbolizer.build import Build
from symbolize_app.util.errors import SymbolizeError

ELF, FILE_OFFSET = "elf", "file-offset"  # the values of --addresses
_SYMBOL_WITNESSES = 2000
_CODE_WITNESSES = 24  # each costs a request per reading
_ANOTHER_BUILD = "the file of that name is another build"


class Uncertain(SymbolizeError):
    """The addresses stay bare, because a guess could give wrong names."""


class _Score(NamedTuple):
    misses: int
    conversion: Conversion


def choose_conversion(survey: Survey, usage: Usage, build: Build, stated: str | None) -> Conversion:
    """Raises `Uncertain`, or as `build` does. `stated` is --addresses; the symbols outrank it."""
    region = usage.region
    assert region is not None  # a location without a mapping has no binary
    if region.form is Form.ELF:
        conversion = UNCHANGED
    elif region.form is Form.RUNTIME:
        conversion = _runtime(region, build)
    else:
        weighed = zip(survey.weights[usage.mapping_id].chosen, usage.addresses)
        conversion = _unmarked([each for _, each in sorted(weighed, reverse=True)], build, stated)
    if build.binary.unproven and not build.binary.layout:
        _check_callers(convert(conversion, _callers(survey, usage)), build)
    return conversion


def _runtime(region: Region, build: Build) -> Conversion:
    if region.elf_address is not None and not build.binary.unproven:
        return addresses.anchored(region, region.elf_address)
    layout = build.binary.layout or build.debug_layout()
    if proven := addresses.proven_by_size(region, layout):
        return proven
    if build.binary.unproven and len(layout.code) == 1:
        raise Uncertain(f"{_ANOTHER_BUILD}: its code has another size")
    possible = addresses.possible_code(layout)
    if len(possible) == 1 and not build.binary.layout:
        return addresses.from_runtime(region, possible)
    return addresses.from_runtime(region, _true_layout(build, "to convert its addresses").code)


def _callers(survey: Survey, usage: Usage) -> list[int]:
    """Some of the bare addresses that are not only ever a stack's leaf."""
    profile = survey.read_again()
    ids = {each for sample in profile.sample for each in sample.location_id[1:]}
    found = zip(usage.positions, usage.addresses)
    return [at for position, at in found if profile.location[position].id in ids][:_CODE_WITNESSES]


def _check_callers(callers: Sequence[int], build: Build) -> None:
    """A file's name is no proof of its build, but the right one has a call at every caller."""
    with suppress(Unavailable):
        layout = build.true_layout()
        if layout.machine in CALL_MACHINES and len(set(callers)) > 2:
            calls = _call_sites(set(callers), layout, build)
            if len(calls) < len(set(callers)) / 2:
                raise Uncertain(f"{_ANOTHER_BUILD}: it has no calls where the stacks have them")


def _unmarked(heaviest: list[int], build: Build, stated: str | None) -> Conversion:
    """pprof_util 0.8.0 wrote file offsets and 0.8.1 ELF addresses, under the same empty mapping."""
    witnesses = heaviest[:_SYMBOL_WITNESSES]
    possible = addresses.possible_code(build.debug_layout())
    readings = [UNCHANGED, *(addresses.from_file_offsets([code]) for code in possible)]
    if possible and (decided := _by_symbols(readings, witnesses, build)):
        return decided
    if stated == ELF:
        return UNCHANGED
    advice = "" if stated else "; or say which with --addresses elf or --addresses file-offset"
    layout = _true_layout(build, "to tell file offsets from ELF addresses", advice)
    readings = [UNCHANGED, addresses.from_file_offsets(layout.code)]
    decided = _by_symbols(readings, witnesses, build)
    if not decided and stated == FILE_OFFSET:
        return readings[1]
    with suppress(Unavailable):
        # The heaviest are callers, so they are call sites, and all pods share them.
        decided = decided or _by_code(readings, heaviest[:_CODE_WITNESSES], layout, build)
    if not decided:
        raise Uncertain(
            "its addresses could be ELF addresses (pprof_util 0.8.1) or file offsets (0.8.0); "
            "say which with --addresses elf or --addresses file-offset"
        )
    return decided


def _by_symbols(
    readings: list[Conversion], witnesses: Sequence[int], build: Build
) -> Conversion | None:
    """The right reading puts nearly every address in a function. It must be the only one to."""
    distinct = [UNCHANGED, *(each for each in readings if any(window.shift for window in each))]
    if len(distinct) == 1:
        return UNCHANGED

    def score(reading: Conversion) -> _Score:
        converted = convert(reading, witnesses)
        return _Score(sum(not build.symbols.at(each) for each in converted), reading)

    best, second = sorted(map(score, distinct))[:2]
    # A few may miss under the right reading too: the PLT and assembly have no sized symbols.
    is_clear = best.misses <= len(witnesses) // 50 and second.misses >= 3 * (best.misses + 1)
    return best.conversion if is_clear else None


def _by_code(
    readings: list[Conversion], witnesses: Sequence[int], layout: Layout, build: Build
) -> Conversion | None:
    """Under the right reading, an address is the last byte of a call."""
    converted = [convert(reading, witnesses) for reading in readings]
    calls = _call_sites({each for row in converted for each in row if each}, layout, build)
    best, second = sorted(
        _Score(sum(each not in calls for each in row), reading)
        for row, reading in zip(converted, readings)
    )
    # A CPU profile's leaves are not calls, and one byte in twenty looks like one by chance.
    margin = max(2, len(witnesses) // 8)
    is_clear = best.misses <= 0.3 * len(witnesses) and second.misses >= best.misses + margin
    return best.conversion if is_clear else None


def _call_sites(elf_addresses: set[int], layout: Layout, build: Build) -> set[int]:
    spans = {
        address: (address + 1 - LONGEST_CALL - code.elf_address + code.file_offset, LONGEST_CALL)
        for address in sorted(elf_addresses)
        for code in layout.code
        if code.elf_address + LONGEST_CALL <= address + 1 <= code.elf_address + code.file_size
    }
    code_bytes = build.code(list(spans.values())) if spans else []
    return {at for at, each in zip(spans, code_bytes) if ends_in_call(layout.machine, each)}


def _true_layout(build: Build, purpose: str, advice: str = "") -> Layout:
    try:
        return build.true_layout()
    except Unavailable as error:
        raise Uncertain(
            f"the executable is needed {purpose}, and only its debug file is here: "
            f"name it with --symbols{advice} ({error})"
        ) from error
