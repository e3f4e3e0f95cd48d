"""Puts the report's parts into its template."""

from __future__ import annotations

from collections.abc import Sequence
from string import Template
from typing import NamedTuple

from symbolize_app import __version__
from symbolize_app.report.html import assets
from symbolize_app.report.html.markup import Markup, join, tag
from symbolize_app.report.overview import kind_title
from symbolize_app.util.resources import template

_NO_SCRIPT = "The flame graph needs JavaScript. The tables on this page do not."
_NO_PROFILE = "No profile could be named, so there is no flame graph. The tables say why."


class Section(NamedTuple):
    """What the page holds about one kind of profile."""

    kind: str
    notice: Markup
    nodes: Markup
    top: Markup = Markup()
    total: str = ""
    data: str = ""  # empty where no node has a readable profile


def page(
    title: str,
    summary: str,
    sections: Sequence[Section],
    binaries: Markup,
    profiles: Markup | None = None,
    footnote: str = "",
) -> bytes:
    drawn = [section for section in sections if section.data]
    script, style = assets.script() if drawn else "", assets.style()
    parts = {
        "title": join([title]),
        "summary": join([summary]),
        "tabs": join(map(_tab, drawn)),
        "notices": join(_of_kind(each, each.notice) for each in sections),
        "nodes": join(_of_kind(each, each.nodes) for each in drawn or sections),
        "top": join(each.top for each in drawn),
        "no_graph": _NO_SCRIPT if drawn else _NO_PROFILE,
        "explorer": template("report/explorer.html") if drawn else "",
        "binaries": binaries,
        "profiles": join([profiles]),
        "footnote": join([footnote if drawn else None]),
        "data": join(
            tag("script", Markup(each.data), type="text/plain", data_kind=each.kind)
            for each in drawn
        ),
        "policy": assets.content_policy(script, style),
        "script": script,
        "style": style,
        "version": __version__,
    }
    return Template(template("report/page.html")).substitute(parts).encode()


def _tab(section: Section) -> Markup:
    name = kind_title(section.kind)
    total = tag("span.muted", section.total)
    return tag("a", name, " ", total, href=f"#kind={section.kind}", data_kind=section.kind)


def _of_kind(section: Section, content: Markup) -> Markup:
    """Shown under the kind's tab, or always where the kind has none."""
    return tag("div", content, data_kind=section.kind) if section.data else content
