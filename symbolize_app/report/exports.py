"""A cluster as one profile, with comments that say which nodes it holds and lacks."""

from __future__ import annotations

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diff import subtracted
from symbolize_app.pipeline import doubts
from symbolize_app.pipeline.run import ProfileRecord
from symbolize_app.profile import spanning
from symbolize_app.profile.formats import folded, mzfg
from symbolize_app.profile.model import default_column
from symbolize_app.profile.nodes import MERGED
from symbolize_app.profile.table import Capture, Label, Labels, SampleType, Table
from symbolize_app.profile.writer import PprofFile, Writer
from symbolize_app.report.overview import coverage
from symbolize_app.util.problems import describe

FORMATS = ("pprof", "folded", "mzfg")
_ANNOTATION = "annotation"


def merged_profile(
    cluster: Cluster, sample_type: SampleType | None = None, writer: Writer | None = None
) -> PprofFile:
    """With every sample type that the nodes with `sample_type` share. The cluster needs a node."""
    sample_type = sample_type or cluster.sample_type()
    cluster = cluster.having(sample_type)
    captures = [spanning.with_node_label(cluster.table, each) for each in cluster.nodes]
    return (writer or Writer(cluster.table)).merge(captures, sample_type, _comments(cluster))


def merged_file(cluster: Cluster, sample_type: SampleType, file_format: str) -> bytes:
    if file_format == "mzfg":
        cluster = cluster.with_nodes([_annotated(cluster, each) for each in cluster.nodes])
    merged = merged_profile(cluster, sample_type)
    if file_format == "pprof":
        return merged.gzipped()
    profile = merged.message()
    write = mzfg.write if file_format == "mzfg" else folded.write
    return write(profile, default_column(profile))


def rebuilt_profile(table: Table, record: ProfileRecord, writer: Writer) -> PprofFile:
    """One file's captures as a profile again."""
    captures, first = record.captures, record.captures[0]
    assert first.default_type is not None
    if first.spans_nodes:
        cluster = Cluster(first.kind, table, list(captures), doubts=record.doubts)
        return merged_profile(cluster, first.default_type, writer)
    return writer.merge(captures, first.default_type, doubts.as_comments(record.doubts))


def diff_profile(base: Cluster, new: Cluster, sample_type: SampleType) -> PprofFile:
    """`new` less `base`, as pprof writes it. They share a table, and all nodes have the type."""
    table, sides = new.table, (("base", base), ("new", new))
    comments = [f"{side}: {line}" for side, cluster in sides for line in _comments(cluster)]
    captures = [*new.nodes, *(subtracted(table, each) for each in base.nodes)]
    labelled = [spanning.with_node_label(table, each) for each in captures]
    return Writer(table).merge(labelled, sample_type, comments)


def _comments(cluster: Cluster) -> list[str]:
    """`profile/spanning.py` reads them back."""
    caveats = cluster.caveats
    return [
        f"{MERGED}{cluster.kind}, {coverage(cluster)}",
        *(spanning.FILTERED + each for each in cluster.filters),
        *(f"{spanning.ABSENT}{each.node}: {describe(each)}" for each in cluster.absent),
        *(f"{spanning.INCOMPLETE}{e.node or spanning.ANY_NODE}: {describe(e)}" for e in caveats),
        *doubts.as_comments(cluster.doubts),
        *(f"{spanning.COUNTED}{each.node}: {each.path}" for each in cluster.nodes),
        *(
            f"{spanning.LENGTH}{e.node}: {e.duration_nanos}"
            for e in cluster.nodes
            if e.duration_nanos
        ),
    ]


def _annotated(cluster: Cluster, capture: Capture) -> Capture:
    """.mzfg has one label, the annotation: it becomes `NODE` or `NODE: THREAD`."""

    def annotation(labels: Labels) -> Labels:
        threads = [str(each.value) for each in labels if each.key == _ANNOTATION]
        return (Label(_ANNOTATION, ": ".join([capture.node, *threads])),)

    return cluster.table.relabelled(capture, annotation)
