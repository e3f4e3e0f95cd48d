"""A cluster as one pprof profile, each sample labelled with its node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symbolize_app.analysis import spanning
from symbolize_app.analysis.model import Cluster, Node, SampleType, Tag, Tags
from symbolize_app.analysis.sites import Segment, Sites, Stack, StackFrame
from symbolize_app.analysis.tags import encode_tags
from symbolize_app.profile.model import Profile, Strings
from symbolize_app.profile.nodes import NODE_LABEL
from symbolize_app.util.errors import SymbolizeError

_ANNOTATION = "annotation"
_INT64 = range(-(1 << 63), 1 << 63)
# pprof_util pairs its comments with its mappings by position, and a merge has other mappings.
_STALE_COMMENTS = ("executableInfo=", *spanning.DESCRIPTIONS)


def merged_profile(cluster: Cluster, sample_type: SampleType | None = None) -> Profile:
    """With whole stacks, and every sample type that the nodes with `sample_type` share.

    The cluster needs a node.
    """
    sample_type = sample_type or cluster.sample_type()
    cluster = cluster.having(sample_type)
    return write_profile(cluster.nodes, cluster.sites, sample_type, spanning.describe(cluster))


def annotated_with_nodes(cluster: Cluster) -> Cluster:
    """For .mzfg, whose one label is the annotation: it becomes `NODE` or `NODE: THREAD`."""

    def annotated(node: Node) -> Node:
        threads = ([str(tag.value) for tag in tags if tag.key == _ANNOTATION] for tags in node.tags)
        tags: list[Tags] = [(Tag(_ANNOTATION, ": ".join([node.name, *own])),) for own in threads]
        return replace(node, tags=tags)

    return replace(cluster, nodes=list(map(annotated, cluster.nodes)))


def write_profile(
    nodes: Sequence[Node], sites: Sites, default: SampleType, comments: Sequence[str]
) -> Profile:
    """Every node must measure `default`. Raises `SymbolizeError` past 64 bits."""
    profile = Profile()
    strings = Strings(profile)
    types = [each for each in nodes[0].weights if all(each in node.weights for node in nodes)]
    for each in types:
        profile.sample_type.add(type=strings.index(each.name), unit=strings.index(each.unit))
    profile.default_sample_type = strings.index(default.name)
    _write_header(profile, strings, nodes, comments)
    used: set[int] = set()
    for node in nodes:
        _write_samples(profile, strings, node, types)
        used.update(*node.stacks)
    _write_sites(profile, strings, sites, sorted(used))
    return profile


def _write_header(
    profile: Profile, strings: Strings, nodes: Sequence[Node], comments: Sequence[str]
) -> None:
    sources = [node.source for node in nodes]
    period_types = {source.period_type for source in sources}
    if len(period_types) == 1 and (period_type := period_types.pop()):
        profile.period_type.type = strings.index(period_type.name)
        profile.period_type.unit = strings.index(period_type.unit)
        profile.period = _or_zero(max(source.period for source in sources))
    if len({source.pruning for source in sources}) == 1:
        profile.drop_frames, profile.keep_frames = map(strings.index, sources[0].pruning)
    profile.time_nanos = min((each.time_nanos for each in sources if each.time_nanos), default=0)
    profile.duration_nanos = _or_zero(sum(source.duration_nanos for source in sources))
    inherited = dict.fromkeys(comment for source in sources for comment in source.comments)
    kept = [comment for comment in inherited if not comment.startswith(_STALE_COMMENTS)]
    profile.comment.extend(map(strings.index, dict.fromkeys([*comments, *kept])))


def _or_zero(number: int) -> int:
    return number if number in _INT64 else 0


def _write_samples(profile: Profile, strings: Strings, node: Node, types: list[SampleType]) -> None:
    merged: dict[tuple[Stack, Tags], tuple[int, ...]] = {}
    columns = (node.weights[each] for each in types)
    for key, values in zip(zip(node.stacks, node.tags), zip(*columns)):
        earlier = merged.get(key)
        merged[key] = tuple(map(sum, zip(earlier, values))) if earlier else values
    own = Tag(NODE_LABEL, node.name)
    labels = {tags: encode_tags(strings, (own, *tags)) for tags in dict.fromkeys(node.tags)}
    try:
        for (stack, tags), values in merged.items():
            profile.sample.add(location_id=stack, value=values).MergeFromString(labels[tags])
    except ValueError:
        raise SymbolizeError(
            f"{node.source.path} has a weight that does not fit in 64 bits; it is probably "
            "damaged, so choose the other nodes with --node"
        ) from None


def _write_sites(profile: Profile, strings: Strings, sites: Sites, site_ids: list[int]) -> None:
    function_ids: dict[tuple[str, str, str, int], int] = {}
    frames_in: dict[Segment, list[StackFrame]] = {}
    for site_id in site_ids:
        frames, segment, address = sites[site_id]
        location = profile.location.add(
            id=site_id,
            mapping_id=segment.id if segment else 0,
            address=address,
            is_folded=frames[-1].shared,
        )
        named = [frame for frame in frames if not frame.unnamed]
        for frame in named:
            function_id = function_ids.setdefault(frame[:4], len(function_ids) + 1)
            location.line.add(function_id=function_id, line=frame.line, column=frame.column)
        if segment:
            frames_in.setdefault(segment, []).extend(named)
    for (name, system_name, file, start_line), function_id in function_ids.items():
        profile.function.add(
            id=function_id,
            name=strings.index(name),
            system_name=strings.index(system_name),
            filename=strings.index(file),
            start_line=start_line,
        )
    for segment in sorted(frames_in):
        _write_mapping(profile, strings, segment, frames_in[segment])


def _write_mapping(
    profile: Profile, strings: Strings, segment: Segment, frames: list[StackFrame]
) -> None:
    profile.mapping.add(
        id=segment.id,
        memory_start=segment.start,
        memory_limit=segment.limit,
        file_offset=segment.offset,
        filename=strings.index(segment.path),
        build_id=strings.index(segment.build_id),
        has_functions=bool(frames),
        has_filenames=any(frame.file for frame in frames),
        has_line_numbers=any(frame.line for frame in frames),
        has_inline_frames=any(frame.inlined for frame in frames),
    )
