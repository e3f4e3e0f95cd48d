"""What is unusual in a run, the most important first. docs/findings.md states the rules."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.analysis.baseline import Baselines
from symbolize_app.analysis.findings.finding import Finding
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
    return sorted(found, key=lambda each: (each.priority, -each.severity))
