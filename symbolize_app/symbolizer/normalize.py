"""Converts a module's addresses to the ELF addresses of one build, and checks that they fit it.

A *runtime address* is where code ran, a *file offset* is where it lies in the executable, and an
*ELF address* is what symbols and DWARF call it. lld makes the last two differ by a page or so, and
mixing them up gives plausible wrong names. So a conversion is made only where evidence proves it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from symbolize_app.binary.calls import CALL_MACHINES
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import ElfAddress, FileOffset, Layout, Segment
from symbolize_app.debuginfo.problems import Unavailable
from symbolize_app.debuginfo.sources.given import GivenFile
from symbolize_app.symbolizer import module as modules
from symbolize_app.symbolizer.build import Build
from symbolize_app.symbolizer.calls import MachineCode
from symbolize_app.symbolizer.check import Check, ElfStep
from symbolize_app.symbolizer.module import ADDRESS_SPACE_END, Module, Query, RuntimeAddress
from symbolize_app.symbolizer.problems import FAILURES, Doubt, Evidence, Reason, Refused, reason_for
from symbolize_app.util.problems import Problem, ProblemError

ELF, FILE_OFFSET = "elf", "file-offset"  # the values of --addresses
NOWHERE = ElfAddress(0)  # no code lies at ELF address 0
_SMALLEST_PAGE = 0x1000
_MOST_OFFSETS = 1024
_T = TypeVar("_T")
_MOST_CHECKED = 2000
_MOST_FETCHED = 24  # each may cost a request
_SPOT_CHECKS = 100  # steps, for a build that its ID or the packer has already confirmed
_CALLS_WITH_SIZE, _CALLS_ALONE = 2, 3  # one byte in 24 looks like the end of a call by chance
# A few instructions that run once. A smaller rebuild has them where the code that ran was.
_NEVER_SAMPLED = ("_init", "_fini")
_REFUSED = {
    None: Refused.BY_ID,
    Doubt.MATCHED_AT_PACKING: Refused.PACKED,
    Doubt.MATCHED_BY_MAP: Refused.BY_MAP,
}


class Window(NamedTuple):
    """Addresses from `start` up to `limit` become ELF addresses by adding `shift`."""

    start: int
    limit: int
    shift: int


Conversion = tuple[Window, ...]
_UNCHANGED: Conversion = (Window(0, ADDRESS_SPACE_END, 0),)


@dataclass(eq=False)
class Match:
    """Pairs a module with a candidate build. `check` fills in the ELF addresses or a problem."""

    query: Query
    build: Build
    files: Sequence[GivenFile]
    doubt: Doubt | None  # what suggests the build, if no build ID proves it
    listed_layout: Layout | None = None  # the executable's program headers, from the manifest
    problem: Problem | None = None  # why the build cannot name the addresses
    refused: tuple[str, ...] = ()  # with a problem, the IDs of the builds that the stacks refuted
    elf_addresses: Sequence[ElfAddress] = ()  # `NOWHERE` for one outside the code
    is_confirmed: bool = True  # by a build ID or by its calls, and not only by someone's word
    is_dense: bool = False  # so many calls fit that another profile's refusal does not count
    limits: dict[ElfAddress, Detail] = field(default_factory=dict)  # see `Check.limits`

    @property
    def is_by_name(self) -> bool:
        return self.doubt is not None

    def doubts(self) -> tuple[Problem, ...]:
        details = {"name": self.files[0].path.name} if self.doubt is Doubt.MATCHED_BY_CODE else {}
        return (Problem.of(self.doubt, **details),) if self.doubt else ()

    def refusal(self, evidence: Problem) -> Problem:
        refused = Problem.of(_REFUSED.get(self.doubt, Refused.BY_NAME), evidence)
        return Problem.of(Reason.ANOTHER_BUILD, refused)

    def check(self, stated_form: str | None) -> Match:
        """Computes the ELF addresses, or sets `problem`. `stated_form` is from --addresses."""
        try:
            self.elf_addresses = self._normalize(stated_form)
        except FAILURES as error:
            self.problem = reason_for(error)
            if self.problem.code is Reason.ANOTHER_BUILD:
                self.refused = (self.build.build_id or "",)
        return self

    def _normalize(self, stated_form: str | None) -> Sequence[ElfAddress]:
        """Returns the ELF addresses, or raises `ProblemError` if they could give wrong names."""
        module = self.query.module
        is_piece = False
        if module.has_range:
            conversion, is_piece = self._runtime_conversion(module)
        else:
            conversion = _UNCHANGED if module.limit else self._unmarked_conversion(stated_form)
        elf_addresses = self._convert(conversion, self.query.addresses)
        if self.is_by_name:
            self._confirm(conversion, elf_addresses, is_piece)
        elif self.query.is_from_perf and not modules.is_system(module):
            check = self._check(conversion, _SPOT_CHECKS)
            if check and (evidence := check.rough_refutation()):
                raise ProblemError(self.refusal(evidence))
        return elf_addresses

    def _convert(
        self, conversion: Conversion, raw: Sequence[RuntimeAddress]
    ) -> Sequence[ElfAddress]:
        module, converted = self.query.module, convert(conversion, raw)
        if module.has_range and NOWHERE in converted and self._any_layout().machine == "aarch64":
            return convert(conversion, [modules.without_signature(at, module) or at for at in raw])
        return converted

    def _runtime_conversion(self, module: Module) -> tuple[Conversion, bool]:
        """Returns the runtime-to-ELF shifts, and whether only a part of the code is mapped."""
        try:
            layout = self._any_layout()
        except Unavailable:
            if module.elf_address is None or self.is_by_name:
                raise
            return _anchored(module, module.elf_address), False  # for cached frames
        size = module.limit - module.start
        segments = {(segment.elf_address, segment.memory_size) for segment in layout.segments}
        if module.elf_address is not None and (module.elf_address, size) in segments:
            return _anchored(module, module.elf_address), False
        if conversion := _by_size(module, layout):
            return conversion, False

        has_one_segment = len(layout.code) == 1
        if self.is_by_name and has_one_segment and size > layout.code[0].memory_size:
            raise self._another_build(Evidence.CODE_SIZE)
        possible = possible_code(layout)
        is_certain = len(possible) == 1 and not self.listed_layout
        if is_certain and not self.is_by_name and not self.build.has_executable_at_hand:
            conversion = _by_offset(module, layout, possible, may_be_longer=True)
        return conversion or self._by_executable(module, layout), has_one_segment

    def _by_executable(self, module: Module, layout: Layout) -> Conversion:
        """Derives runtime-to-ELF shifts from the executable's headers. Its copies must agree."""

        def fitting(executables: Sequence[Layout]) -> set[Conversion]:
            found = (
                _by_offset(module, copy, copy.code, may_be_longer=not self.is_by_name)
                for copy in executables
                if _has_same_code(copy, layout)
            )
            return set(filter(None, found))

        conversions = fitting([self.listed_layout] if self.listed_layout else [])
        if not conversions or self.build.has_executable_at_hand:
            need = Reason.PIECE_NEEDS_EXECUTABLE if self.is_by_name else Reason.NEEDS_EXECUTABLE
            conversions |= fitting(self._executable_layouts(need))
        if self.is_by_name and not conversions:
            raise self._another_build(Evidence.CODE_SIZE)
        if len({tuple(window.shift for window in windows) for windows in conversions}) != 1:
            evidence = Evidence.COPIES_DIFFER if conversions else Evidence.MAPPING_DIFFERS
            raise ProblemError.of(Reason.HEADERS_CONFLICT, Problem(evidence))
        return min(conversions)

    def _unmarked_conversion(self, stated_form: str | None) -> Conversion:
        """Decides if addresses are file offsets (pprof_util 0.8.0) or ELF addresses (0.8.1)."""
        possible = possible_code(self.build.debug_layout())
        candidates = [_UNCHANGED, *(_from_file_offsets([code]) for code in possible)]
        if possible and (decided := self._by_symbols(candidates)):
            return decided
        if stated_form == ELF:
            return _UNCHANGED
        need = Reason.NEEDS_EXECUTABLE if stated_form else Reason.UNMARKED_NEEDS_EXECUTABLE
        layout = self.listed_layout or self._executable_layouts(need)[0]
        if not _has_same_code(layout, self.build.debug_layout()):
            raise ProblemError.of(Reason.HEADERS_CONFLICT, Problem(Evidence.DEBUG_FILE_DIFFERS))
        candidates = [_UNCHANGED, _from_file_offsets(layout.code)]
        decided = self._by_symbols(candidates)
        if not decided and stated_form == FILE_OFFSET:
            return candidates[1]
        with suppress(Unavailable):
            decided = decided or self._by_calls(candidates)
        if not decided:
            raise ProblemError.of(Reason.UNMARKED)
        return decided

    def _by_symbols(self, candidates: list[Conversion]) -> Conversion | None:
        """Returns the conversion that alone puts nearly every address in a function, or None."""
        distinct = [_UNCHANGED, *(c for c in candidates if any(window.shift for window in c))]
        if len(distinct) == 1:
            return _UNCHANGED
        sample, symbol_at = _spread(self.query.addresses), self.build.symbols().at
        (fewest, best), (next_fewest, _), *_ = sorted(
            (sum(not symbol_at(at) for at in convert(candidate, sample)), candidate)
            for candidate in distinct
        )
        # A few may miss under the right conversion too, as the PLT has no symbols.
        return best if fewest <= len(sample) // 50 and next_fewest >= 3 * (fewest + 1) else None

    def _by_calls(self, candidates: list[Conversion]) -> Conversion | None:
        """Returns the conversion that alone puts most return addresses after a call, or None."""
        sample = list(dict.fromkeys(step.site for step in self.query.steps()))[:_MOST_FETCHED]
        converted = [convert(candidate, sample) for candidate in candidates]
        calls = self.build.cheapest_calls()
        calls.prefetch(site for sites in converted for site in sites)
        misses = (sum(not calls.ending_at(site) for site in sites) for sites in converted)
        (fewest, best), (next_fewest, _) = sorted(zip(misses, candidates))
        margin = max(2, len(sample) // 8)
        return best if fewest <= 0.3 * len(sample) and next_fewest >= fewest + margin else None

    def _confirm(
        self, conversion: Conversion, elf_addresses: Sequence[ElfAddress], is_piece: bool
    ) -> None:
        """Raises unless the stacks fit this build's calls, for a match made without a build ID.

        Where few calls can be tested, --map or `pack` may vouch, unless only a piece was mapped.
        """
        is_packed = self.doubt is Doubt.MATCHED_AT_PACKING  # `pack` checked it against the code
        is_vouched = is_packed or self.doubt is Doubt.MATCHED_BY_MAP
        is_rough = is_vouched and self.query.is_from_perf
        is_sampled = is_packed and not self.build.has_executable_at_hand
        check = self._check(conversion, _SPOT_CHECKS if is_sampled else None)
        if check and is_packed:
            check.forget_chains()
        if check and (evidence := check.rough_refutation() if is_rough else check.refutation()):
            raise ProblemError(self.refusal(evidence))
        limits = check.limits(elf_addresses, is_vouched) if check and not is_rough else {}
        has_size = self.query.module.has_range and not is_piece
        # A call that leads to the very function of the next frame counts twice.
        signs = (check.fits, {step.site for step in check.direct}) if check else ()
        needed = _CALLS_WITH_SIZE if has_size else _CALLS_ALONE
        self.is_confirmed = sum(len(sites - limits.keys()) for sites in signs) >= needed
        if not self.is_confirmed:
            if is_piece:
                raise self._another_build(Evidence.CODE_SIZE)
            self._check_functions(_spread(elf_addresses))
            if not is_vouched:
                has_code = isinstance(self.build.calls(), MachineCode)
                reason = Reason.TOO_FEW_CALLS if has_code else Reason.UNCONFIRMED
                raise ProblemError.of(reason, name=self.query.module.name)
        self.limits, self.is_dense = limits, bool(check and check.is_dense)

    def _check(self, conversion: Conversion, most: int | None) -> Check | None:
        """Tests the `most` heaviest call sites (None means all). Returns None if it cannot."""
        steps = self.query.steps()[:most]
        sites = self._convert(conversion, [step.site for step in steps])
        callees = self._convert(conversion, [step.callee for step in steps])
        converted = [
            ElfStep(site, callee if step.callee else NOWHERE, *step[2:])
            for step, site, callee in zip(steps, sites, callees)
        ]
        if self.query.is_from_perf:
            # Without frame pointers it takes function pointers, which are aligned, for callers.
            converted = [s._replace(may_skip=True) for s in converted if (s.site + 1) % 16]
        with suppress(Unavailable):
            if steps and self._any_layout().machine in CALL_MACHINES:
                return Check(self.build.cheapest_calls() if most else self.build.calls(), converted)
        return None

    def _check_functions(self, sample: Sequence[ElfAddress]) -> None:
        """Raises if many addresses lie outside all functions. A stripped build is not tested."""
        with suppress(Unavailable):
            if self.build.has_all_symbols():
                stubs = set(self.build.stubs_among(sample))
                symbols = [self.build.symbols().at(at) for at in sample if at not in stubs]
                misses = sum(not symbol or symbol.name in _NEVER_SAMPLED for symbol in symbols)
                if misses > max(len(sample) // 10, 1):
                    raise self._another_build(Evidence.FUNCTIONS, misses=misses, count=len(sample))

    def _any_layout(self) -> Layout:
        """Returns the debug file's program headers, or else the manifest's or the executable's."""
        try:
            return self.build.debug_layout()
        except Unavailable:
            if self.listed_layout is None and not self.build.has_executable_at_hand:
                raise
            return self.listed_layout or self.build.executable_layouts()[0]

    def _executable_layouts(self, need: Reason) -> list[Layout]:
        try:
            return self.build.executable_layouts()
        except Unavailable as error:
            raise ProblemError.of(need, reason_for(error)) from error

    def _another_build(self, evidence: Evidence, **details: Any) -> ProblemError:
        return ProblemError(self.refusal(Problem.of(evidence, **details)))


def common_limits(matches: Sequence[Match]) -> dict[ElfAddress, Detail]:
    """Returns how much may be shown at each doubtful address, over all modules of one build.

    The module with the best evidence decides, or nodes would seem to differ by evidence alone.
    """
    limits = {address: Detail.NONE for match in matches for address in match.limits}
    for match in matches:
        for address in limits.keys() & match.elf_addresses:
            limits[address] = max(limits[address], match.limits.get(address, Detail.INLINES))
    return limits


def convert(conversion: Conversion, addresses: Sequence[RuntimeAddress]) -> Sequence[ElfAddress]:
    """Returns the ELF addresses, with `NOWHERE` for an address outside every window."""
    if conversion == _UNCHANGED:
        return cast("Sequence[ElfAddress]", addresses)
    converted: list[int] = [NOWHERE] * len(addresses)
    for start, limit, shift in conversion:
        start, limit = max(start, -shift), min(limit, ADDRESS_SPACE_END - shift)
        converted = [
            address + shift if start <= address < limit else so_far
            for address, so_far in zip(addresses, converted)
        ]
    return cast("list[ElfAddress]", converted)


def _anchored(module: Module, elf_address: ElfAddress) -> Conversion:
    return (Window(module.start, module.limit, elf_address - module.start),)


def _from_file_offsets(code: Iterable[Segment]) -> Conversion:
    """Returns the shifts from file offsets to ELF addresses. `code` must be the executable's."""
    return tuple(
        Window(s.file_offset, s.file_offset + s.memory_size, s.elf_address - s.file_offset)
        for s in code
    )


def _by_size(module: Module, layout: Layout) -> Conversion | None:
    """Returns the shift to ELF addresses, if the mapping is as long as the only code segment."""
    if len(layout.code) != 1:
        return None
    (code,) = layout.code
    end = code.elf_address + code.memory_size
    starts = set()
    for page in (1, *_page_sizes(layout)):  # 1: pprof_util 0.7 does not round
        first, last = code.elf_address & -page, end + page - 1 & -page
        aligned = max(page, _SMALLEST_PAGE)
        if (
            last - first == module.limit - module.start
            and (module.start - first) % aligned == 0
            and (module.offset - first) % aligned == 0
            and module.offset <= first - (layout.segments[0].elf_address & -aligned)
        ):
            starts.add(ElfAddress(first))
    return _anchored(module, starts.pop()) if len(starts) == 1 else None


def _by_offset(
    module: Module, layout: Layout, code: Iterable[Segment], may_be_longer: bool
) -> Conversion | None:
    """Returns the shifts to ELF addresses by `code`'s file offsets, or None if they do not fit.

    A mapping is a code segment or a piece of one. It may also hold a whole one and more, as pprof
    joins neighbours. Any other overlap means that the file which ran had other offsets.
    """
    numbers = module.start | module.limit | module.offset
    page = max((size for size in _page_sizes(layout) if numbers % size == 0), default=1)
    bias = module.start - module.offset
    low, high = module.offset, module.limit - bias
    is_fixed = bool(layout.segments and layout.segments[0].elf_address)
    windows = []
    for start, limit, shift in _from_file_offsets(code):
        is_piece = start & -page <= low and high <= limit + page - 1 & -page
        if is_piece or (may_be_longer and low <= start and limit <= high):
            # Code that lies at its own ELF addresses was not moved, whatever the offsets say.
            is_unmoved = module.start < limit + shift and start + shift < module.limit
            if is_fixed and is_unmoved and shift != bias:
                return None
            windows.append(Window(max(start, low) + bias, min(limit, high) + bias, shift - bias))
    return tuple(windows) or None


def possible_code(layout: Layout) -> list[Segment]:
    """Returns every place in the executable where a debug file's one code segment could lie.

    The first segment starts the file, segments do not overlap in it, they lie no further apart in
    it than in memory, and offset and address agree within a page. GNU ld leaves one choice, lld
    at least two. The list is empty where these rules leave too many.
    """
    if len(layout.code) != 1 or layout.segments[0].elf_address % _SMALLEST_PAGE:
        return []
    first, (code,) = layout.segments[0], layout.code
    lowest = 0 if code is first else first.memory_size
    highest = code.elf_address - first.elf_address
    if highest - lowest > _MOST_OFFSETS * _SMALLEST_PAGE:
        return []
    offsets = range(highest, lowest - 1, -_SMALLEST_PAGE)
    return [code._replace(file_offset=FileOffset(offset)) for offset in offsets]


def _page_sizes(layout: Layout) -> Sequence[int]:
    return (0x1000,) if layout.machine == "x86_64" else (0x1000, 0x4000, 0x10000)


def _has_same_code(executable: Layout, debug: Layout) -> bool:
    """Tells whether the code ends at the same addresses. patchelf may move where it starts."""
    ends = [{s.elf_address + s.memory_size for s in file.code} for file in (executable, debug)]
    return ends[1] <= ends[0]


def _spread(values: Sequence[_T]) -> Sequence[_T]:
    return values[:: len(values) // _MOST_CHECKED + 1]
