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

_NO_SCRIPT = "The flame graph needs JavaScript. The rest of this page does not."
_NO_PROFILE = "The dump has no profile, so there is no flame graph."
_NONE_NAMED = "No profile could be named, so there is no flame graph. The tables say why."


class KindSection(NamedTuple):
    """What the page holds about one kind of profile."""

    kind: str
    notice: Markup
    tables: Markup  # the script puts live ones in their place
    data: str = ""  # empty where no node has a readable profile


class Page(NamedTuple):
    title: str
    summary: str
    sections: Sequence[KindSection]
    binaries: Markup
    findings: Markup = Markup()
    profiles: Markup = Markup()
    footnote: str = ""
    notice: Markup = Markup()  # of no one kind

    def to_bytes(self) -> bytes:
        drawn = [section for section in self.sections if section.data]
        script, style = assets.script() if drawn else "", assets.style()
        parts = {
            "title": join([self.title]),
            "summary": join([self.summary]),
            "tabs": join(map(_tab, drawn)),
            "findings": self.findings,
            "notices": join([self.notice, *map(_notice, self.sections)]),
            "tables": join(each.tables for each in self.sections),
            "no_graph": _NO_SCRIPT if drawn else _NONE_NAMED if self.profiles else _NO_PROFILE,
            "explorer": template("report/explorer.html") if drawn else "",
            "binaries": self.binaries,
            "profiles": self.profiles,
            "footnote": join([self.footnote if drawn else None]),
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


def _tab(section: KindSection) -> Markup:
    return tag("a", kind_title(section.kind), href=f"#kind={section.kind}", data_kind=section.kind)


def _notice(section: KindSection) -> Markup:
    """Shown under the kind's tab, or always where the kind has none."""
    return tag("div", section.notice, data_kind=section.kind) if section.data else section.notice
