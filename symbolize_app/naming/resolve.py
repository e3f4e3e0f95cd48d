"""Resolving each binary once, for all the profiles that use it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.locator import Locator
from symbolize_app.naming.survey import Survey
from symbolize_app.profile.outline import Usage
from symbolize_app.profile.places import Place, SourceFunction
from symbolize_app.profile.weights import Weights
from symbolize_app.report.wording import describe
from symbolize_app.symbolizer.addresses import NOWHERE, convert
from symbolize_app.symbolizer.build import Build
from symbolize_app.symbolizer.engines.select import Engines
from symbolize_app.symbolizer.frame_cache import Known, Origin
from symbolize_app.symbolizer.identity import Binary, identify
from symbolize_app.symbolizer.normalize import choose_conversion
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.files import cause
from symbolize_app.util.once import Once
from symbolize_app.util.problems import ProblemError
from symbolize_app.util.units import plural


@dataclass
class Resolution:
    """What became of one binary."""

    binary: Binary
    known: dict[int, Known] = field(default_factory=dict)  # by ELF address; only those in use
    problem: str = ""  # why some addresses could not be asked about
    notes: list[str] = field(default_factory=list)  # engines that were passed over, and why
    bytes_downloaded: int = 0


@dataclass
class Use:
    """One profile's use of one binary."""

    survey: Survey
    usage: Usage
    resolution: Resolution
    places: list[Place | None] = field(default_factory=list)  # as `usage.addresses`, or empty
    problem: str = ""  # why the addresses could not be converted
    has_strays: bool = False  # some lie outside the binary's code

    @property
    def is_named(self) -> bool:
        return len(self.places) == len(self.usage.addresses) and all(self.places)

    def weights(self) -> Weights:
        return self.survey.weights[self.usage.mapping_id]


@dataclass(frozen=True)
class Resolver:
    locator: Locator
    cache: Cache
    engines: Engines
    detail: Detail
    stated_addresses: str | None

    def resolve(self, surveys: Sequence[Survey]) -> list[list[Use]]:
        """The uses of each survey. A binary's failure goes into its resolution."""
        local_binaries = Once(lambda: self.locator.local_binaries)
        resolutions: dict[Binary, Resolution] = {}
        users: defaultdict[Binary, list[Use]] = defaultdict(list)
        uses: list[list[Use]] = [[] for _ in surveys]
        for survey, its_uses in zip(surveys, uses):
            for usage in survey.outline.usages:
                binary = identify(usage.mapped, survey.listed_binaries, local_binaries)
                use = Use(survey, usage, resolutions.setdefault(binary, Resolution(binary)))
                use.problem = survey.outline.unnameable or binary.problem
                its_uses.append(use)
                if usage.addresses and not use.problem:
                    users[binary].append(use)

        in_order = sorted(users, key=lambda binary: binary.system)
        builds = [Build(binary, self.detail, self.locator, self.cache) for binary in in_order]
        for build in builds:
            build.prefetch()
        while builds:  # dropped one by one, as each holds a symbol table
            build = builds.pop(0)
            self._resolve_build(build, users[build.binary], resolutions[build.binary])
        return uses

    def _resolve_build(self, build: Build, uses: list[Use], resolution: Resolution) -> None:
        converted = [self._convert(use, build) for use in uses]
        needed = set().union(*converted) - {NOWHERE}
        remembered = build.memory.addresses
        resolution.known = {
            address: remembered[address]
            for address in needed & remembered.keys()
            if self.engines.allows(remembered[address].origin.engine)
        }
        try:
            self._ask_engines(build, needed, resolution)
        except (SymbolizeError, OSError, MemoryError) as error:
            resolution.problem = _reason(error)
        places = {address: known.place for address, known in resolution.known.items()}
        for use, elf_addresses in zip(uses, converted):
            use.places = list(map(places.get, elf_addresses))
            use.has_strays = NOWHERE in elf_addresses
        build.save()
        if build.binary.build_id:
            resolution.bytes_downloaded = self.locator.bytes_downloaded(build.binary.build_id)

    def _convert(self, use: Use, build: Build) -> Sequence[int]:
        try:
            conversion = choose_conversion(use.survey, use.usage, build, self.stated_addresses)
        except (SymbolizeError, OSError, MemoryError) as error:
            use.problem = _reason(error)
            return ()
        return convert(conversion, use.usage.addresses)

    def _ask_engines(self, build: Build, needed: set[int], resolution: Resolution) -> None:
        known = resolution.known
        if not _short_of(self.detail, needed, known):
            return
        debug_file = build.debug_file()
        if debug_file.shortfall:
            resolution.notes.append(debug_file.shortfall)
        asked = _short_of(min(self.detail, debug_file.detail), needed, known)
        if not asked:
            return
        subject = f"{plural(len(asked), 'address', 'addresses')} of {build.binary.name}"
        answer = self.engines.resolve(debug_file, asked, lambda: build.symbols, subject)
        resolution.notes += map(describe, answer.passed_over)
        places = {
            address: Place(tuple((SourceFunction(*n.function[:3]), n.line) for n in lines), folded)
            for address, (lines, folded) in answer.frames.items()
        }
        loss = "; ".join(map(describe, answer.losses))
        origin = Origin(answer.engine, answer.detail, debug_file.source, loss)
        for address in asked:
            if address not in known or origin.quality >= known[address].origin.quality:
                known[address] = build.news.addresses[address] = Known(origin, places.get(address))


def _short_of(detail: Detail, needed: set[int], known: dict[int, Known]) -> list[int]:
    """The addresses with no answer, or with less than `detail` can give."""
    enough = (detail, detail is Detail.INLINES)
    settled = {
        address
        for address, (origin, place) in known.items()
        # What one symbol table lacks another may have: a stripped file keeps only its exports.
        if origin.quality >= enough and (place or origin.detail is Detail.INLINES)
    }
    return sorted(needed - settled)


def _reason(error: SymbolizeError | OSError | MemoryError) -> str:
    if isinstance(error, MemoryError):
        return "its debug info is too large for this machine's memory; try --quick"
    if isinstance(error, OSError):
        return f"its debug info cannot be used: {cause(error)}"
    return describe(error.problem) if isinstance(error, ProblemError) else str(error)
