"""Decides which of a dump's files are of one process, and in what order they were taken.

`names.py` reads each path alone. This module looks at them together, and asks `signs.py` about a
few files where the paths leave a question open. Two files are of different nodes if their paths
differ in more than a kind, a time or a counter. A log joins a node that has profiles if it can.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from symbolize_app.dump import paths
from symbolize_app.dump.layouts import names, tools
from symbolize_app.dump.layouts.names import Leaning, Part
from symbolize_app.dump.layouts.signs import Relation, Signs, signs_of
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Placement
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.kinds import NATIVE_HEAP
from symbolize_app.util.ordering import grouped
from symbolize_app.util.problems import Problem

Who = tuple[str, ...]  # the parts of a path that identify the file's node

# Each check of content reads at most this many files of this many groups, in any dump.
_FILES_READ, _GROUPS_READ = 5, 3
_MOST_READ = _FILES_READ * _GROUPS_READ
# A name such as `server.log` does not identify a node.
_PLAIN_LOG = re.compile(
    r"(?:^|/)(?:log|server|app|output|console|std(?:err|out)|crash|panic)\b[^/]*$"
)
_HOLDERS = {"pods", "pod", "hosts", "containers"}  # folders of processes' folders


class _File:
    """Holds a profile while its node is decided. `parts` shrinks to the words for that node."""

    def __init__(self, path: str, stem: str, member: Member) -> None:
        self.path, self.member = path, member
        self.name, self.by_tool = names.read(stem), tools.place(path)
        self.parts = list(self.name.parts)
        self.form = self.name.kind_words  # tells `heap` from `allocs`, of one node and one time
        self.numbers: list[int] = []  # these order its node's snapshots

    @property
    def who(self) -> Who:
        return tuple(part.text for part in self.parts if part.text)

    def take_number(self, position: int) -> None:
        """Takes the number in one part of the path out of the node's name, to order snapshots."""
        part = self.parts[position]
        self.numbers[:0] = [] if part.number is None else [part.number]
        self.parts[position] = Part(part.rest)


class Placer:
    """Gives each profile its node and time. A path with no node's name gets the node `unnamed`."""

    def __init__(self, members: Mapping[str, Member], unnamed: str) -> None:
        self.conflicts: dict[DumpProblem, Problem] = {}  # the first of each code
        self._signs: Callable[[_File], Signs | None] = lru_cache(_MOST_READ)(
            lambda file: signs_of(file.member)
        )
        # Only what an output's name keeps may count, so that it is placed as its input was.
        outputs = paths.output_of_each(members).values()
        stems = names.with_counters_apart(list(map(paths.stem, outputs)))
        files, known = list(map(_File, members, stems, members.values())), set(stems)
        for file, stem in zip(files, stems):
            # A redacted ticket calls a second current profile heap.2, beside the first.
            is_second = stem.rpartition(".")[0] in known
            if file.by_tool and file.parts[-1].leans_to_when and not is_second:
                file.take_number(-1)
        loose = [file for file in files if not file.by_tool]
        _keep_names_whole(loose)
        for position in reversed(range(max((len(file.parts) for file in loose), default=0))):
            self._settle_numbers(loose, position)
        _keep_names_whole(loose)  # again, now that they have lost their numbers
        self._join_unknown_kinds(loose)
        for in_folder in grouped(loose, lambda file: file.path.rpartition("/")[0]).values():
            self._join_one_process(in_folder)
        found = _short_names({file.who for file in loose})
        # Beside other nodes, a folder such as `post` or `profile` names one after all.
        folders = {file.path.rpartition("/")[0] for file in loose if not file.who}
        if len(found) > 1 and len(folders) == 1 and folders.isdisjoint(("", paths.PROFILES)):
            unnamed = folders.pop()
        self._names = {who: name or unnamed for who, name in found.items()}
        self._check_series(loose)
        self._check_nodes(loose)

        nodes = grouped(files, lambda f: f.by_tool.node if f.by_tool else self._names[f.who])
        self._index, self._nodes = names.NodeIndex(nodes), list(nodes)
        second_heaps, role_folders = self._second_heaps(files, nodes), _role_folders(self._names)
        self.placements = {
            file.path: Placement(
                node,
                *in_series,
                role_folder="" if file.by_tool else role_folders.get(file.who, ""),
                kind=NATIVE_HEAP if file.form in second_heaps else None,
            )
            for node, own in nodes.items()
            for file, in_series in zip(own, _places_in_series(own))
        }

    def place_logs(self, logs: Iterable[str]) -> dict[str, tuple[str, bool]]:
        """Returns each log's node, and whether that is surely a process, not just a file's name."""
        owners, others = {}, {}
        for path in logs:
            who = names.who_of_log(paths.stem(path))
            if node := tools.log_node(path) or self._node_with_profiles(path, who):
                owners[path] = node, True
            else:
                others[path] = who
        processes = _processes_of_logs(set(others.values()))
        own_names = _short_names(set(processes.values()))
        for path, who in others.items():
            name = own_names[processes[who]] or paths.stem(path)
            owners[path] = name, names.is_instance(name)
        return owners

    def _node_with_profiles(self, log: str, who: Who) -> str | None:
        folders = (who[:length] for length in range(len(who), -1, -1))
        folder = next((folder for folder in folders if folder in self._names), None)
        # A lone node's folder may be the whole dump's, with the logs of other nodes too.
        if folder and len(self._names) > 1:
            return self._names[folder]
        if node := self._index.find(who):
            return node
        if folder is not None and not any(map(names.is_instance, who[len(folder) :])):
            return self._names[folder]
        is_plain = _PLAIN_LOG.search(log) and not any(map(names.is_instance, who[-1:]))
        return self._nodes[0] if len(self._nodes) == 1 and is_plain else None

    def _settle_numbers(self, files: list[_File], position: int) -> None:
        """Takes the numbers in one part of the paths out of node names if they count snapshots."""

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
        for alike in grouped(numbered, pattern).values():
            groups = list(grouped(alike, without_number).values())
            parts = [file.parts[position] for file in alike]
            # An ID is random if each file has its own, and the files differ without it too.
            if (
                all(part.ends_in_id and part.rest for part in parts)
                and len({part.text for part in parts}) == len(parts) > len(groups)
                and all(len({file.form for file in group}) == len(group) for group in groups)
            ):
                for file, part in zip(alike, parts):
                    file.parts[position] = Part(part.rest)
                continue
            series = (_one_form(own, lambda f: f.parts[position].number or 0) for own in groups)
            leaning = parts[0].leaning
            if leaning is Leaning.SURELY_WHEN or self._are_snapshots(_first_few(series), leaning):
                for file in alike:
                    file.take_number(position)

    def _are_snapshots(self, series: list[list[_File]], leaning: Leaning) -> bool:
        """Tells whether numbered files are one node's snapshots, by content and by their names.

        `leaning` is the guess from the names alone: snapshots, separate nodes, or undecided.
        """
        if not series:
            return leaning is Leaning.WHEN
        pairs = (pair for files in series for pair in self._neighbours(files))
        if leaning is Leaning.WHO:
            are_one = all(a and b and a.relation_to(b) is Relation.SAME for a, b in pairs)
            if are_one:
                self._conflict(DumpProblem.TAKEN_AS_SNAPSHOTS, series[0])
            return are_one
        read = [(a, b) for a, b in pairs if a and b]
        relations = {a.relation_to(b) for a, b in read}
        is_spaced = bool(read) and all(a.is_well_before(b) for a, b in read)
        if leaning is Leaning.OPEN:
            is_alike = is_spaced or (bool(read) and Relation.UNKNOWN not in relations)
            are_one = is_alike and relations.isdisjoint((Relation.OTHER, Relation.MAYBE_OTHER))
            if are_one and relations != {Relation.SAME}:
                self._conflict(DumpProblem.TAKEN_AS_SNAPSHOTS, series[0])
            return are_one
        may_have_restarted = is_spaced and relations != {Relation.OTHER}
        is_copy = any(a.is_copy_of(b) for a, b in read)
        if Relation.OTHER in relations and not (may_have_restarted or is_copy):
            self._conflict(DumpProblem.TAKEN_AS_NODES, series[0])
            return False
        return True

    def _join_unknown_kinds(self, files: list[_File]) -> None:
        """Gives `web-1/wall.pprof` and `web-1.wall.pprof` to the node web-1, if there is one.

        `wall` is then taken as an unknown word for a kind. If the node already has a profile of the
        file's kind, the word names another node, as in `web-canary.pprof` beside `web.pprof`.
        """
        known = grouped([file for file in files if file.form], lambda file: file.who)
        claims = defaultdict(list)
        for file in files:
            if file.parts[-1].text and (file.name.is_by_jemalloc or not file.form):
                *folders, last = file.who
                shorter = [(*folders, last[: cut.start()]) for cut in re.finditer(r"[-_.]", last)]
                owner = next((who for who in (*shorter[::-1], (*folders,)) if who in known), None)
                if owner is not None and (file.name.is_by_jemalloc or file.who not in known):
                    claims[owner].append(file)
        for owner, claimants in claims.items():
            by_name = list(grouped(claimants, lambda file: file.who).values())
            if len(by_name) > _MOST_READ:
                continue
            found = [self._signs(own[0]) for own in by_name]
            kinds = Counter(signs.kind for signs in found if signs)
            kinds.update({file.name.kind for file in known[owner]})
            processes = sum(own[0].name.is_by_jemalloc for own in by_name)
            for own, signs in zip(by_name, found):
                is_new_kind = not signs or signs.kind == "other" or kinds[signs.kind] == 1
                is_plain = not names.is_instance(own[0].who[-1].removeprefix("".join(owner[-1:])))
                if processes == 1 if own[0].name.is_by_jemalloc else is_new_kind and is_plain:
                    for file in own:
                        file.parts = list(map(Part, owner))

    def _join_one_process(self, files: list[_File]) -> None:
        """Makes one series of a folder's files if their content shows that one process wrote them.

        People name such files freely, as in `heap_mid` or `heap Dec 29 5.41 PM`.
        """
        whos, series = {file.who for file in files}, _one_form(files, lambda file: file.path)
        if len(whos) < 2 or len(files) > _MOST_READ or whos != {file.who for file in series}:
            return
        first = self._signs(series[0])
        for signs in map(self._signs, series[1:]):
            if not (first and signs and first.is_of_same_process(signs)):
                return
        times = [signs.time_nanos if signs else 0 for signs in map(self._signs, files)]
        if all(times):
            self._conflict(DumpProblem.TAKEN_AS_SNAPSHOTS, series)
            for file, time in zip(files, times):
                file.parts[-1], file.numbers = Part(""), [time]
                file.name = file.name._replace(order=())

    def _check_series(self, files: list[_File]) -> None:
        """Records a conflict if the snapshots of one node come from more than one process."""
        timed = [file for file in files if file.numbers or file.name.time_nanos]
        series = (
            _one_form(own, lambda file: (file.name.time_nanos, *file.name.order, *file.numbers))
            for own in grouped(timed, lambda file: file.who).values()
        )
        for sample in map(_spread, _first_few(series)):
            for index, (a, b) in enumerate(self._neighbours(sample)):
                relation = a.relation_to(b) if a and b and not a.is_copy_of(b) else None
                is_unsure = relation is Relation.MAYBE_OTHER and not sample[index].name.time_nanos
                if relation is Relation.OTHER or is_unsure:
                    self._conflict(DumpProblem.MIXED_SNAPSHOTS, sample[index:])
                    return

    def _check_nodes(self, files: list[_File]) -> None:
        """Records a conflict if two nodes may be one process, which is then counted twice."""
        nodes = _one_form(files, lambda file: file.who)
        by_size = grouped(nodes, lambda file: file.member.size).values()
        same_size = (file for own in by_size if own[1:] for file in own)
        copies = _first_few(grouped(same_size, lambda file: file.member.head()).values())
        for group in [nodes[:_FILES_READ], *(own[:2] for own in copies)] if nodes[1:] else ():
            read = [(file, signs) for file in group if (signs := self._signs(file))]
            read.sort(key=lambda pair: pair[1].time_nanos)
            for (first, a), (second, b) in zip(read, read[1:]):
                if a.is_copy_of(b) or a.relation_to(b) is Relation.SAME:
                    self._conflict(DumpProblem.COUNTED_TWICE, [first, second])
                    return
        by_host = grouped(nodes, lambda file: tuple(map(names.without_counter, file.who)))
        for own in _first_few(by_host.values()):
            relations = (a.relation_to(b) for a, b in self._neighbours(own) if a and b)
            if Relation.OTHER not in relations:
                self._conflict(DumpProblem.COUNTED_TWICE, own)

    def _second_heaps(self, files: list[_File], nodes: dict[str, list[_File]]) -> set[Who]:
        """Returns the file-name words, such as `jeprof`, that mark a Go node's C heap profiles."""
        heaps = grouped((file for file in files if file.name.kind == "heap"), lambda f: f.form)
        together = {frozenset(heaps.keys() & {file.form for file in own}) for own in nodes.values()}
        is_of_go: dict[Who, bool | None] = {}
        for form in {form for forms in together if len(forms) > 1 for form in forms}:
            found = filter(None, map(self._signs, heaps[form][:_GROUPS_READ]))
            is_of_go[form] = next((s.is_of_go for s in found if s.is_of_go is not None), None)
        with_go = [forms for forms in together if any(map(is_of_go.get, forms))]
        return {form for forms in with_go for form in forms if is_of_go[form] is False}

    def _neighbours(self, files: list[_File]) -> Iterator[tuple[Signs | None, Signs | None]]:
        """Samples the files, and yields adjacent pairs of `Signs`. A bad or big file has None."""
        sample = _spread(files)
        return ((self._signs(a), self._signs(b)) for a, b in zip(sample, sample[1:]))

    def _conflict(self, code: DumpProblem, files: list[_File]) -> None:
        both = " and ".join(file.member.path for file in files[:2])
        self.conflicts.setdefault(code, Problem(code, quote=both))


def _short_names(whos: set[Who]) -> dict[Who, str]:
    """Gives each node a short, unique name, from as few parts of its path as will do."""
    shared = _shared_parts(whos)
    own = {who: [part for part in who if part not in shared] or list(who[-1:]) for who in whos}
    for naming in (_most_telling, "/".join):
        found = {who: naming(list(dict.fromkeys(parts))) for who, parts in own.items()}
        if len(set(found.values())) == len(whos):
            return found
    return {who: "/".join(who) for who in whos}


def _shared_parts(whos: set[Who]) -> set[str]:
    return set.intersection(*map(set, whos)) if len(whos) > 1 else set()


def _most_telling(parts: list[str]) -> str:
    return next(filter(names.is_instance, reversed(parts)), parts[-1] if parts else "")


def _keep_names_whole(files: list[_File]) -> None:
    """Keeps `cpu` in the node's name for `cpu-worker-1.prof`, given `cpu-worker-1.heap.prof`."""
    whole = {file.parts[-1].text: file.parts[-1] for file in files}
    for file in files:
        for word in file.form:
            longer = f"{word}-{file.parts[-1].text}"
            if longer in whole and longer in file.path:
                file.parts[-1] = whole[longer]


def _role_folders(node_names: dict[Who, str]) -> dict[Who, str]:
    """Returns the folder above each node's, as `server` in `server/a`, or {} if all are alike."""
    above = {
        who: names.without_instance(who[who.index(name) - 1])
        for who, name in node_names.items()
        if name in who[1:]
    }
    return above if len(set(above.values())) > 1 else {}


def _places_in_series(files: list[_File]) -> Iterator[tuple[bool, int, tuple[int, ...]]]:
    """Yields for each of a node's files whether it is one of a series, its time and a sort key."""
    times = {file.name.time_nanos for file in files}
    newest = max((file.name.time_nanos for file in files if not file.name.is_marked), default=0)
    with_later = {f.name.kind for f in files if f.numbers or max(f.name.order, default=0) > 0}
    for file in files:
        name, tool = file.name, file.by_tool
        steps = (*name.order, *file.numbers)
        # A time in a folder's name that all the files share is the dump's, and orders nothing.
        is_timed = bool(name.time_nanos) and (name.is_marked or len(times) > 1)
        if tool:
            is_earlier = is_timed and name.time_nanos < newest
            is_snapshot = tool.is_snapshot or name.is_marked or bool(file.numbers) or is_earlier
        else:
            is_snapshot = is_timed or bool(steps) or name.kind in with_later
        has_own_time = is_timed and name.is_time_exact and (name.is_marked or not steps)
        is_ordered = is_snapshot and (is_timed or steps or not tool)
        sequence = (name.time_nanos, *(steps or [0])) if is_ordered else ()
        yield is_snapshot, name.time_nanos if has_own_time else 0, sequence


def _processes_of_logs(whos: set[Who]) -> dict[Who, Who]:
    """Cuts each log's path down to the parts that name its process: `web-0` for `web-0/app.log`."""
    shared = _shared_parts(whos)
    folders_with = Counter(who[-1] for who in whos if who[1:])
    node_folders = {who[:-1] for who in whos if who[1:] and folders_with[who[-1]] > 1}
    processes = {}
    for who in whos:
        ends = [
            index + 1
            for index, part in enumerate(who)
            if names.is_instance(part) and (part not in shared or _HOLDERS & set(who[:index]))
        ]
        processes[who] = who[: ends[-1]] if ends else who[:-1] if who[:-1] in node_folders else who
    return processes


def _one_form(files: list[_File], key: Callable[[_File], Any]) -> list[_File]:
    """Returns files of a single kind to compare, one for each `key`, and sorted by it.

    It prefers heap profiles, because they tell processes apart best.
    """

    def worth(own: list[_File]) -> tuple[bool, bool, bool, int]:
        count, kind = len(set(map(key, own))), own[0].name.kind
        return count > 1, kind == "heap", kind != "goroutine", count

    best = max(grouped(files, lambda file: file.form).values(), key=worth, default=[])
    return sorted({key(file): file for file in best}.values(), key=key)


def _first_few(groups: Iterable[list[_File]]) -> list[list[_File]]:
    return [files for files in groups if len(files) > 1][:_GROUPS_READ]


def _spread(files: list[_File]) -> list[_File]:
    steps = min(len(files), _FILES_READ) - 1
    return [files[step * (len(files) - 1) // steps] for step in range(steps + 1)]
