"""Names the frames of backtraces, by build ID where the log has one, and else through `fit`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from symbolize_app.backtraces.fit import Fit, Fitter, FrameGroup, Misfit
from symbolize_app.backtraces.problems import TraceProblem
from symbolize_app.backtraces.trace import PAGE, LoggedFrame, Trace, areas, is_among_libraries
from symbolize_app.binary.frames import Detail, Function, Line, Resolved
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.build import Build
from symbolize_app.symbolizer.frame_cache import Answers, limited
from symbolize_app.symbolizer.matching import Matcher
from symbolize_app.symbolizer.module import Module, Query, RuntimeAddress, base_name, is_system
from symbolize_app.symbolizer.normalize import Match
from symbolize_app.symbolizer.problems import FAILURES, Doubt, Reason, Unused, reason_for
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util.problems import Problem

_LOWEST_MAPPING = 0x10000  # a lower address is garbage from a failed unwinder
_WITH_FRAME_POINTERS = ("abseil", "envoy", "sanitizer", "markup")
_GIVEN_TIER = 2
_MOST_BUILDS = 64  # that one group of frames is tried against
_Candidates = tuple[list[list[Match]], list[Match]]  # lists to try in turn, and those of --map
_Fits = dict[Match, Fit]  # the builds that one group of frames fits, with the best first


def groups_of(trace: Trace) -> Iterator[tuple[str, FrameGroup]]:
    """Yields the groups of frames that may be of one binary, each with its path, or "" if unknown.

    It leaves out the frames that have both a build ID and a load address, or no usable address.
    The executable is mapped far from the libraries, so a cluster of addresses there is all its own.
    Libraries lie side by side, so a frame without a path may be in any of them.
    """
    frames = trace.frames
    positions = [position for position, frame in enumerate(frames) if _needs_binary(frame)]
    area_of = areas([frames[position].address for position in positions])
    stated: defaultdict[tuple[str, int | None], list[int]] = defaultdict(list)
    unstated: defaultdict[int, list[int]] = defaultdict(list)
    for position in positions:
        frame = frames[position]
        if frame.path or frame.base is not None:
            stated[frame.path, None if frame.path else frame.base].append(position)
        else:
            unstated[area_of[frame.address]].append(position)
    skips_frames = trace.form in _WITH_FRAME_POINTERS
    after_signal = trace.handler_frames or -1
    group = partial(FrameGroup, frames, perhaps_exact=after_signal, skips_frames=skips_frames)
    for (path, _), members in stated.items():
        address = frames[members[0]].address
        if is_among_libraries(address):
            yield path, group(members, unstated.get(area_of[address], []))
        else:
            yield path, group(members + unstated.pop(area_of[address], []))
    for start, members in unstated.items():
        yield "", group([], members) if is_among_libraries(start) else group(members)


def _needs_binary(frame: LoggedFrame) -> bool:
    if frame.base is not None:
        return not gnu_build_id(frame.build_id)
    return frame.address >= _LOWEST_MAPPING and not frame.is_elsewhere


class Surroundings(NamedTuple):
    """Lists the binaries that may have written one log, as far as its dump knows them."""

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

    def answer(self, position: int, answer: Resolved | Problem) -> None:
        """Stores a frame's lookup result, but keeps the log's frame if only that has a line."""
        frame = self.frames[position]
        if isinstance(answer, Resolved):
            has_less = not answer.lines[0].line and any(line.line for line in frame.resolved.lines)
            frame = frame._replace(resolved=frame.resolved if has_less else answer, problem=None)
        elif answer.code is Reason.OUTSIDE_SYMBOLS:
            frame = frame._replace(
                problem=Problem.of(TraceProblem.STRIPPED, name=frame.module.name or "its binary")
            )
        else:
            frame = frame._replace(problem=answer)
        self.frames[position] = frame


def name_traces(
    traces: Sequence[tuple[Trace, Surroundings]], symbolizer: Symbolizer
) -> list[NamedTrace]:
    """Names all traces, and resolves each build only once. A frame that stays bare has a reason."""
    pairs = [
        (NamedTrace(trace, list(map(_as_logged, trace.frames)), trace.handler_frames), surroundings)
        for trace, surroundings in traces
    ]
    _name_by_id(pairs, symbolizer)
    placer = _Placer(symbolizer.matcher)
    placed = [(named, fits) for named, around in pairs for fits in placer.place(named, around)]
    asked: defaultdict[Match, set[ElfAddress]] = defaultdict(set)
    for match, fit in (pair for _, fits in placed for pair in fits.items()):
        asked[match].update(fit.instructions.values())
    answers = {match: symbolizer.resolve(match, addresses) for match, addresses in asked.items()}
    for named, fits in placed:
        _take_answers(named, fits, answers)
    return [named for named, _ in pairs]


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


def _name_by_id(traces: Iterable[tuple[NamedTrace, Surroundings]], symbolizer: Symbolizer) -> None:
    places: defaultdict[Module, list[tuple[RuntimeAddress, NamedTrace, int]]] = defaultdict(list)
    for named, surroundings in traces:
        for position, (logged, frame) in enumerate(zip(named.trace.frames, named.frames)):
            if frame.module.build_id and logged.base is not None:
                module = replace(frame.module, servers=surroundings.servers)  # as if loaded at 0
                places[module].append((RuntimeAddress(frame.address), named, position))
    queries = [Query(module, list({at for at, _, _ in its})) for module, its in places.items()]
    for query, result in zip(queries, symbolizer.symbolize_all(queries)):
        answers = dict(zip(query.addresses, result.frames))
        for address, named, position in places[query.module]:
            named.answer(position, answers[address])
            named.doubts += [doubt for doubt in result.doubts if doubt not in named.doubts]


def _take_answers(named: NamedTrace, fits: _Fits, answers: dict[Match, Answers]) -> None:
    """Names a group of frames from the builds that match it, unless those builds disagree."""
    found = [
        {
            position: limited(answers[match][at], fit.limits.get(at, Detail.INLINES))
            for position, at in fit.instructions.items()
        }
        for match, fit in fits.items()
    ]
    match, fit = next(iter(fits.items()))
    name = match.query.module.name
    if any(frames != found[0] for frames in found):
        for position in fit.instructions:
            named.answer(position, Problem.of(TraceProblem.SEVERAL_BUILDS, name=name))
        return
    for position, address in fit.instructions.items():
        frame = named.frames[position]
        module = Module(frame.module.path or match.query.module.path, match.build.build_id or "")
        named.frames[position] = frame._replace(module=module, address=address)
        named.answer(position, found[0][position])
    named.handler_frames = named.handler_frames or fit.handler_frames
    is_mapped = match.doubt is Doubt.MATCHED_BY_MAP
    doubt = TraceProblem.FITS_BY_MAP if is_mapped else TraceProblem.FITS_BY_CODE
    named.doubts.append(Problem.of(doubt, name=name))


class _Placer:
    """Finds the builds that fit each group of frames, where the log has no build ID."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._choices: dict[tuple[int, str, bool], _Candidates] = {}
        self._first_matches: dict[Build, Match] = {}  # so that a build has one name in all traces
        self._fitted: dict[tuple[int, str], _Fits] = {}  # by trace and path

    def place(self, named: NamedTrace, surroundings: Surroundings) -> Iterator[_Fits]:
        """Yields the builds that match each binary's frames in a trace, or notes why none do."""
        taken: set[int] = set()
        has_program = any(
            frame.address >= PAGE and not is_among_libraries(frame.address)
            for frame in named.trace.frames
        )
        for path, group in groups_of(named.trace):
            group = group._replace(neighbours=[p for p in group.neighbours if p not in taken])
            if not (group.members or len(group.neighbours) > 1):
                continue
            name, is_library = base_name(path), has_program and not group.members
            if (key := (id(surroundings), name, is_library)) not in self._choices:
                self._choices[key] = self._candidates(name, is_library, surroundings)
            tiers, mapped = self._choices[key]
            vouched = [*self._fitted.get((id(named.trace.follows), path), ()), *mapped]
            fits, why = self._best(group, path, tiers, surroundings.own, vouched)
            if fits:
                self._fitted[id(named.trace), path] = fits
                taken.update(next(iter(fits.values())).instructions)
                yield fits
            elif not is_library:
                code = TraceProblem.NO_NAMESAKE if path else TraceProblem.NO_BINARY
                why = why or Problem.of(code, name=name)
                if why.code is TraceProblem.TOO_FEW and (not path or vouched):
                    why = replace(why, code=TraceProblem.TOO_FEW_FOR_BASE)  # --map cannot help
                for position in group.members or group.neighbours:
                    named.answer(position, why)

    def _best(
        self,
        group: FrameGroup,
        path: str,
        tiers: list[list[Match]],
        own: Sequence[Module],
        vouched: list[Match],
    ) -> tuple[_Fits, Problem | None]:
        """Returns the builds that fit, from the first of `tiers` with any, or {} and any reason.

        The node's `own` mappings suggest load addresses. A build in `vouched` needs less evidence.
        """
        reasons: list[Problem] = []
        for number, tier in enumerate(tiers):
            fits, tried = {}, len(reasons) + len(tier)
            for match in tier:
                try:
                    fitter = Fitter(match.build.calls(), match.query.module.name, group)
                    bases, is_mapped = _bases(fitter, own), match.doubt is Doubt.MATCHED_BY_MAP
                    fits[match] = fitter.fit(bases, tried, match in vouched, is_mapped)
                except FAILURES as error:
                    why = error.problem if isinstance(error, Misfit) else reason_for(error)
                    self._matcher.usage.reject(match, Unused.NOT_FOR_BACKTRACE, why)
                    reasons.append(why)
            if fits:
                return dict(sorted(fits.items(), key=lambda pair: -pair[1].bits)), None
            # Of several files that were merely given, none is likelier than another.
            if number == _GIVEN_TIER and len(reasons) == len(tier) > 1:
                none_fits = Problem.of(TraceProblem.NONE_FITS, count=len(tier))
                return {}, None if path else none_fits
        return {}, next(iter(reasons), None)

    def _candidates(self, name: str, is_library: bool, around: Surroundings) -> _Candidates:
        """Returns lists of builds to try in turn: the node's, other nodes', then other files."""

        def may_be(module: Module) -> bool:
            if name:
                return module.name.removesuffix(" (deleted)") == name and not is_system(module)
            is_like = bool(module.path) and _is_library(module.name) == is_library
            return is_like and not is_system(module)

        def matches(modules: Sequence[Module]) -> list[Match]:
            return [m for module in filter(may_be, modules) for m in self._matcher.possible(module)]

        given = self._matcher.all_given(around.servers)
        if name:
            first = self._matcher.possible(Module(name, "", servers=around.servers))
            # Only a program may have been given under another name.
            last = [m for m in given if not (_is_library(name) or _is_library(m.query.module.name))]
        else:
            first, last = [], [match for match in given if may_be(match.query.module)]
        tiers = self._distinct([first + matches(around.own), matches(around.others), last])
        if first and first[0].doubt is Doubt.MATCHED_BY_MAP:
            mapped = tiers[0][: len(first)]
            return [mapped], mapped
        return tiers, []

    def _distinct(self, tiers: list[list[Match]]) -> list[list[Match]]:
        seen: set[str] = set()
        result: list[list[Match]] = [[] for _ in tiers]
        for kept, tier in zip(result, tiers):
            for match in tier:
                if match.build.key not in seen and len(seen) < _MOST_BUILDS:
                    seen.add(match.build.key)
                    kept.append(self._first_matches.setdefault(match.build, match))
        return result


def _is_library(name: str) -> bool:
    return ".so" in name and name.partition(".so")[2][:1] in ("", ".")


def _bases(fitter: Fitter, mapped: Sequence[Module]) -> set[int]:
    """Returns the binary's load addresses in the node's profiles, as guesses for a backtrace."""
    addresses = [fitter.group.frames[position].address for position in fitter.group.members]
    return {
        module.start - module.offset + segment.file_offset - segment.elf_address
        for module in mapped
        if module.name == fitter.name and module.has_range
        if any(module.start <= address < module.limit for address in addresses)
        for segment in fitter.calls.layout.code
    }
