"""Converts a module's addresses to the ELF addresses of one build, and checks that they are its.

A conversion is made only where the evidence proves it, since a wrong one gives plausible names.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from symbolize_app.binary.calls import CALL_MACHINES
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.problems import Unavailable
from symbolize_app.symbolizer import addresses
from symbolize_app.symbolizer.addresses import NOWHERE, UNCHANGED, Conversion, convert
from symbolize_app.symbolizer.build_files import BuildFiles
from symbolize_app.symbolizer.calls import MachineCode
from symbolize_app.symbolizer.check import Check
from symbolize_app.symbolizer.module import Module, Query, Step, is_system, without_signature
from symbolize_app.symbolizer.problems import Doubt, Evidence, Reason, failure, reason_for
from symbolize_app.util.problems import Problem, ProblemError

ELF, FILE_OFFSET = "elf", "file-offset"  # the values of --addresses
_MOST_CHECKED = 2000
_MOST_FETCHED = 24  # each may cost a request
_SPOT_CHECKS = 100  # steps, for a build that its ID or the packer has already confirmed
_CALLS_WITH_SIZE, _CALLS_ALONE = 2, 3  # one byte in 24 looks like the end of a call by chance


class Normalized(NamedTuple):
    elf_addresses: Sequence[int]  # as the query's; `NOWHERE` for one outside the code
    is_confirmed: bool = True  # by a build ID or by its calls, and not only by someone's word
    limits: Mapping[int, Detail] = {}  # by ELF address, where the evidence supports less than all
    is_dense: bool = False  # so many calls fit that another profile's refusal does not count


def common_limits(modules: Sequence[Normalized]) -> dict[int, Detail]:
    """Returns the limits for all modules of one build: what one confirms holds for the others.

    Nodes would otherwise seem to differ where only their evidence does.
    """
    limits = {address: Detail.NONE for module in modules for address in module.limits}
    for module in modules if limits else ():
        for address in limits.keys() & module.elf_addresses:
            limits[address] = max(limits[address], module.limits.get(address, Detail.INLINES))
    return {address: detail for address, detail in limits.items() if detail < Detail.INLINES}


class _Score(NamedTuple):
    misses: int
    conversion: Conversion


class Normalizer(NamedTuple):
    query: Query
    files: BuildFiles
    listed_layout: Layout | None  # the executable's program headers, as the manifest has them
    stated: str | None  # --addresses
    doubt: Doubt | None  # how the build was chosen, if not by its ID

    @property
    def is_by_name(self) -> bool:
        return self.doubt is not None

    def normalize(self) -> Normalized:
        """Raises `ProblemError` where a guess could give wrong names, or as `files` does."""
        module = self.query.module
        is_piece = False
        if module.has_range:
            conversion, is_piece = self._runtime_conversion(module)
        else:
            conversion = UNCHANGED if module.limit else self._unmarked_conversion()
        elf_addresses = self._convert(conversion, self.query.addresses)
        if self.is_by_name:
            return self._checked(conversion, elf_addresses, is_piece)
        if self.query.is_from_perf and not is_system(module):
            check = self._check(conversion, _SPOT_CHECKS)
            if check and (evidence := check.rough_refutation()):
                raise failure(Reason.ANOTHER_BUILD, evidence, origin="with its build ID")
        return Normalized(elf_addresses)

    def _convert(self, conversion: Conversion, raw: Sequence[int]) -> Sequence[int]:
        module, converted = self.query.module, convert(conversion, raw)
        if module.has_range and NOWHERE in converted and self._any_layout().machine == "aarch64":
            return convert(conversion, [without_signature(each, module) or each for each in raw])
        return converted

    def _runtime_conversion(self, module: Module) -> tuple[Conversion, bool]:
        """Returns the conversion, and whether the mapping is only a piece of the code."""
        try:
            layout = self._any_layout()
        except Unavailable:
            if module.elf_address is None or self.is_by_name:
                raise
            return addresses.anchored(module, module.elf_address), False  # for cached frames
        size = module.limit - module.start
        if any(
            (s.elf_address, s.memory_size) == (module.elf_address, size) for s in layout.segments
        ):
            return addresses.anchored(module, module.elf_address or 0), False
        if conversion := addresses.by_size(module, layout):
            return conversion, False

        has_one_segment = len(layout.code) == 1
        if self.is_by_name and has_one_segment and size > layout.code[0].memory_size:
            raise _another_build(Evidence.CODE_SIZE)
        possible = addresses.possible_code(layout)
        is_certain = len(possible) == 1 and not self.listed_layout
        if is_certain and not self.is_by_name and not self.files.has_executable_at_hand:
            conversion = addresses.by_offset(module, layout, possible, may_be_longer=True)
        return conversion or self._by_executable(module, layout), has_one_segment

    def _by_executable(self, module: Module, layout: Layout) -> Conversion:
        """Copies of one build can differ in their offsets. Those that fit must agree."""

        def fitting(executables: Sequence[Layout]) -> set[Conversion]:
            found = (
                addresses.by_offset(module, each, each.code, may_be_longer=not self.is_by_name)
                for each in executables
                if _has_same_code(each, layout)
            )
            return set(filter(None, found))

        conversions = fitting([self.listed_layout] if self.listed_layout else [])
        if not conversions or self.files.has_executable_at_hand:
            purpose = "to convert its addresses"
            if self.is_by_name:
                purpose = "to tell a piece of its code from another build"
            conversions |= fitting(self._executable_layouts(purpose))
        if self.is_by_name and not conversions:
            raise _another_build(Evidence.CODE_SIZE)
        if len({tuple(window.shift for window in each) for each in conversions}) != 1:
            other = "each other" if conversions else "the mapping"
            raise failure(Reason.HEADERS_CONFLICT, other=other)
        return min(conversions)

    def _unmarked_conversion(self) -> Conversion:
        """pprof_util 0.8.0 wrote file offsets and 0.8.1 ELF addresses, both with empty mappings."""
        possible = addresses.possible_code(self.files.debug_layout())
        candidates = [UNCHANGED, *(addresses.from_file_offsets([code]) for code in possible)]
        if possible and (decided := self._by_symbols(candidates)):
            return decided
        if self.stated == ELF:
            return UNCHANGED
        flags = "" if self.stated else " (or pass --addresses elf or --addresses file-offset)"
        purpose = "to tell file offsets from ELF addresses"
        layout = self.listed_layout or self._executable_layouts(purpose, flags)[0]
        if not _has_same_code(layout, self.files.debug_layout()):
            raise failure(Reason.HEADERS_CONFLICT, other="those of its debug file")
        candidates = [UNCHANGED, addresses.from_file_offsets(layout.code)]
        decided = self._by_symbols(candidates)
        if not decided and self.stated == FILE_OFFSET:
            return candidates[1]
        with suppress(Unavailable):
            decided = decided or self._by_calls(candidates)
        if not decided:
            raise failure(Reason.UNMARKED)
        return decided

    def _by_symbols(self, candidates: list[Conversion]) -> Conversion | None:
        """Only the right conversion may put nearly every address in a function."""
        distinct = [UNCHANGED, *(each for each in candidates if any(w.shift for w in each))]
        if len(distinct) == 1:
            return UNCHANGED
        sample, symbol_at = _spread(self.query.addresses), self.files.symbols().at
        best, second = sorted(
            _Score(sum(not symbol_at(at) for at in convert(candidate, sample)), candidate)
            for candidate in distinct
        )[:2]
        # A few may miss under the right conversion too, as the PLT has no symbols.
        is_clear = best.misses <= len(sample) // 50 and second.misses >= 3 * (best.misses + 1)
        return best.conversion if is_clear else None

    def _by_calls(self, candidates: list[Conversion]) -> Conversion | None:
        """Under the right conversion, a call site is the last byte of a call."""
        sample = list(dict.fromkeys(step.site for step in self.query.steps()))[:_MOST_FETCHED]
        converted = [convert(candidate, sample) for candidate in candidates]
        calls = self.files.cheapest_calls()
        calls.prefetch(site for sites in converted for site in sites)
        best, second = sorted(
            _Score(sum(not calls.ending_at(site) for site in sites), candidate)
            for sites, candidate in zip(converted, candidates)
        )
        margin = max(2, len(sample) // 8)
        is_clear = best.misses <= 0.3 * len(sample) and second.misses >= best.misses + margin
        return best.conversion if is_clear else None

    def _checked(
        self, conversion: Conversion, elf_addresses: Sequence[int], is_piece: bool
    ) -> Normalized:
        """A name is no evidence, so the calls must confirm the build unless someone vouches."""
        is_packed = self.doubt is Doubt.MATCHED_AT_PACKING  # `pack` checked it against the code
        is_vouched = is_packed or self.doubt is Doubt.MATCHED_BY_MAP
        is_rough = is_vouched and self.query.is_from_perf
        is_sampled = is_packed and not self.files.has_executable_at_hand
        check = self._check(conversion, _SPOT_CHECKS if is_sampled else None)
        if check and is_packed:
            check.forget_chains()
        if check and (evidence := check.rough_refutation() if is_rough else check.refutation()):
            raise failure(Reason.ANOTHER_BUILD, evidence, origin="of that name")
        limits = check.limits(elf_addresses, is_vouched) if check and not is_rough else {}
        has_size = self.query.module.has_range and not is_piece
        # A call that leads to the very function of the next frame counts twice.
        signs = (check.fits, {step.site for step in check.direct}) if check else ()
        is_confirmed = sum(len(sites - limits.keys()) for sites in signs) >= (
            _CALLS_WITH_SIZE if has_size else _CALLS_ALONE
        )
        if not is_confirmed:
            if is_piece:
                raise _another_build(Evidence.CODE_SIZE)
            self._check_functions(_spread(elf_addresses))
            if not is_vouched:
                has_code = isinstance(self.files.calls(), MachineCode)
                reason = Reason.TOO_FEW_CALLS if has_code else Reason.UNCONFIRMED
                raise failure(reason, name=self.query.module.name)
        limits.pop(NOWHERE, None)
        return Normalized(elf_addresses, is_confirmed, limits, bool(check and check.is_dense))

    def _check(self, conversion: Conversion, most: int | None) -> Check | None:
        """Weighs the heaviest steps. Returns None if no file says where the build makes calls."""
        steps = self.query.steps()[:most]
        sites = self._convert(conversion, [step.site for step in steps])
        callees = self._convert(conversion, [step.callee for step in steps])
        converted = [
            Step(site, step.callee and callee, *step[2:])
            for step, site, callee in zip(steps, sites, callees)
        ]
        if self.query.is_from_perf:
            # Without frame pointers it takes function pointers, which are aligned, for callers.
            converted = [s._replace(may_skip=True) for s in converted if (s.site + 1) % 16]
        with suppress(Unavailable):
            if steps and self._any_layout().machine in CALL_MACHINES:
                return Check(self.files.cheapest_calls() if most else self.files.calls(), converted)
        return None

    def _check_functions(self, sample: Sequence[int]) -> None:
        """Refuses a build if many addresses lie outside its functions. It needs all symbols."""
        with suppress(Unavailable):
            if self.files.has_all_symbols():
                inside = self.files.functions_among(sample)
                misses = sum(each not in inside for each in sample)
                if misses > max(len(sample) // 10, 1):
                    raise _another_build(Evidence.FUNCTIONS, misses=misses, count=len(sample))

    def _any_layout(self) -> Layout:
        """Returns the debug file's program headers, or else the manifest's or the executable's."""
        try:
            return self.files.debug_layout()
        except Unavailable:
            if self.listed_layout is None and not self.files.has_executable_at_hand:
                raise
            return self.listed_layout or self.files.executable_layouts()[0]

    def _executable_layouts(self, purpose: str, alternative: str = "") -> list[Layout]:
        try:
            return self.files.executable_layouts()
        except Unavailable as error:
            raise failure(
                Reason.NEEDS_EXECUTABLE, reason_for(error), purpose=purpose, alternative=alternative
            ) from error


def _another_build(evidence: Evidence, **details: int) -> ProblemError:
    return failure(Reason.ANOTHER_BUILD, Problem(evidence, details=details), origin="of that name")


def _has_same_code(executable: Layout, debug: Layout) -> bool:
    """Compares where the code ends, as patchelf may move the headers in front of it."""
    ends = [{s.elf_address + s.memory_size for s in each.code} for each in (executable, debug)]
    return ends[1] <= ends[0]


def _spread(values: Sequence[int]) -> Sequence[int]:
    return values[:: len(values) // _MOST_CHECKED + 1]
