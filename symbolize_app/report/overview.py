"""Prepares what the terminal, the page and the ticket all show: findings, nodes and builds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diagnosis import Diagnosis, NodeRow, Summary, Total
from symbolize_app.analysis.findings import Absence, Finding, FindingType
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.pipeline.run import BinaryRecord
from symbolize_app.profile.kinds import KINDS, family
from symbolize_app.profile.table import Place
from symbolize_app.report import wording
from symbolize_app.report.commands import Invocation, command_for
from symbolize_app.report.text import percent
from symbolize_app.report.wording import Quote, format_change, format_cores, format_weight
from symbolize_app.util.problems import Status, describe
from symbolize_app.util.units import plural

_Format = Callable[[int], str]
CAME_NAMED = "names came with the profiles"
WORD_COLUMNS = ("NODE", "STATE")  # the other columns of the node table hold numbers
_MAIN_KINDS = ("heap", "cpu", "goroutine")
_TITLES = {"goroutine": "GOROUTINES", "goroutineleak": "LEAKED"}
_STATES = {
    FindingType.CRASH: "died",
    FindingType.MEMORY_LIMIT: "near limit",
    FindingType.BLOCKED: "blocked",
    FindingType.GROWTH: "growing",
}


class CardLine(NamedTuple):
    """Holds one line of evidence: a function with its weight, or a frame of a crash's stack."""

    place: Place
    is_marked: bool  # it is the place that the sentence names
    row: Row | None = None  # None for a frame
    size: str = ""
    rose_together: bool = False  # it is one of several goroutine stacks that rose equally


class Card(NamedTuple):
    """Holds the text of a finding, a summary or a diff, which each output then lays out."""

    sentence: str
    entries: Sequence[CardLine]
    notes: Sequence[str] = ()
    also: Sequence[str] = ()  # a sentence for each finding in `Finding.also`
    command: str = ""

    @property
    def remarks(self) -> list[str]:
        return [*(f"Also: {sentence}" for sentence in self.also), *self.notes]


def opening_cards(
    diagnosis: Diagnosis, invocation: Invocation, limit: int | None, quote: Quote = str
) -> tuple[list[Card], int]:
    """Returns the first `limit` findings or, if there is none, summaries, and how many remain.

    The summaries are of heap, CPU and goroutines, or of all kinds if the dump has none of those.
    """
    if findings := diagnosis.findings:
        cards = list(finding_cards(findings[:limit], invocation, quote))
        return cards, len(findings) - len(cards)
    every = [summary for summary in diagnosis.summaries if summary.weight]
    main = [summary for summary in every if family(summary.kind) in _MAIN_KINDS] or every
    main.sort(key=lambda summary: (KINDS.index(summary.kind), -summary.weight))
    cards = [summary_card(summary, quote) for summary in main[:limit]]
    return cards, len(main) - len(cards)


def finding_cards(
    findings: Sequence[Finding], invocation: Invocation, quote: Quote = str
) -> Iterator[Card]:
    """Yields the text of each finding. A caveat that concerns all nodes is shown only once."""
    said: set[str] = set()
    for finding in findings:
        notes = wording.notes((c for c in finding.caveats if describe(c) not in said), quote)
        said.update(describe(caveat) for caveat in finding.caveats if not caveat.node)
        also = [wording.also_sentence(sign, finding, quote) for sign in finding.also]
        sentence, command = wording.sentence(finding, quote), command_for(finding, invocation)
        yield Card(sentence, _finding_entries(finding), notes, also, command)


def summary_card(summary: Summary, quote: Quote) -> Card:
    entries = _entries(summary.breakdown, partial(wording.weight_text, summary))
    notes = wording.notes(summary.caveats, quote)
    return Card(wording.summary_sentence(summary, quote), entries, notes)


def diff_card(rows: Sequence[Row], kind: str, unit: str) -> Card:
    """Returns the card for a diff's breakdown, which must have a row."""
    entries = _entries(rows, partial(format_change, unit=unit), wording.together(rows, kind))
    return Card(f"Where it {'grew' if rows[0].weight > 0 else 'shrank'}", entries)


def _finding_entries(finding: Finding) -> list[CardLine]:
    place, rows = finding.place, finding.breakdown
    if stack := finding.short_stack:
        # A crash's heading may give the place a line that its frame lacks.
        wanted = (place, Place(place.name)) if place else ()
        marked = next((depth for depth, frame in enumerate(stack) if frame in wanted), None)
        return [CardLine(frame, depth == marked) for depth, frame in enumerate(stack)]
    is_change = finding.type in (FindingType.OUTLIER, FindingType.GROWTH)

    def size(weight: int) -> str:
        return "+" * (is_change and weight > 0) + wording.weight_text(finding, weight)

    return _entries(rows, size, wording.together(rows, finding.kind) if is_change else [], place)


def _entries(
    rows: Sequence[Row], size: _Format, together: Sequence[Row] = (), place: Place | None = None
) -> list[CardLine]:
    marked = next((row for row in rows if row.place == place), None)
    return [
        CardLine(row.place, row is marked, row, size(row.weight), row in together) for row in rows
    ]


class Cell(NamedTuple):
    text: str
    is_unusual: bool = False


def node_table(rows: Sequence[NodeRow]) -> dict[str, list[Cell]]:
    """Returns the cells of each column by its title. A column that would be empty is left out."""
    totals = [{total.kind: total for total in row.totals} for row in rows]
    kinds = [kind for kind in KINDS if any(kind in own for own in totals)]
    unusual = {total.kind for row in rows for total in row.totals if total.is_unusual}
    kinds = [kind for kind in kinds if family(kind) in _MAIN_KINDS or kind in unusual] or kinds
    states = [row.node.state for row in rows]
    columns = {"NODE": [Cell(row.node.name) for row in rows]}
    for kind in kinds:
        columns[_TITLES.get(kind, kind.upper())] = [_total_cell(own.get(kind)) for own in totals]
    columns["RSS"] = [_number_cell(state.rss, "bytes") for state in states]
    columns["LIMIT"] = [_number_cell(state.memory_limit, "bytes") for state in states]
    columns["RESTARTS"] = [_number_cell(state.restarts, "count") for state in states]
    columns["NAMED"] = [Cell(percent(row.named_share)) for row in rows]
    columns["STATE"] = [Cell(_state(row)) for row in rows]
    return {title: cells for title, cells in columns.items() if any(cell.text for cell in cells)}


def _number_cell(number: int | None, unit: str) -> Cell:
    return Cell("" if number is None else format_weight(number, unit))


def _total_cell(total: Total | None) -> Cell:
    if total is None:
        return Cell("")
    if total.cores is not None:
        return Cell(format_cores(total.cores), total.is_unusual)
    is_samples = total.kind == "cpu" and total.unit == "count"
    text = plural(total.weight, "sample") if is_samples else format_weight(total.weight, total.unit)
    return Cell(text, total.is_unusual)


def _state(row: NodeRow) -> str:
    states = [_STATES[sign.type] for sign in row.signs if sign.type in _STATES]
    absences = (s.figures[0] for s in row.signs if isinstance(s.figures[0], Absence) and not s.kind)
    states += ("outdated" if absence.is_outdated else "no profile" for absence in absences)
    return ", ".join(dict.fromkeys(states))


def builds(
    recorded: Sequence[BinaryRecord], clusters: Iterable[Cluster]
) -> list[tuple[BinaryRecord, int]]:
    """Returns each binary with the number of nodes that run it as their main program.

    `recorded` has only the binaries that needed symbolizing, so this adds the other programs.
    """
    nodes = defaultdict(set)
    for cluster in clusters:
        for node in cluster.nodes:
            program = cluster.table.mappings[node.program]
            build_id = gnu_build_id(program.build_id)
            namesakes = {binary.build_id for binary in recorded if binary.name == program.binary}
            if build_id is None and len(namesakes) == 1:  # it was matched by its file's name
                (build_id,) = namesakes
            nodes[program.binary, build_id].add(node.node)
    known = {(binary.name, binary.build_id) for binary in recorded}
    came_named = [
        BinaryRecord(build_id, name, Status.OK, source=CAME_NAMED)
        for name, build_id in nodes
        if name and (name, build_id) not in known
    ]
    binaries = [*recorded, *came_named]
    return [(b, len(nodes[b.name, b.build_id]) if b.name else 0) for b in binaries]
