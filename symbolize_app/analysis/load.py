"""From a run's profiles to a `Cluster`, reading one profile at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from operator import itemgetter

from symbolize_app.analysis import selection, spanning
from symbolize_app.analysis.model import Cluster, Node, SampleType, Source
from symbolize_app.analysis.sites import Segment, Sites, Stack
from symbolize_app.analysis.tags import tag_reader
from symbolize_app.analysis.waits import with_waits
from symbolize_app.profile.model import Profile, default_column, sample_types, text
from symbolize_app.profile.nodes import ALL_NODES, NODE_LABEL
from symbolize_app.profile.places import Place
from symbolize_app.record import NodeError
from symbolize_app.run import NamedProfile, Run
from symbolize_app.util.workers import one_ahead

_UNCOUNTED = SampleType("samples", "count")  # for a profile without sample types
_SIZES = ("byte b", "kilobyte kb", "megabyte mb", "gigabyte gb", "terabyte tb")
_TIMES = ("nanosecond ns", "microsecond us", "millisecond ms", "second sec s")
_BASE_UNITS = {
    spelling: (base, step**power)
    for base, step, ladder in (("bytes", 1024, _SIZES), ("nanoseconds", 1000, _TIMES))
    for power, names in enumerate(ladder)
    for spelling in (*names.split(), names.split()[0] + "s")
}


def load_cluster(run: Run, kind: str, sites: Sites | None = None) -> Cluster:
    """Each node once. Clusters that are to be written into one profile share `sites`."""
    sites = sites or Sites()
    nodes: dict[str, Node] = {}
    chosen: dict[str, NamedProfile] = {}
    errors = list(run.record.errors)
    choices = selection.choose(run, kind)
    for (profile, why, waits), read in zip(choices, one_ahead(c.profile.read for c in choices)):
        node = _node(run, profile, *read, sites)
        if waits:
            node = with_waits(node, _node(run, waits, *waits.read(), sites), sites)
        if node.name != ALL_NODES:
            nodes[node.name], chosen[node.name] = node.chosen_as(why), profile
            continue
        errors += _news(spanning.lacking(node.source.comments), nodes, errors)
        for part in _split(node, sites):
            own = chosen.setdefault(part.name, profile)
            if own is profile:
                nodes[part.name] = part
            elif selection.gives_way(own, to=profile):
                nodes[part.name], chosen[part.name] = (
                    _in_place_of(nodes[part.name], own, part, sites),
                    profile,
                )
    paths = {node.source.path for node in nodes.values()}
    record = replace(run.record, errors=errors)
    absent, caveats = selection.what_is_missing(record, kind, nodes, paths)
    return Cluster(
        kind, sites, [nodes[name] for name in selection.in_order(nodes)], absent, caveats
    )


def _in_place_of(node: Node, own: NamedProfile, part: Node, sites: Sites) -> Node:
    if selection.is_snapshot(own):
        return part.chosen_as(selection.CURRENT)
    return with_waits(part, node, sites).chosen_as(selection.WITH_WAITS + own.record.path)


def _news(
    lacking: list[NodeError], counted: dict[str, Node], known: list[NodeError]
) -> list[NodeError]:
    """What an earlier merge lacked matters only for the nodes that nothing else speaks of."""
    spoken_of = {*counted, *(error.node for error in known)}
    return [error for error in lacking if error.node not in spoken_of]


def _node(
    run: Run, named: NamedProfile, profile: Profile, places: dict[int, Place], sites: Sites
) -> Node:
    site_of = sites.add_all(profile, places, cache(partial(run.why_bare, profile)))
    spans_nodes = named.record.node == ALL_NODES
    renamed_keys = {} if spans_nodes else {NODE_LABEL: spanning.OWN_NODE_LABEL}
    read_tags = tag_reader(profile, renamed_keys)
    stacks: list[Stack] = []
    rows, tags = [], []
    for sample in profile.sample:
        ids = sample.location_id[:]
        # itemgetter is the fastest way, but gives no tuple for fewer than two.
        stacks.append(
            itemgetter(*ids)(site_of) if ids[1:2] else tuple(map(site_of.__getitem__, ids))
        )
        rows.append(sample.value[:])
        tags.append(read_tags(sample) if sample.label else ())
    main = _main_segment(sites.segment(profile, mapping) for mapping in profile.mapping)
    source = _source(profile, named.record.path)
    return Node(named.record.node, main, source, stacks, tags, _weights(profile, rows))


def _weights(profile: Profile, rows: list[list[int]]) -> dict[SampleType, list[int]]:
    weights: dict[SampleType, list[int]] = {}
    for column, (name, unit) in enumerate(sample_types(profile)):
        sample_type, factor = in_base_unit(name, unit)
        weights.setdefault(sample_type, [row[column] * factor for row in rows])
    return weights or {_UNCOUNTED: [1] * len(rows)}


def in_base_unit(name: str, unit: str) -> tuple[SampleType, int]:
    """With the factor that converts to it."""
    base, factor = _BASE_UNITS.get(unit.lower(), (unit, 1))
    return SampleType(name, base), factor


def _source(profile: Profile, path: str) -> Source:
    column = default_column(profile)
    period = profile.period_type
    period_type, factor = in_base_unit(text(profile, period.type), text(profile, period.unit))
    return Source(
        path,
        default_type=None if column is None else in_base_unit(*sample_types(profile)[column])[0],
        period_type=period_type if any(period_type) else None,
        period=profile.period * factor,
        time_nanos=profile.time_nanos,
        duration_nanos=profile.duration_nanos,
        comments=tuple(text(profile, comment) for comment in profile.comment),
        pruning=(text(profile, profile.drop_frames), text(profile, profile.keep_frames)),
    )


def _main_segment(segments: Iterable[Segment]) -> Segment | None:
    """The first mapping that is no library: some profilers put the vDSO before the program."""
    return next((each for each in segments if not each.is_library), None)


def _split(whole: Node, sites: Sites) -> Iterator[Node]:
    """The nodes of a profile that spans several."""
    rows: dict[str, list[int]] = {name: [] for name in spanning.counted(whole.source.comments)}
    untagged = {}
    for row, tags in enumerate(whole.tags):
        name = next((str(tag.value) for tag in tags if tag.key == NODE_LABEL), "unknown")
        rows.setdefault(name, []).append(row)
        if tags not in untagged:
            untagged[tags] = tuple(tag for tag in tags if tag.key != NODE_LABEL)
    duration = whole.source.duration_nanos // max(len(rows), 1)
    source = whole.source._replace(duration_nanos=duration)
    for name, own in rows.items():
        stacks = [whole.stacks[row] for row in own]
        segments = {sites[site_id].segment for site_id in set[int]().union(*stacks)}
        yield Node(
            name,
            _main_segment(sorted(filter(None, segments))),
            source,
            stacks,
            [untagged[whole.tags[row]] for row in own],
            {each: [column[row] for row in own] for each, column in whole.weights.items()},
        )
