"""One build's frames by ELF address: from the frame cache, else from an engine."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Union

from symbolize_app.binary.frames import Detail, Function, Line, Resolved
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.build_files import BuildFiles
from symbolize_app.symbolizer.engines.problems import DAMAGED_FILE, EngineError
from symbolize_app.symbolizer.engines.select import Engines, Resolution
from symbolize_app.symbolizer.frame_cache import (
    STUB_SUFFIX,
    FrameCache,
    Frames,
    Provenance,
    display_name,
    merged,
)
from symbolize_app.symbolizer.problems import FAILURES, Reason, reason_for
from symbolize_app.symbolizer.verify import FRAMES_VERSION
from symbolize_app.util.problems import Problem
from symbolize_app.util.units import plural

_NO_FUNCTION = Resolved(())
_OUTSIDE_SYMBOLS, _OUTSIDE_FUNCTIONS, _NOT_CONFIRMED = map(
    Problem, (Reason.OUTSIDE_SYMBOLS, Reason.OUTSIDE_FUNCTIONS, Reason.NOT_A_CALL)
)
Answers = dict[int, Union[Resolved, Problem]]
"""By ELF address, the frames or the reason why there are none."""


@dataclass(eq=False)
class Binary:
    """What became of one build, for the run record."""

    name: str
    build_id: str | None = None
    system: bool = False
    key: str = ""  # tells builds apart, also those without an ID; empty if none was matched
    engine: str | None = None  # this, `detail` and `source` are of its least detailed frames
    detail: Detail = Detail.NONE
    source: str | None = None
    bytes_downloaded: int = 0
    problems: list[Problem] = field(default_factory=list)  # engines passed over, detail lost


@dataclass(eq=False)
class Resolver:
    binary: Binary
    files: BuildFiles
    cache: FrameCache | None  # None for a build without a GNU ID
    engines: Engines
    detail: Detail  # that the run asks for
    functions: dict[Function, Function]  # shared by a run's builds, so that equal ones are one
    _frames: Frames = field(default_factory=dict)
    _provenances: Collection[Provenance] = ()  # of `_frames`

    def prefetch(self) -> None:
        """Starts the download, unless the cached frames will probably do."""
        if self.cache and self.cache.least_detail < self.detail:
            self.files.prefetch()

    def resolve(self, elf_addresses: set[int]) -> Answers:
        """Returns the frames at each address. A failure is not raised, but given as the reason."""
        new = elf_addresses - self._frames.keys()
        if self.cache and new:
            cached = self.cache.load(new, self.functions)
            if barred := [e for e in self.cache.engines if e and not self.engines.allows(e)]:
                cached = {at: row for at, row in cached.items() if row[0].engine not in barred}
            self._add(cached)
        answers: Answers = {}
        try:
            self._complete(new)
        except FAILURES as error:
            reason = reason_for(error)
            if isinstance(error, EngineError):
                reason = Problem(Reason.ENGINE_FAILED, causes=(error.problem,))
            self._note([reason])
            answers = dict.fromkeys(elf_addresses, reason)
        for address in elf_addresses & self._frames.keys():
            provenance, resolved = self._frames[address]
            if resolved.lines:
                answers[address] = resolved
            elif provenance.detail >= Detail.INLINES:
                answers[address] = _OUTSIDE_FUNCTIONS
            else:
                answers.setdefault(address, _OUTSIDE_SYMBOLS)
        self._summarize()
        named = {at: answer for at, answer in answers.items() if isinstance(answer, Resolved)}
        if self._is_uneven(named):
            return answers | {at: self._outermost(resolved) for at, resolved in named.items()}
        if any(function.name.startswith(demangle.LAMBDA) for function in self.functions):
            answers |= {at: self._with_lambdas_placed(resolved) for at, resolved in named.items()}
        return answers

    def limited(self, answers: Answers, limits: Mapping[int, Detail]) -> Answers:
        """Returns the answers, with no more at each address than the check of the build allows."""
        lesser: Answers = {}
        for address, detail in limits.items():
            if isinstance(answer := answers.get(address), Resolved):
                lesser[address] = self._outermost(answer) if detail else _NOT_CONFIRMED
        return answers | lesser if lesser else answers

    def _is_uneven(self, named: Mapping[int, Resolved]) -> bool:
        """Whether the cache gave lines for some addresses, and the rest have only names.

        One place would then count as two, so all of them get only names.
        """
        if {Detail.NAMES, Detail.INLINES} - {p.detail for p in self._provenances if p.engine}:
            return False
        lesser = [row for at, row in named.items() if self._frames[at][0].detail is Detail.NAMES]
        return bool(lesser) and not any(resolved.lines[0].line for resolved in lesser)

    def _with_lambdas_placed(self, resolved: Resolved) -> Resolved:
        lines = demangle.place_lambdas(resolved.lines)
        return resolved if lines is resolved.lines else self._shared(resolved._replace(lines=lines))

    def _outermost(self, resolved: Resolved) -> Resolved:
        """Returns what a symbol table alone would give."""
        name, system_name, *_ = resolved.lines[-1].function
        return self._shared(resolved._replace(lines=(Line(Function(name, system_name)),)))

    def _add(self, frames: Frames) -> None:
        self._frames = merged(self._frames, frames)
        # There are few, and they are told apart by identity, as hashing each address's is slow.
        rows = list(map(itemgetter(0), self._frames.values()))
        self._provenances = dict(zip(map(id, rows), rows)).values()

    def _complete(self, addresses: set[int]) -> None:
        """Resolves the addresses that have no frames yet, or for which better ones can be had."""
        if self._lacking(addresses, self.detail):
            debug_file = self.files.debug_file()
            self._note(debug_file.shortfall)
        elif at_hand := self._file_for_refreshing():
            debug_file = at_hand
        else:
            return
        detail = min(self.detail, debug_file.detail)
        asked = self._lacking(addresses, detail) | self._outdated(addresses, debug_file, detail)
        if not asked:
            return
        self.files.use(debug_file)
        frames = self._from_file(sorted(asked))
        news = {at: row for at, row in frames.items() if self._frames.get(at) != row}
        self._add(news)
        if self.cache and news and (scope := self.files.debug_file().scope):
            self.cache.save(scope, news, self.files.debug_layout())

    def _lacking(self, addresses: set[int], detail: Detail) -> set[int]:
        """Returns the addresses that have no answer yet, or one with less than that detail."""
        enough = (detail, detail >= Detail.INLINES)
        good = {
            id(each)
            for each in self._provenances
            if each.quality >= enough and not _shows_damage(each.losses)
        }
        return addresses - {
            address
            for address, (provenance, resolved) in self._frames.items()
            # What one symbol table lacks another may have: a stripped file keeps only its exports.
            if id(provenance) in good and (resolved.lines or provenance.detail >= Detail.INLINES)
        }

    def _file_for_refreshing(self) -> DebugFile | None:
        """Cached frames give way to a newer version of this code and to a file of the user's."""
        is_older = any(each.version < FRAMES_VERSION for each in self._provenances)
        if self.cache and self._frames and (is_older or self.files.is_given):
            return self.files.debug_file_at_hand()
        return None

    def _outdated(self, addresses: set[int], debug_file: DebugFile, detail: Detail) -> set[int]:
        stamp = _stamp(debug_file)
        outdated = {
            id(each)
            for each in self._provenances
            if each.version < FRAMES_VERSION or (stamp and each.file != stamp)
            if each.detail <= detail or not each.engine
        }
        if not outdated:
            return set()
        return addresses & {at for at, row in self._frames.items() if id(row[0]) in outdated}

    def _from_file(self, addresses: Sequence[int]) -> Frames:
        stubs = self.files.stubs_among(addresses)
        frames = self._name_stubs(stubs) if stubs else {}
        if rest := [each for each in addresses if each not in frames]:
            frames.update(self._ask_engines(rest))
        return frames

    def _ask_engines(self, addresses: Sequence[int]) -> Frames:
        answer = self._answer(addresses)
        debug_file = self.files.debug_file()
        self._note((*debug_file.shortfall, *answer.passed_over))
        provenance = Provenance(
            answer.engine,
            answer.detail,
            debug_file.source,
            answer.losses,
            FRAMES_VERSION,
            _stamp(debug_file),
        )
        found = answer.frames
        return {at: (provenance, self._shared(found.get(at, _NO_FUNCTION))) for at in addresses}

    def _answer(self, addresses: Sequence[int]) -> Resolution:
        """Where an engine finds the debug file damaged, one other copy is tried."""
        name = self.binary.name or "the build"
        subject = f"{plural(len(addresses), 'address', 'addresses')} of {name}"

        def ask() -> Resolution:
            files = self.files
            return files.from_index(
                lambda index: self.engines.look_up(index, addresses, subject)
            ) or self.engines.resolve(files.debug_file(), addresses, files.symbols, subject)

        try:
            answer = ask()
        except EngineError as error:
            if _shows_damage(error.problem.causes) and self.files.replace_damaged():
                return ask()
            raise
        return ask() if _shows_damage(answer.losses) and self.files.replace_damaged() else answer

    def _name_stubs(self, addresses: Sequence[int]) -> Frames:
        """Names PLT stubs. Without the executable they are `@plt`, and later runs try again."""
        debug_file, targets = self.files.debug_file(), self.files.stub_targets(addresses)
        version = 0 if targets is None else FRAMES_VERSION
        provenance = Provenance(
            "", Detail.INLINES, debug_file.source, (), version, _stamp(debug_file)
        )
        frames = {}
        for address in addresses:
            name = (targets or {}).get(address, "") + STUB_SUFFIX
            resolved = Resolved((Line(Function(display_name(name), name)),))
            frames[address] = provenance, self._shared(resolved)
        return frames

    def _shared(self, resolved: Resolved) -> Resolved:
        shared = self.functions.setdefault
        if all(shared(each.function, each.function) is each.function for each in resolved.lines):
            return resolved
        lines = [each._replace(function=shared(each[0], each[0])) for each in resolved.lines]
        return resolved._replace(lines=tuple(lines))

    def _note(self, problems: Iterable[Problem]) -> None:
        self.binary.problems += [each for each in problems if each not in self.binary.problems]

    def _summarize(self) -> None:
        binary, provenances = self.binary, self._provenances
        self._note(self.files.passed_over)
        self._note(dict.fromkeys(loss for each in provenances for loss in each.losses))
        if provenances:
            least = min(provenances, key=lambda p: (not p.engine, p.detail, p.source, p.engine))
            is_named = any(resolved.lines for _, resolved in self._frames.values())
            binary.engine, binary.source = least.engine or "builtin", least.source
            binary.detail = least.detail if is_named else Detail.NONE


def _shows_damage(problems: Iterable[Problem]) -> bool:
    return any(each.code in DAMAGED_FILE for each in problems)


def _stamp(debug_file: DebugFile) -> str:
    """Returns the size and time of a file that the user gave, to notice when it changes."""
    if debug_file.is_given:
        with suppress(OSError):
            status = debug_file.path.stat()
            return f"{status.st_size} {status.st_mtime_ns}"
    return ""
