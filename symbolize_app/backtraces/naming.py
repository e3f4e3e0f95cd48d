"""Names for the frames of backtraces: by build ID where the log has one, else by `fit`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from symbolize_app.backtraces.fit import Fit, Fitter, FrameGroup, Misfit
from symbolize_app.backtraces.problems import TraceProblem
from symbolize_app.backtraces.trace import PAGE, LoggedFrame, Trace, areas, is_among_libraries
from symbolize_app.binary.frames import Function, Line, Resolved
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.module import Module, base_name, is_system
from symbolize_app.symbolizer.problems import FAILURES, Reason, reason_for
from symbolize_app.symbolizer.symbolizer import PossibleBuild, Query, Symbolizer
from symbolize_app.util.problems import Problem

_LOWEST_MAPPING = 0x10000  # below it are what a lost unwinder took for addresses
_WITH_FRAME_POINTERS = ("abseil", "envoy", "sanitizer", "markup")


def groups_of(trace: Trace) -> Iterator[tuple[str, FrameGroup]]:
    """Each with the path that the log gives, if any.

    A program lies far from all else, so frames near one another there must all be its own.
    Libraries lie side by side, so a frame without a path may be in any of them.
    """
    frames = trace.frames
    positions = [position for position, each in enumerate(frames) if _needs_binary(each)]
    area_of = areas([frames[each].address for each in positions])
    stated: defaultdict[tuple[str, int | None], list[int]] = defaultdict(list)
    unstated: defaultdict[int, list[int]] = defaultdict(list)
    for position in positions:
        frame = frames[position]
        if frame.path or frame.base is not None:
            stated[frame.path, None if frame.path else frame.base].append(position)
        else:
            unstated[area_of[frame.address]].append(position)

    def group(members: list[int], neighbours: list[int]) -> FrameGroup:
        after_signal = trace.handler_frames or -1
        return FrameGroup(
            frames, members, neighbours, after_signal, trace.form in _WITH_FRAME_POINTERS
        )

    for (path, _), members in stated.items():
        address = frames[members[0]].address
        if is_among_libraries(address):
            yield path, group(members, unstated.get(area_of[address], []))
        else:
            yield path, group(members + unstated.pop(area_of[address], []), [])
    for start, members in unstated.items():
        yield "", group([], members) if is_among_libraries(start) else group(members, [])


def _needs_binary(frame: LoggedFrame) -> bool:
    if frame.base is not None:
        return not gnu_build_id(frame.build_id)
    return frame.address >= _LOWEST_MAPPING and not frame.is_elsewhere


_GIVEN_TIER = 2
_MOST_BUILDS = 64  # that one group of frames is tried against


class Surroundings(NamedTuple):
    """What a dump says of the binaries that may have written one log."""

    own: tuple[Module, ...] = ()  # the mappings of its node's profiles
    others: tuple[Module, ...] = ()  # the other nodes', and the manifest's binaries
    servers: tuple[str, ...] = ()


class NamedFrame(NamedTuple):
    module: Module  # with ELF addresses; its path is empty if the binary is not known
    address: int  # of the instruction: an ELF address where that is known, else as logged
    resolved: Resolved = Resolved(())
    problem: Problem | None = None  # why the binary did not name it


@dataclass
class NamedTrace:
    trace: Trace
    frames: list[NamedFrame]
    handler_frames: int
    doubts: list[Problem] = field(default_factory=list)


class _Placement(NamedTuple):
    named: NamedTrace
    fits: list[tuple[PossibleBuild, Fit]]


def name_traces(
    traces: Sequence[tuple[Trace, Surroundings]], symbolizer: Symbolizer
) -> list[NamedTrace]:
    """Each build is resolved once for all of them. A frame that stays bare has the reason."""
    results = [NamedTrace(t, list(map(_as_logged, t.frames)), t.handler_frames) for t, _ in traces]
    _name_by_id([(named, each.servers) for named, (_, each) in zip(results, traces)], symbolizer)
    placer = _Placer(symbolizer)
    placements = [
        placement
        for named, (_, surroundings) in zip(results, traces)
        for placement in placer.place(named, surroundings)
    ]
    asked: defaultdict[PossibleBuild, set[int]] = defaultdict(set)
    for build, fit in (each for placement in placements for each in placement.fits):
        asked[build].update(fit.instructions.values())
    answers = {build: build.resolve(addresses) for build, addresses in asked.items()}
    for placement in placements:
        _take_answers(placement, answers)
    return results


def _as_logged(frame: LoggedFrame) -> NamedFrame:
    """Returns the frame with the log's own name, which stays unless the binary gives one."""
    module = Module(frame.path, gnu_build_id(frame.build_id) or "")
    address = max(frame.instruction - (frame.base or 0), 0) if frame.address else 0
    name = frame.name
    if demangle.is_mangled(name):
        function = Function(demangle.display_name(name), name, frame.file)
    else:
        function = Function(name or "[unknown]", "", frame.file)
    lines = (Line(function, frame.line),) if name or frame.file else ()
    problem = TraceProblem.IN_LIBRARY if frame.address >= PAGE else TraceProblem.NOT_CODE
    return NamedFrame(module, address, Resolved(lines), Problem(problem) if frame.address else None)


def _name_by_id(
    traces: Sequence[tuple[NamedTrace, tuple[str, ...]]], symbolizer: Symbolizer
) -> None:
    places: defaultdict[Module, list[tuple[NamedTrace, int]]] = defaultdict(list)
    for named, servers in traces:
        for position, (logged, frame) in enumerate(zip(named.trace.frames, named.frames)):
            if frame.module.build_id and logged.base is not None:
                places[replace(frame.module, servers=servers)].append((named, position))
    queries = [
        Query(module, list({named.frames[position].address for named, position in its}))
        for module, its in places.items()
    ]
    for query, result in zip(queries, symbolizer.symbolize_all(queries) if queries else ()):
        answers = dict(zip(query.addresses, result.frames))
        for named, position in places[query.module]:
            frame = named.frames[position]
            named.frames[position] = _answered(frame, answers[frame.address])
            named.doubts += [each for each in result.doubts if each not in named.doubts]


def _answered(frame: NamedFrame, answer: Resolved | Problem) -> NamedFrame:
    if isinstance(answer, Problem):
        if answer.code is Reason.OUTSIDE_SYMBOLS:
            answer = Problem(
                TraceProblem.STRIPPED, details={"name": frame.module.name or "its binary"}
            )
        return frame._replace(problem=answer)
    has_less = not answer.lines[0].line and any(each.line for each in frame.resolved.lines)
    return frame._replace(resolved=frame.resolved if has_less else answer, problem=None)


def _take_answers(
    placement: _Placement, answers: dict[PossibleBuild, dict[int, Resolved | Problem]]
) -> None:
    """Close builds may both fit. That does no harm where they give the same frames."""
    named, ((build, fit), *_) = placement
    found = [
        {position: limited[at] for position, at in its.instructions.items()}
        for candidate, its in placement.fits
        for all_of_it in [{at: answers[candidate][at] for at in its.instructions.values()}]
        for limited in [candidate.limited(all_of_it, its.limits)]
    ]
    if any(each != found[0] for each in found):
        several = Problem(TraceProblem.SEVERAL_BUILDS, details={"name": build.module.name})
        _explain(named, fit.instructions, several)
        return
    for position, answer in found[0].items():
        module = Module(named.frames[position].module.path or build.module.path, build.build_id)
        frame = named.frames[position]._replace(module=module, address=fit.instructions[position])
        named.frames[position] = _answered(frame, answer)
    named.handler_frames = named.handler_frames or fit.handler_frames
    doubt = TraceProblem.FITS_BY_MAP if build.is_mapped else TraceProblem.FITS_BY_CODE
    named.doubts.append(Problem(doubt, details={"name": build.module.name}))


def _explain(named: NamedTrace, positions: Iterable[int], why: Problem) -> None:
    for position in positions:
        named.frames[position] = named.frames[position]._replace(problem=why)


class _Placer:
    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._tiers: dict[tuple[int, str, bool], list[list[PossibleBuild]]] = {}
        self._builds: dict[tuple[tuple[str, ...], str], PossibleBuild] = {}
        self._mapped: dict[str, list[PossibleBuild]] = {}  # by --map, for a base name
        self._fitted: dict[tuple[int, str], list[PossibleBuild]] = {}  # by trace and path

    def place(self, named: NamedTrace, surroundings: Surroundings) -> Iterator[_Placement]:
        taken: set[int] = set()
        for path, group in groups_of(named.trace):
            group = group._replace(
                neighbours=[each for each in group.neighbours if each not in taken]
            )
            if not (group.members or len(group.neighbours) > 1):
                continue
            is_library = not group.members and any(
                each.address and not is_among_libraries(each.address) and each.address >= PAGE
                for each in group.frames
            )
            tiers = self._candidates(base_name(path), is_library, surroundings)
            vouched = self._fitted.get((id(named.trace.follows), path), [])
            vouched = vouched + self._mapped.get(base_name(path), [])
            fits, why = self._best(group, path, tiers, surroundings.own, vouched)
            if fits:
                self._fitted[id(named.trace), path] = [build for build, _ in fits]
                taken.update(fits[0][1].instructions)
                yield _Placement(named, fits)
            elif group.members or not is_library:
                code = TraceProblem.NO_NAMESAKE if path else TraceProblem.NO_BINARY
                why = why or Problem(code, details={"name": base_name(path)})
                if why.code is TraceProblem.TOO_FEW and (not path or vouched):
                    why = replace(why, code=TraceProblem.TOO_FEW_FOR_BASE)  # --map cannot help
                _explain(named, sorted(group.members or group.neighbours), why)

    def _best(
        self,
        group: FrameGroup,
        path: str,
        tiers: list[list[PossibleBuild]],
        mapped: Sequence[Module],
        vouched: Sequence[PossibleBuild],
    ) -> tuple[list[tuple[PossibleBuild, Fit]], Problem | None]:
        """Returns the fits from the first tier that has any, or why the likeliest build fails."""
        reasons: list[Problem] = []
        for number, tier in enumerate(tiers):
            fits, tried = [], len(reasons) + len(tier)
            for build in tier:
                try:
                    fitter = Fitter(build.calls(), build.module.name)
                    bases = _bases(build, mapped, group)
                    fits.append((build, fitter.fit(group, bases, tried, build in vouched)))
                except FAILURES as error:
                    reasons.append(
                        error.problem if isinstance(error, Misfit) else reason_for(error)
                    )
                    build.refuse(reasons[-1])
            if fits:
                return sorted(fits, key=lambda each: -each[1].bits), None
            # Of several files that were merely given, none is likelier than another.
            if number == _GIVEN_TIER and len(reasons) == len(tier) > 1:
                none_fits = Problem(TraceProblem.NONE_FITS, details={"count": len(tier)})
                return [], None if path else none_fits
        return [], next(iter(reasons), None)

    def _candidates(
        self, name: str, is_library: bool, surroundings: Surroundings
    ) -> list[list[PossibleBuild]]:
        """Returns the builds to try, in tiers, so that other nodes' are fetched only if needed."""
        key = id(surroundings), name, is_library
        if key not in self._tiers:
            own, others, servers = surroundings

            def may_be(module: Module) -> bool:
                if name:
                    return module.name.removesuffix(" (deleted)") == name and not is_system(module)
                return (
                    not is_system(module)
                    and bool(module.path)
                    and _is_library(module) == is_library
                )

            def builds(modules: Sequence[Module]) -> Iterator[PossibleBuild]:
                for module in filter(may_be, modules):
                    yield from self._symbolizer.possible_builds(module)

            given = self._symbolizer.given_builds(servers)
            if name:
                first = self._symbolizer.possible_builds(Module(name, "", servers=servers))
                is_renamed = not _is_library(Module(name, ""))
                last = [e for e in given if is_renamed and not _is_library(e.module)]
            else:
                first, last = [], [each for each in given if may_be(each.module)]
            tiers = [[*first, *builds(own)], list(builds(others)), last]
            self._tiers[key] = self._distinct(tiers, servers)
            if mapped := [each for each in first if each.is_mapped]:
                self._tiers[key] = self._distinct([mapped], servers)
                self._mapped[name] = self._tiers[key][0]
        return self._tiers[key]

    def _distinct(
        self, tiers: list[list[PossibleBuild]], servers: tuple[str, ...]
    ) -> list[list[PossibleBuild]]:
        """Keeps each build in its first tier only, as the one object that this run has for it."""
        seen: set[str] = set()
        result: list[list[PossibleBuild]] = []
        for tier in tiers:
            result.append([])
            for build in tier:
                if build.key not in seen and len(seen) < _MOST_BUILDS:
                    seen.add(build.key)
                    result[-1].append(self._builds.setdefault((servers, build.key), build))
        return result


def _is_library(module: Module) -> bool:
    return ".so" in module.name and module.name.partition(".so")[2][:1] in ("", ".")


def _bases(build: PossibleBuild, mapped: Sequence[Module], group: FrameGroup) -> set[int]:
    """Returns the load addresses in the node's profiles, as a process may outlive its trace."""
    addresses = [group.frames[each].address for each in group.members]
    return {
        module.start - module.offset + segment.file_offset - segment.elf_address
        for module in mapped
        if module.name == build.module.name and module.has_range
        if any(module.start <= each < module.limit for each in addresses)
        for segment in build.calls().layout.code
    }
