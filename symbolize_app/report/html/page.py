"""Puts the report's parts, its script and its style into the template."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from graphlib import TopologicalSorter
from string import Template
from typing import NamedTuple

from symbolize_app import __version__
from symbolize_app.report.html.markup import Markup, join, tag
from symbolize_app.report.overview import kind_title
from symbolize_app.util.resources import template

_NO_SCRIPT = "The flame graph needs JavaScript. The rest of this page does not."
_NO_PROFILE = "The dump has no profile, so there is no flame graph."
_NONE_NAMED = "No profile could be named, so there is no flame graph. The tables say why."
_STYLE_SHEETS = ("report/page.css", "report/explorer.css")
_IMPORT = re.compile(r'^import (\{[\w\s,]+\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?\w+ (\w+))", re.MULTILINE)


class KindSection(NamedTuple):
    """What the page holds about one kind of profile."""

    kind: str
    notice: Markup
    tables: Markup = Markup()  # the script puts live ones in their place
    data: str = ""  # empty where no node has a readable profile


class Page(NamedTuple):
    title: str
    summary: str
    sections: Sequence[KindSection]
    binaries: Markup
    opening: Markup = Markup()
    profiles: Markup = Markup()
    footnote: str = ""
    notice: Markup = Markup()  # of no one kind

    def to_bytes(self) -> bytes:
        drawn = [section for section in self.sections if section.data]
        script, style = _script() if drawn else "", "".join(map(template, _STYLE_SHEETS))
        parts = {
            "title": join([self.title]),
            "summary": join([self.summary]),
            "tabs": join(map(_tab, drawn)),
            "opening": self.opening,
            "notices": join([self.notice, *map(_notice, self.sections)]),
            "tables": join(section.tables for section in self.sections),
            "no_graph": _NO_SCRIPT if drawn else _NONE_NAMED if self.profiles else _NO_PROFILE,
            "explorer": template("report/explorer.html") if drawn else "",
            "binaries": self.binaries,
            "profiles": self.profiles,
            "footnote": join([self.footnote if drawn else None]),
            "data": join(
                tag("script", Markup(section.data), type="text/plain", data_kind=section.kind)
                for section in drawn
            ),
            "policy": _content_policy(script, style),
            "script": script,
            "style": style,
            "version": __version__,
        }
        return Template(template("report/page.html")).substitute(parts).encode()


def _tab(section: KindSection) -> Markup:
    return tag("a", kind_title(section.kind), href=f"#kind={section.kind}", data_kind=section.kind)


def _notice(section: KindSection) -> Markup:
    """A notice shows while its kind's tab is open, and always if the kind has no tab."""
    return tag("div", section.notice, data_kind=section.kind) if section.data else section.notice


def _script() -> str:
    """Joins the modules into one script, each after its imports. An import cannot rename."""
    sources: dict[str, str] = {}
    imports: dict[str, list[str]] = {}
    wanted = ["main"]
    while wanted:
        name = wanted.pop()
        if name not in sources:
            sources[name] = template(f"report/js/{name}.js")
            imports[name] = [module for _, module in _IMPORT.findall(sources[name])]
            wanted += imports[name]
    ordered = TopologicalSorter(imports).static_order()
    return "const modules = {};\n" + "".join(_as_block(name, sources[name]) for name in ordered)


def _as_block(name: str, source: str) -> str:
    exported = ", ".join(name for _, name in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = modules.\2;", source))
    return f"{{\n{body}modules.{name} = {{ {exported} }};\n}}\n"


def _content_policy(script: str, style: str) -> str:
    """Lets the browser run exactly this script and style, and load or send nothing."""
    return (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
