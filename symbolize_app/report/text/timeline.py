"""`top --over-time` as text."""

from __future__ import annotations

from collections.abc import Mapping

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.timeline import History
from symbolize_app.profile.table import SampleType
from symbolize_app.report.overview import coverage, subject, utc_time
from symbolize_app.report.text import cluster as common
from symbolize_app.report.text import printable
from symbolize_app.report.weights import format_change, format_weight
from symbolize_app.util.units import plural

ROWS = 5
_COLUMNS = 5


def timeline_text(
    cluster: Cluster,
    sample_type: SampleType,
    histories: Mapping[str, History],
    limit: int,
    width: int | None,
) -> list[str]:
    lines = [printable(f"{subject(cluster, sample_type)} over time, on {coverage(cluster)}")]
    for node, history in histories.items():
        count = len(history.captures)
        shown = sorted({round(step * (count - 1) / (_COLUMNS - 1)) for step in range(_COLUMNS)})
        left_out = f"; {len(shown)} shown, all with --json" if len(shown) < count else ""
        title = f"node {node}: {plural(count, 'snapshot')}{_span(history)}{left_out}"
        rows = [(Place("all"), history.totals), *list(history.flat.items())[:limit]]
        cells = [(_numbers(weights, shown, sample_type.unit), place, "") for place, weights in rows]
        header = [*(_when(history, each) for each in shown), "+/-", ""]
        lines += ["", printable(title), *map(str.rstrip, common.place_table(header, cells, width))]
    return lines + common.gap_sections(cluster, width)


def _numbers(weights: list[int], shown: list[int], unit: str) -> list[str]:
    change = format_change(weights[-1] - weights[0], unit)
    return [*(format_weight(weights[each], unit) for each in shown), change]


def _span(history: History) -> str:
    times = [utc_time(each.time_nanos) for each in history.captures if each.time_nanos]
    ends = dict.fromkeys(f"{each:%Y-%m-%d %H:%M:%S}" for each in times[:1] + times[-1:])
    return f", {' to '.join(ends)} UTC" if times else ""


def _when(history: History, position: int) -> str:
    """As --at takes it."""
    nanos = history.captures[position].time_nanos
    return f"{utc_time(nanos):%H:%M:%S}" if nanos else f"no. {position + 1}"
