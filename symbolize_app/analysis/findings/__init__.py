"""What is unusual in a run, the most important first. docs/findings.md states the rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symbolize_app.analysis.baseline import Baselines
from symbolize_app.analysis.findings.blocked import blocked_findings
from symbolize_app.analysis.findings.finding import Finding, FindingType
from symbolize_app.analysis.findings.growth import growth_findings
from symbolize_app.analysis.findings.merge import merged
from symbolize_app.analysis.findings.missing import missing_findings
from symbolize_app.analysis.findings.outlier import outlier_findings
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.views import KindView
from symbolize_app.pipeline.run import Run


def findings_of(run: Run, views: Sequence[KindView]) -> list[Finding]:
    """Call it once for a run, and hand the list to whatever shows it."""
    baselines, own = Baselines(run), OwnCode(run.table, run.own)
    found: list[Finding] = []
    for view in views:
        if view.whole.nodes:
            found += outlier_findings(view, baselines, own)
            found += growth_findings(view, baselines, own)
            found += blocked_findings(view, own)
    found += missing_findings(views)
    ranked = [_with_caveats(each, views) for each in merged(found)]
    if run.logs.backtraces:
        from symbolize_app.analysis.findings.crash import crash_findings

        ranked[:0] = crash_findings(run, own)
    return ranked


def _with_caveats(finding: Finding, views: Sequence[KindView]) -> Finding:
    """Adds what is incomplete or in doubt in its own nodes' profiles."""
    if finding.type is FindingType.MISSING:
        return finding
    kinds, nodes = {finding.kind, *(each.kind for each in finding.also)}, {None, *finding.nodes}
    clusters = [view.whole for view in views if view.whole.kind in kinds]
    caveats = (
        e for cluster in clusters for e in cluster.caveats + cluster.doubts if e.node in nodes
    )
    return replace(finding, caveats=tuple(dict.fromkeys([*finding.caveats, *caveats])))
