"""Makes the report: one HTML file that needs nothing else. Equal runs give equal bytes."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from string import Template

from symbolize_app import __version__
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.analysis.diff import Diff
from symbolize_app.pipeline.run import Run
from symbolize_app.report.commands import Invocation
from symbolize_app.report.html import sections
from symbolize_app.report.html.graph_data import Side, packed_graph, side_of
from symbolize_app.report.html.markup import Markup, join, tag
from symbolize_app.report.source import Checkout
from symbolize_app.report.wording import format_weight, kind_title, run_tally
from symbolize_app.util.resources import template

WITH_SOURCE = b"<!-- with source -->\n"
_HIDDEN = (
    "Where a stack ends in the allocator, a standard container or the profiler, those frames are "
    "hidden here. The saved profiles keep them."
)
_NO_SCRIPT = "The flame graph needs JavaScript. The rest of this page does not."
_NO_PROFILE = "The dump has no profile, so there is no flame graph."
_NONE_NAMED = "No profile could be named, so there is no flame graph. The tables say why."
_STYLE_SHEETS = ("report/page.css", "report/explorer.css")
_IMPORT = re.compile(r'^import (\{[\w\s,]+\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?\w+ (\w+))", re.MULTILINE)


def render(diagnosis: Diagnosis, checkout: Checkout | None, *, in_ticket: bool = False) -> bytes:
    """Makes the report of a run, with a flame graph for each kind of profile."""
    run, views = diagnosis.run, diagnosis.views
    sides, graphs, tables, notices = {}, {}, [], [sections.log_notice(run.logs.problems)]
    for view in views if run.profiles or run.problems else ():  # a dump may have only logs
        kind = view.whole.kind
        if not view.whole.nodes:
            notices.append(sections.notice(view.whole))
            continue
        side = sides[kind] = side_of(view, diagnosis.findings)
        graphs[kind] = packed_graph([side], view.top.sample_type, run.own_code, run, checkout)
        # The script shows this notice only while its kind's tab is open.
        notices.append(tag("div", sections.notice(view.top.cluster), data_kind=kind))
        tables.append(sections.top_functions(view.top))
    page = _page(
        graphs,
        title=run.title,
        summary=run_tally(run),
        opening=sections.opening(diagnosis, sides, Invocation(in_ticket=in_ticket), checkout),
        notices=join(notices),
        no_graph=_NO_SCRIPT if graphs else _NONE_NAMED if run.profiles else _NO_PROFILE,
        tables=join(tables),
        binaries=sections.binaries(run.binaries, [view.whole for view in views]),
        profiles=sections.profiles(run.profiles),
        footnote=_HIDDEN if graphs else "",
    )
    return page + (WITH_SOURCE if checkout else b"")


def render_diff(diff: Diff, title: str, runs: Sequence[Run]) -> bytes:
    """Makes the page for a diff by function. `runs` has the base's run, and then the new one."""
    base, new = diff.base.cluster, diff.new.cluster
    own_code = runs[1].own_code
    sides = {"New": Side(new), "Base": Side(base, is_base=True)}
    notices = (sections.notice(side.cluster, name) for name, side in sides.items())
    summary = f"What changed in the {new.kind} profiles"
    if new.filters:
        summary += f" with {' and '.join(new.filters)}"
    if diff.scaled_to_nanos:
        summary += f", as rates for each {format_weight(diff.scaled_to_nanos, 'nanoseconds')}"
    binaries = runs[0].binaries + [b for b in runs[1].binaries if b not in runs[0].binaries]
    return _page(
        {new.kind: packed_graph(list(sides.values()), diff.new.sample_type, own_code)},
        title=title,
        summary=summary,
        opening=sections.diff_opening(diff, own_code),
        notices=tag("div", *notices, data_kind=new.kind),
        no_graph=_NO_SCRIPT,
        binaries=sections.binaries(binaries, [base, new]),
    )


def _page(graphs: Mapping[str, str], **parts: str) -> bytes:
    """Fills in page.html. `graphs` maps each kind of profile to its encoded flame graph data."""
    script = "const modules = {};\n" + _module("main", set()) if graphs else ""
    style = "".join(map(template, _STYLE_SHEETS))
    tabs = (tag("a", kind_title(kind), href=f"#kind={kind}", data_kind=kind) for kind in graphs)
    packs = (tag("script", Markup(graphs[k]), type="text/plain", data_kind=k) for k in graphs)
    slots = defaultdict[str, str](
        str,
        {name: join([part]) for name, part in parts.items()},
        tabs=join(tabs),
        explorer=template("report/explorer.html") if graphs else "",
        data=join(packs),
        policy=_content_policy(script, style),
        script=script,
        style=style,
        version=__version__,
    )
    return Template(template("report/page.html")).substitute(slots).encode()


def _module(name: str, included: set[str]) -> str:
    """Bundles a JavaScript module and its imports as one script, skipping those in `included`."""
    if name in included:
        return ""
    included.add(name)
    source = template(f"report/js/{name}.js")
    imported = "".join(_module(module, included) for _, module in _IMPORT.findall(source))
    exported = ", ".join(symbol for _, symbol in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = modules.\2;", source))
    return f"{imported}{{\n{body}modules.{name} = {{ {exported} }};\n}}\n"


def _content_policy(script: str, style: str) -> str:
    """Lets the browser run exactly this script and style, and load or send nothing."""
    digests = (hashlib.sha256(text.encode()).digest() for text in (script, style))
    script, style = (f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {script}; style-src {style}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
