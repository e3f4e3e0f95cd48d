"""Builds the small call tree that shows which code holds a profile's excess over a baseline.

The baseline is a node's peers, its past, another dump, or nothing. The tree's shape is chosen from
a few hundred stacks drawn by weight, and its rows are then weighed exactly.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from symbolize_app.profile.hidden import OWN_ALLOCATOR
from symbolize_app.profile.own_code import OwnCode
from symbolize_app.profile.table import Place
from symbolize_app.util.ordering import sums_by_key

MOST_ROWS = 8
_DRAWS = 300
_LEAST_ROW = 0.15  # the share of the excess that a row needs; a top row needs a third of that
_NEARLY_ALL = 0.9  # a callee with that much of a row is shown in its place
_MUCH = 0.4  # the share of the heaviest row that a callee needs to be named as the place
_NEGLIGIBLE = 0.03  # of the excess
_CALLERS = 3  # the most callers that are shown above the row that holds most of the excess
# Frames that start a thread say nothing about its work.
_THREAD_START = re.compile(r"runtime\.(goexit|main)$|\[|_|start_thread|clone|<?(std|core|alloc)::")

StackWeights = Mapping[int, float]


class Frames:
    """Gives each function and each source line of a run a number, and weighs stacks by them."""

    def __init__(self, own: OwnCode) -> None:
        self.table, self._own = own.table, own
        self.places: list[Place] = []  # by number. A function's place has no file or line
        self.is_own: list[bool] = []
        self._number = cache(self._add)
        self._frames: list[list[tuple[int, int]]] = []  # each location's functions and lines
        self.numbers_at: list[tuple[int, ...]] = []  # the same, flattened, the outermost first
        self._locations: dict[int, list[int]] = defaultdict(list)

    def through(self, weights: StackWeights) -> dict[int, float]:
        """Maps the number of each function and line to the weight of the stacks that have it."""
        self._catch_up()
        # Most stacks of a thinned profile have one weight, and counting is faster than adding.
        counts: dict[float, Counter[int]] = defaultdict(Counter)
        for stack, weight in weights.items():
            numbers = map(self.numbers_at.__getitem__, self.table.stacks[stack])
            counts[weight].update(set[int]().union(*numbers))
        sums: dict[int, float] = defaultdict(float)
        for weight, counted in counts.items():
            for number, count in counted.items():
                sums[number] += weight * count
        return sums

    def locations_of(self, numbers: Collection[int]) -> set[int]:
        self._catch_up()
        return set[int]().union(*map(self._locations.__getitem__, numbers))

    def only(self, weights: StackWeights, numbers: Collection[int]) -> StackWeights:
        """Returns the stacks that pass through any of these functions or lines."""
        lacks, stacks = self.locations_of(numbers).isdisjoint, self.table.stacks
        return {stack: weight for stack, weight in weights.items() if not lacks(stacks[stack])}

    def path(self, stack: int, with_library_calls: bool) -> dict[int, int]:
        """Maps a stack's function numbers, root first, to the `Frames` numbers of their lines.

        It keeps the program's own functions, and on request the library calls below the last one.
        A stack without own code gives its library frames, or only the first. Recursion counts once.
        """
        frames = [frame for at in reversed(self.table.stacks[stack]) for frame in self._frames[at]]
        own = [depth for depth, (function, _) in enumerate(frames) if self.is_own[function]]
        if own:
            calls = frames[own[-1] + 1 :] if with_library_calls else []
            return dict([*map(frames.__getitem__, own), *calls])
        while frames[1:] and _THREAD_START.match(self.places[frames[0][0]].name):
            del frames[0]
        return dict(frames if with_library_calls else frames[:1])

    def _catch_up(self) -> None:
        """Numbers the locations that the table has gained, as hiding frames adds some."""
        for index in range(len(self._frames), len(self.table.locations)):
            is_named, frames = bool(self.table.locations[index].lines), []
            for line, is_own in zip(self.table.lines_at(index), self._own.flags(index)):
                function = self._number((line.function.name, "", 0), is_own and is_named)
                place = line.function.name, line.function.filename, line.line
                frames.append((function, self._number(place, is_own and is_named)))
            self._frames.append(frames[::-1])
            self.numbers_at.append(sum(self._frames[-1], ()))
            for number in self.numbers_at[-1]:
                self._locations[number].append(index)

    def _add(self, place: tuple[str, str, int], is_own: bool) -> int:
        self.places.append(Place(*place))
        self.is_own.append(is_own)
        return len(self.places) - 1


def thinned(weights: StackWeights) -> StackWeights:
    """Samples a few hundred stacks by weight, keeping about the total. Heavy ones stay exact."""
    if len(weights) <= _DRAWS:
        return weights
    step = sum(weights.values()) / _DRAWS
    drawn, owed = {}, step / 2
    for stack, weight in weights.items():
        if weight >= step:
            drawn[stack] = weight
        elif (owed := owed + weight) >= step:
            drawn[stack], owed = step, owed - step
    return drawn


def added_up(parts: Iterable[StackWeights], factor: float = 1) -> StackWeights:
    sums: dict[int, float] = defaultdict(float)
    for weights in parts:
        for stack, weight in weights.items():
            sums[stack] += weight * factor
    return sums


class Row(NamedTuple):
    """Holds a function in the call tree, and its weight over the baseline under its callers."""

    place: Place  # with the function's heaviest line
    weight: int
    share: float  # of the whole excess
    depth: int = 0
    function: int = -1  # as `Frames` numbers it
    is_shared: bool = False  # it is an allocator, or a helper that other code calls too
    is_own: bool = True
    main_line: int | None = None  # numbers the line with nearly all the excess, if any
    stack: int = -1  # the heaviest one that passes through it


def break_down(
    frames: Frames, new: StackWeights, base: StackWeights, kind: str, within: Collection[int] = ()
) -> tuple[tuple[Row, ...], Row | None]:
    """Returns the call tree of `new` less `base`, callers first, and the row most to blame.

    With `within`, only the stacks through the functions or lines with those numbers count. The row
    is None if the tree is empty, as it is without an excess, or if the code to blame has no name.
    """
    tree = _Tree(frames, new, base, kind, within)
    tree.grow()
    tree.weigh_exactly()
    rows, place = tuple(tree.row(branch) for branch in _walk(tree.root)), tree.place()
    return rows, tree.row(place) if place else None


class _Sample(NamedTuple):
    stack: int
    functions: list[int]  # the part of its path below the branch that holds it
    weight: float  # negative in the baseline


@dataclass(eq=False)
class _Branch:
    function: int
    samples: list[_Sample]
    excess: float
    is_shared: bool = False
    callers: Sequence[_Branch] = ()  # left out as they hold little more; outermost first
    depth: int = -1
    children: list[_Branch] = field(default_factory=list)


class _Tree:
    def __init__(
        self,
        frames: Frames,
        new: StackWeights,
        base: StackWeights,
        kind: str,
        within: Collection[int],
    ) -> None:
        self._frames, self._within = frames, within
        # Whether a function is shared or new is judged on all stacks, before `within` narrows them.
        self._in_new, self._usual = frames.through(thinned(new)), thinned(base)
        if within:
            new, base = frames.only(new, within), frames.only(base, within)
        self._sides = (1, new), (-1, base)
        # A goroutine's library frames only show that it waits, so they are left out.
        self._path_of = cache(lambda stack: frames.path(stack, not kind.startswith("goroutine")))
        drawn = [(s, sign * w) for sign, side in self._sides for s, w in thinned(side).items()]
        net = sum(weight for _, weight in drawn)
        heavy = {f for f, weight in self._in_new.items() if weight >= net * _LEAST_ROW / 4}
        samples = [_Sample(s, [f for f in self._path_of(s) if f in heavy], w) for s, w in drawn]
        self._whole = max([net, *_excesses(samples).values()])
        self.root = _Branch(-1, samples, self._whole)

    def grow(self) -> None:
        """Adds rows for the heaviest branches, and if room is left, for the main one's callers."""
        tops, room = self.root.children, MOST_ROWS
        waiting = dict.fromkeys(self._split(self.root) if self._whole > 0 else (), self.root)
        main = next((branch for branch in tops if branch.excess > self._whole / 2), self.root)
        while waiting:
            branch = max(waiting, key=self._worth)
            is_heavy = self._worth(branch) >= _LEAST_ROW * self._whole
            if room <= (0 if is_heavy else len(main.callers)):
                break
            del waiting[branch]
            waiting.update(dict.fromkeys(self._split(branch), branch))
            room -= 1
        for branch, parent in waiting.items():
            parent.children.remove(branch)
        for caller in main.callers[::-1][:room] if main in tops else ():
            tops[tops.index(main)] = caller
            caller.children, main = [main], caller

    def weigh_exactly(self) -> None:
        """Weighs the rows with all the stacks. Among sibling rows, a stack counts only once."""
        frames, branches = self._frames, list(_walk(self.root))
        wanted_in = frozenset(frames.locations_of([b.function for b in branches])).intersection
        by_locations: dict[tuple[int, ...], float] = defaultdict(float)
        for sign, weights in self._sides if branches else ():
            for stack, weight in weights.items():
                by_locations[tuple(wanted_in(frames.table.stacks[stack]))] += sign * weight
        for branch in branches:
            branch.excess = 0
        for locations, weight in by_locations.items():
            functions = {number for at in locations for number in frames.numbers_at[at]}
            level = self.root.children
            while child := next((child for child in level if child.function in functions), None):
                child.excess += weight
                level = child.children
        for branch in reversed((self.root, *branches)):
            kept = (row for child in branch.children for row in _shown(child) if row.excess >= 1)
            branch.children = sorted(kept, key=lambda child: -child.excess)
        self._whole = max(sum(by_locations.values()), sum(b.excess for b in self.root.children))

    def place(self) -> _Branch | None:
        """Returns the row to blame, preferring deep own code, or None if no named row fits."""
        frames, tops = self._frames, self.root.children
        own = [branch for branch in tops if frames.is_own[branch.function]]
        if not own or own[0].excess < _MUCH * tops[0].excess:
            is_named = tops and not frames.places[tops[0].function].name.startswith("[")
            return tops[0] if is_named else None
        place = branch = own[0]
        while callees := [child for child in branch.children if frames.is_own[child.function]]:
            # If the baseline lacks a function and no one callee dominates it, it is the cause.
            usual = frames.only(self._usual, [branch.function])
            is_new = sum(usual.values()) < _NEGLIGIBLE * branch.excess
            is_spread = callees[1:] and callees[1].excess > (1 - _MUCH) * callees[0].excess
            # The finding states the unusual function's weight, so a callee must hold most of it.
            much = 2 * _MUCH if self._is_within(branch) else _MUCH
            if callees[0].excess < much * own[0].excess or (is_new and is_spread):
                break
            branch = callees[0]
            is_first_unusual = self._is_within(branch) and not self._is_within(place)
            if not branch.is_shared or (is_first_unusual and place.is_shared):
                place = branch
        return place

    def row(self, branch: _Branch) -> Row:
        lines = [self._path_of(sample.stack)[branch.function] for sample in branch.samples]
        sums = sums_by_key(zip(lines, (sample.weight for sample in branch.samples)))
        line = max(sums, key=sums.__getitem__)
        _, stack = max((s.weight, s.stack) for s, at in zip(branch.samples, lines) if at == line)
        place, share = self._frames.places[line], min(branch.excess / self._whole, 1)
        main_line = line if sums[line] >= _NEARLY_ALL * sum(sums.values()) else None
        return Row(
            place,
            round(branch.excess),
            share,
            branch.depth,
            branch.function,
            branch.is_shared,
            self._frames.is_own[branch.function],
            main_line,
            stack,
        )

    def _is_within(self, branch: _Branch) -> bool:
        return branch.function in self._within or self.row(branch).main_line in self._within

    def _split(self, parent: _Branch) -> list[_Branch]:
        """Gives `parent` a child for each heavy callee, own code first. Returns the children."""
        least = self._whole * (_LEAST_ROW / 3 if parent is self.root else _LEAST_ROW)
        is_own, pool = self._frames.is_own, parent.samples
        is_in_library = parent is not self.root and not is_own[parent.function]
        # A function that many small paths reach is found too, however deep it lies.
        while len(parent.children) < MOST_ROWS and (heavy := _outermost_first(pool, least)):
            first = next((function for function in heavy if is_own[function]), next(iter(heavy)))
            samples, chain = _below(first, pool), [first]
            if is_own[first] or is_in_library:  # else it is the call that own code makes
                callees = _outermost_first(samples, least)
                most = heavy[first]
                for callee in (f for f in callees if is_own[f] == is_own[first]):
                    if callees[callee] < _NEARLY_ALL * most:
                        break  # the paths part here, even if they meet again in a helper
                    chain.append(callee)
                    most = max(most, callees[callee])
            on_node = [sample for sample in samples if sample.weight > 0]
            chain[1:] = _in_call_order(set(chain[1:]), on_node)
            here = _excesses(on_node) | {first: sum(sample.weight for sample in on_node)}
            shared = {f for f in chain if self._is_shared(f, here[f])}
            last = max((at for at, f in enumerate(chain, 1) if f not in shared), default=len(chain))
            shown = chain[:last][-1 - _CALLERS * (parent is self.root) :]
            *callers, branch = [_branch(pool, function, function in shared) for function in shown]
            branch.callers, branch.depth = callers, parent.depth + 1
            parent.children.append(branch)
            pool = [sample for sample in pool if branch.function not in sample.functions]
        return parent.children

    def _is_shared(self, function: int, weight_here: float) -> bool:
        is_allocator = OWN_ALLOCATOR.search(self._frames.places[function].name) is not None
        return is_allocator or self._in_new[function] - weight_here > _NEGLIGIBLE * self._whole

    def _worth(self, branch: _Branch) -> float:
        """Returns a branch's priority for getting a row. Calls inside a library get a low one."""
        is_inside_library = branch.depth and not self._frames.is_own[branch.function]
        return branch.excess * (_LEAST_ROW if is_inside_library else 1)


def _branch(pool: list[_Sample], function: int, is_shared: bool) -> _Branch:
    samples = _below(function, pool)
    return _Branch(function, samples, sum(sample.weight for sample in samples), is_shared)


def _shown(branch: _Branch) -> list[_Branch]:
    """Returns the branch, or its callees if they exceed the baseline by much more than it does.

    A caller's other calls may be lighter than in the baseline, but a row that is smaller than the
    rows below it would look like an error.
    """
    is_offset = branch.excess < _NEARLY_ALL * sum(child.excess for child in branch.children)
    return branch.children if is_offset else [branch]


def _walk(parent: _Branch) -> Iterator[_Branch]:
    for child in parent.children:
        child.depth = parent.depth + 1
        yield child
        yield from _walk(child)


def _excesses(samples: list[_Sample]) -> dict[int, float]:
    sums: dict[int, float] = defaultdict(float)
    for _, functions, weight in samples:
        for function in functions:
            sums[function] += weight
    return sums


def _outermost_first(samples: list[_Sample], least: float) -> dict[int, float]:
    """Returns each function's excess where it is at least `least`, the outermost function first."""
    excesses = {function: sum_ for function, sum_ in _excesses(samples).items() if sum_ >= least}
    depths: dict[int, list[int]] = {function: [] for function in excesses}
    for _, functions, weight in samples:
        for depth, function in enumerate(functions if weight > 0 else ()):
            if function in depths:
                depths[function].append(depth)
    order = sorted(depths, key=lambda f: (sum(depths[f]) / len(depths[f]), -excesses[f]))
    return {function: excesses[function] for function in order}


def _in_call_order(functions: set[int], samples: list[_Sample]) -> list[int]:
    """Orders functions as the stack with most of them does, and drops those that it lacks.

    Their mean depths would put a helper above its caller, if shallow stacks call it too.
    """
    typical = max(samples, key=lambda s: (len(functions.intersection(s.functions)), s.weight))
    return [function for function in typical.functions if function in functions]


def _below(function: int, samples: list[_Sample]) -> list[_Sample]:
    """Returns the samples that pass through a function, each with the rest of its path."""
    return [
        _Sample(stack, functions[functions.index(function) + 1 :], weight)
        for stack, functions, weight in samples
        if function in functions
    ]
