"""Writes a cluster as one profile, with comments that say which nodes it holds and lacks."""

from __future__ import annotations

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diff import subtracted
from symbolize_app.pipeline.problems import doubts_as_comments
from symbolize_app.pipeline.run import ProfileRecord
from symbolize_app.profile import nodes
from symbolize_app.profile.formats import folded, mzfg
from symbolize_app.profile.model import Profile, default_column
from symbolize_app.profile.table import Capture, Label, Labels, SampleType, Table
from symbolize_app.profile.writer import PprofFile, Writer
from symbolize_app.report.wording import coverage
from symbolize_app.util.problems import describe

FORMATS = ("pprof", "folded", "mzfg")


def merged_profile(
    cluster: Cluster, sample_type: SampleType | None = None, writer: Writer | None = None
) -> PprofFile:
    """Merges the nodes that have `sample_type`, keeping every sample type that they share."""
    sample_type = sample_type or cluster.sample_type()
    cluster = cluster.having(sample_type)
    captures = [nodes.with_node_label(cluster.table, node) for node in cluster.nodes]
    return (writer or Writer(cluster.table)).merge(captures, sample_type, _comments(cluster))


def merged_file(cluster: Cluster, sample_type: SampleType, file_format: str) -> bytes:
    if file_format == "mzfg":
        cluster = cluster.with_nodes([_annotated(cluster, node) for node in cluster.nodes])
    merged = merged_profile(cluster, sample_type)
    if file_format == "pprof":
        return merged.gzipped()
    profile = Profile.FromString(b"".join(piece.data for piece in merged))
    write = mzfg.write if file_format == "mzfg" else folded.write
    return write(profile, default_column(profile))


def rebuilt_profile(table: Table, record: ProfileRecord, writer: Writer) -> PprofFile:
    captures, first = record.captures, record.captures[0]
    assert first.default_type is not None
    if first.spans_nodes:
        cluster = Cluster(first.kind, table, list(captures), doubts=record.doubts)
        return merged_profile(cluster, first.default_type, writer)
    return writer.merge(captures, first.default_type, doubts_as_comments(record.doubts))


def diff_profile(base: Cluster, new: Cluster, sample_type: SampleType) -> PprofFile:
    """Returns `new` with the samples of `base` negated, as `pprof -diff_base` writes it."""
    table, sides = new.table, (("base", base), ("new", new))
    comments = [f"{side}: {line}" for side, cluster in sides for line in _comments(cluster)]
    captures = [*new.nodes, *(subtracted(table, node) for node in base.nodes)]
    labelled = [nodes.with_node_label(table, capture) for capture in captures]
    return Writer(table).merge(labelled, sample_type, comments)


def _comments(cluster: Cluster) -> list[str]:
    """Returns a merge's comments, which `profile/nodes.py` reads back."""
    caveats, timed = cluster.caveats, [node for node in cluster.nodes if node.duration_nanos]
    return [
        f"{nodes.MERGED}{cluster.kind}, {coverage(cluster)}",
        *(nodes.FILTERED + text for text in cluster.filters),
        *(f"{nodes.ABSENT}{gap.node}: {describe(gap)}" for gap in cluster.absent),
        *(f"{nodes.INCOMPLETE}{gap.node or nodes.ANY_NODE}: {describe(gap)}" for gap in caveats),
        *doubts_as_comments(cluster.doubts),
        *(f"{nodes.COUNTED}{node.node}: {node.path}" for node in cluster.nodes),
        *(f"{nodes.LENGTH}{node.node}: {node.duration_nanos}" for node in timed),
    ]


def _annotated(cluster: Cluster, capture: Capture) -> Capture:
    """Replaces each sample's labels with the one that .mzfg allows: `NODE` or `NODE: THREAD`."""

    def annotation(labels: Labels) -> Labels:
        threads = [str(label.value) for label in labels if label.key == mzfg.ANNOTATION]
        return (Label(mzfg.ANNOTATION, ": ".join([capture.node, *threads])),)

    return cluster.table.relabelled(capture, annotation)
