"""The general rule that says which files are one process, and in what order they were taken.

`names.py` reads each path alone. This module looks at them together, and asks `signs.py` about a
few files where the paths leave a question open. Files whose names differ in who they are, and in
nothing that says when, are different nodes.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

from symbolize_app.dump import layouts, paths
from symbolize_app.dump.layouts import names
from symbolize_app.dump.layouts.names import Leaning, Name, Part
from symbolize_app.dump.layouts.signs import Relation, Signs, signs_of
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Placement
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.kinds import NATIVE_HEAP
from symbolize_app.util.problems import Problem

Who = tuple[str, ...]  # the parts of a path that say whose the file is
_T = TypeVar("_T")
_K = TypeVar("_K", bound=Hashable)

# Each question reads this many files of this many groups, however large the dump is.
_FILES_READ, _GROUPS_READ = 5, 3


@dataclass(eq=False)
class _File:
    path: str
    member: Member
    name: Name
    by_tool: Placement | None
    parts: list[Part]
    numbers: list[int] = field(default_factory=list)  # the numbers that order its snapshots
    is_numbered: bool = False  # one of `numbers` is from the file's own name

    @property
    def who(self) -> Who:
        if self.by_tool:
            return (self.by_tool.node,)
        return tuple(part.text for part in self.parts if part.text)

    @property
    def form(self) -> tuple[str, ...]:
        """Tells apart the files of one node and one time, such as `heap` and `allocs`."""
        return self.name.kind_words

    @property
    def moment(self) -> tuple[int, ...]:
        return (self.name.time_nanos, *self.name.order, *self.numbers)

    def take_number(self, position: int) -> None:
        part = self.parts[position]
        self.numbers[:0] = [] if part.number is None else [part.number]
        self.is_numbered |= position == len(self.parts) - 1 and part.number is not None
        self.parts[position] = Part(part.rest)


class Placer:
    """Places all of a run's profiles at once. `unnamed` names a node whose paths say nothing."""

    def __init__(self, members: Mapping[str, Member], unnamed: str) -> None:
        self.conflicts: list[Problem] = []
        self._signs: Callable[[_File], Signs | None] = lru_cache(_FILES_READ * _GROUPS_READ)(
            lambda file: signs_of(file.member)
        )
        # Only what an output's name keeps may count, so that it is placed as its input was.
        stems = names.with_counters_apart(_as_in_outputs(list(members)))
        files, known = [], set(stems)
        for stem, path in zip(stems, members):
            name = names.read(stem)
            file = _File(path, members[path], name, layouts.place_by_tool(path), list(name.parts))
            files.append(file)
            # A redacted ticket calls a second current profile heap.2, beside the first.
            is_second = stem.rpartition(".")[0] in known
            if file.by_tool and file.parts[-1].leans_to_when and not is_second:
                file.take_number(len(file.parts) - 1)
        loose = [file for file in files if not file.by_tool]
        _keep_names_whole(loose)
        for position in reversed(range(max((len(file.parts) for file in loose), default=0))):
            self._settle_numbers(loose, position)
        _keep_names_whole(loose)  # again, now that they have lost their numbers
        self._join_unknown_kinds(loose)
        found = short_names({file.who for file in loose})
        # Beside other nodes, a folder such as `post` or `profile` names one after all.
        folders = {file.path.rpartition("/")[0] for file in loose if not file.who}
        if len(found) > 1 and len(folders) == 1 and folders.isdisjoint(("", paths.PROFILES)):
            unnamed = folders.pop()
        self.names = {who: name or unnamed for who, name in found.items()}
        self._check_series(loose)
        self._check_nodes(loose)

        second_heaps, roles = self._second_heaps(files), _role_folders(self.names)
        self.placements: dict[str, Placement] = {}
        for own in _grouped(files, self._node_of).values():
            for file, placed in zip(own, _in_time(own)):
                self.placements[file.path] = placed._replace(
                    node=self._node_of(file),
                    role_folder=roles.get(file.who, ""),
                    kind=NATIVE_HEAP if file.form in second_heaps else None,
                )

    def _node_of(self, file: _File) -> str:
        return file.by_tool.node if file.by_tool else self.names[file.who]

    def _settle_numbers(self, files: list[_File], position: int) -> None:
        """Decides whether the numbers at one position of the paths say who or when."""

        def without_number(file: _File) -> Who:
            texts = [part.text for part in file.parts]
            return (*texts[:position], file.parts[position].rest, *texts[position + 1 :])

        def pattern(file: _File) -> Hashable:
            return file.parts[position].leaning, *map(names.without_instance, without_number(file))

        numbered = [
            file
            for file in files
            if position < len(file.parts)
            if file.parts[position].number is not None or file.parts[position].ends_in_id
        ]
        for alike in _grouped(numbered, pattern).values():
            groups = list(_grouped(alike, without_number).values())
            if self._are_random(groups, position):
                for file in alike:
                    file.parts[position] = Part(file.parts[position].rest)
            elif self._say_when(groups, position):
                for file in alike:
                    file.take_number(position)

    def _are_random(self, groups: list[list[_File]], position: int) -> bool:
        """Tells whether each file has an ID of its own, which is not needed to tell them apart."""
        parts = [file.parts[position] for group in groups for file in group]
        return (
            all(part.ends_in_id and part.rest for part in parts)
            and len({part.text for part in parts}) == len(parts) > len(groups)
            and all(len({file.form for file in group}) == len(group) for group in groups)
        )

    def _say_when(self, groups: list[list[_File]], position: int) -> bool:
        """Tells whether the numbers count snapshots. The files' content outranks their leaning."""

        def number(file: _File) -> int:
            return file.parts[position].number or 0

        leaning = groups[0][0].parts[position].leaning
        if leaning is Leaning.SURELY_WHEN:
            return True
        series = [_one_form(group, number) for group in groups]
        series = [files for files in series if len(files) > 1][:_GROUPS_READ]
        if not series:
            return leaning is Leaning.WHEN
        pairs = (pair for files in series for pair in self._neighbours(files))
        if leaning is Leaning.WHO:
            says_when = all(a and b and a.relation_to(b) is Relation.SAME for a, b in pairs)
            if says_when:
                self._conflict(DumpProblem.TAKEN_AS_SNAPSHOTS, *series[0][:2])
            return says_when
        read = [(a, b) for a, b in pairs if a and b]
        relations = {a.relation_to(b) for a, b in read}
        is_spaced = bool(read) and all(a.is_well_before(b) for a, b in read)
        if leaning is Leaning.OPEN:
            if relations & {Relation.OTHER, Relation.MAYBE_OTHER}:
                return False
            is_alike = bool(read) and Relation.UNKNOWN not in relations
            if relations != {Relation.SAME} and (is_spaced or is_alike):
                self._conflict(DumpProblem.TAKEN_AS_SNAPSHOTS, *series[0][:2])
            return is_spaced or is_alike
        may_have_restarted = is_spaced and relations != {Relation.OTHER}
        is_copy = any(a.is_copy_of(b) for a, b in read)
        if Relation.OTHER in relations and not (may_have_restarted or is_copy):
            self._conflict(DumpProblem.TAKEN_AS_NODES, *series[0][:2])
            return False
        return True

    def _join_unknown_kinds(self, files: list[_File]) -> None:
        """Gives `web-1/wall.pprof` and `web-1.wall.pprof` to the node web-1, if there is one.

        The last word is then a kind that we have no word for. It is a node's name after all if
        web-1 has that kind already, as beside `web.pprof` the file `web-canary.pprof` is.
        """
        known = _grouped([file for file in files if file.form], lambda file: file.who)
        claims = defaultdict(list)
        for file in files:
            if file.parts[-1].text and (file.name.is_allocators or not file.form):
                *folders, last = file.who
                shorter = [(*folders, last[: cut.start()]) for cut in re.finditer(r"[-_.]", last)]
                owner = next((w for w in (*shorter[::-1], (*folders,)) if w in known), None)
                if owner is not None and (file.name.is_allocators or file.who not in known):
                    claims[owner].append(file)
        for owner, claimants in claims.items():
            by_name = list(_grouped(claimants, lambda file: file.who).values())
            if len(by_name) > _FILES_READ * _GROUPS_READ:
                continue
            found = [self._signs(own[0]) for own in by_name]
            kinds = Counter(signs.kind for signs in found if signs)
            kinds.update({file.name.kind for file in known[owner]})
            processes = sum(own[0].name.is_allocators for own in by_name)
            for own, signs in zip(by_name, found):
                is_new_kind = not signs or signs.kind == "other" or kinds[signs.kind] == 1
                is_plain = not names.is_instance(own[0].who[-1].removeprefix("".join(owner[-1:])))
                if processes == 1 if own[0].name.is_allocators else is_new_kind and is_plain:
                    for file in own:
                        file.parts = list(map(Part, owner))

    def _check_series(self, files: list[_File]) -> None:
        """Records a conflict if the snapshots of one node come from more than one process."""
        timed = [file for file in files if file.numbers or file.name.time_nanos]
        series = [
            _one_form(own, lambda file: file.moment)
            for own in _grouped(timed, lambda file: file.who).values()
        ]
        for own in [own for own in series if len(own) > 1][:_GROUPS_READ]:
            sample = _spread(own)
            for first, second, (a, b) in zip(sample, sample[1:], self._neighbours(sample)):
                relation = a.relation_to(b) if a and b and not a.is_copy_of(b) else None
                is_unsure = relation is Relation.MAYBE_OTHER and not first.name.time_nanos
                if relation is Relation.OTHER or is_unsure:
                    self._conflict(DumpProblem.MIXED_SNAPSHOTS, first, second)
                    break

    def _check_nodes(self, files: list[_File]) -> None:
        """Records a conflict if two nodes may be one process, which is then counted twice."""
        nodes = _one_form(files, lambda file: file.who)
        by_size = _grouped(nodes, lambda file: file.member.size).values()
        same_size = (file for own in by_size if own[1:] for file in own)
        alike = _grouped(same_size, lambda file: file.member.head())
        copies = [own[:2] for own in alike.values() if own[1:]]
        candidates = [nodes[:_FILES_READ], *copies[:_GROUPS_READ]]
        for group in candidates if nodes[1:] else ():
            read = [(file, signs) for file in group if (signs := self._signs(file))]
            read.sort(key=lambda pair: pair[1].time_nanos)
            for (first, a), (second, b) in zip(read, read[1:]):
                if a.is_copy_of(b) or a.relation_to(b) is Relation.SAME:
                    self._conflict(DumpProblem.COUNTED_TWICE, first, second)
                    return
        by_host = _grouped(nodes, lambda file: tuple(map(names.without_counter, file.who)))
        for own in [own for own in by_host.values() if own[1:]][:_GROUPS_READ]:
            if not any(
                a and b and a.relation_to(b) is Relation.OTHER for a, b in self._neighbours(own)
            ):
                self._conflict(DumpProblem.COUNTED_TWICE, *own[:2])

    def _second_heaps(self, files: list[_File]) -> set[tuple[str, ...]]:
        """Finds the forms of the C heaps that a node has beside Go's heap."""
        heaps = [file for file in files if file.name.kind == "heap"]
        by_node = _grouped(heaps, self._node_of).values()
        together = {frozenset(file.form for file in own) for own in by_node}
        together = {forms for forms in together if len(forms) > 1}
        is_of_go = {}
        for form, own in _grouped(heaps, lambda file: file.form).items():
            if any(form in forms for forms in together):
                found = filter(None, map(self._signs, own[:_GROUPS_READ]))
                is_of_go[form] = next((s.is_of_go for s in found if s.is_of_go is not None), None)
        with_go = [forms for forms in together if any(is_of_go[form] for form in forms)]
        return {form for forms in with_go for form in forms if is_of_go[form] is False}

    def _neighbours(self, files: list[_File]) -> Iterable[tuple[Signs | None, Signs | None]]:
        sample = _spread(files)
        return ((self._signs(a), self._signs(b)) for a, b in zip(sample, sample[1:]))

    def _conflict(self, code: DumpProblem, first: _File, second: _File) -> None:
        if all(conflict.code is not code for conflict in self.conflicts):
            both = f"{first.member.path} and {second.member.path}"
            self.conflicts.append(Problem(code, quote=both))


def short_names(whos: set[Who]) -> dict[Who, str]:
    """Names each node by one part of its path, or by more if one does not tell them apart."""
    shared = set.intersection(*map(set, whos)) if len(whos) > 1 else set()
    own = {who: [part for part in who if part not in shared] or list(who[-1:]) for who in whos}
    for naming in (_most_telling, "/".join):
        found = {who: naming(list(dict.fromkeys(parts))) for who, parts in own.items()}
        if len(set(found.values())) == len(whos):
            return found
    return {who: "/".join(who) for who in whos}


def _most_telling(parts: list[str]) -> str:
    return next(filter(names.is_instance, reversed(parts)), parts[-1] if parts else "")


def _keep_names_whole(files: list[_File]) -> None:
    """Takes `cpu` in cpu-worker-1.prof for a part of the name, beside cpu-worker-1.heap.prof."""
    whole = {file.parts[-1].text: file.parts[-1] for file in files}
    for file in files:
        for word in file.form:
            longer = f"{word}-{file.parts[-1].text}"
            if longer in whole and longer in file.path:
                file.parts[-1] = whole[longer]


def _role_folders(node_names: dict[Who, str]) -> dict[Who, str]:
    """Returns the folder above each node's, as `server` in `server/a` beside `client/b`."""
    above = {
        who: names.without_instance(who[who.index(name) - 1])
        for who, name in node_names.items()
        if name in who[1:]
    }
    return above if len(set(above.values())) > 1 else {}


def _in_time(files: list[_File]) -> list[Placement]:
    """Says where each of one node's files lies in its series."""
    times = {file.name.time_nanos for file in files}
    newest = max((file.name.time_nanos for file in files if not file.name.is_marked), default=0)
    outdone = {f.name.kind for f in files if f.numbers or max(f.name.order, default=0) > 0}
    placements = []
    for file in files:
        name, tool = file.name, file.by_tool
        steps = (*name.order, *file.numbers)
        # A time in a folder's name that all the files share is the dump's, and orders nothing.
        is_timed = bool(name.time_nanos) and (name.is_marked or len(times) > 1)
        if tool:
            is_earlier = is_timed and name.time_nanos < newest
            is_snapshot = tool.is_snapshot or name.is_marked or file.is_numbered or is_earlier
        else:
            is_snapshot = is_timed or bool(steps) or name.kind in outdone
        has_own_time = is_timed and name.is_time_exact and (name.is_marked or not steps)
        sequence = (name.time_nanos, *(steps or [0])) if is_timed or steps or not tool else ()
        placements.append(
            (tool or Placement(""))._replace(
                is_snapshot=is_snapshot,
                time_nanos=name.time_nanos if has_own_time else 0,
                sequence=sequence if is_snapshot else (),
            )
        )
    return placements


def _as_in_outputs(files: list[str]) -> list[str]:
    inputs = [path for path in files if not path.endswith(paths.OUTPUT_SUFFIX)]
    outputs = dict(zip(inputs, paths.output_paths(inputs)))
    return [outputs.get(path, path).removesuffix(paths.OUTPUT_SUFFIX) for path in files]


def _one_form(files: list[_File], key: Callable[[_File], Any]) -> list[_File]:
    """Picks one file for each key, all of one form. It prefers heaps, which have the most signs."""
    by_form = [
        {key(file): file for file in own} for own in _grouped(files, lambda f: f.form).values()
    ]

    def worth(chosen: Mapping[Any, _File]) -> tuple[bool, bool, bool, int]:
        kind = next(iter(chosen.values())).name.kind
        return len(chosen) > 1, kind == "heap", kind != "goroutine", len(chosen)

    return sorted(max(by_form, key=worth).values(), key=key) if files else []


def _spread(files: list[_File]) -> list[_File]:
    if len(files) <= _FILES_READ:
        return files
    return [files[step * (len(files) - 1) // (_FILES_READ - 1)] for step in range(_FILES_READ)]


def _grouped(items: Iterable[_T], key: Callable[[_T], _K]) -> dict[_K, list[_T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
