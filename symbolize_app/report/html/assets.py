"""The report's script and style, joined from their source files, and the policy that pins them."""

from __future__ import annotations

import base64
import hashlib
import re
from graphlib import TopologicalSorter

from symbolize_app.util.resources import template

_IMPORT = re.compile(r'^import (\{[\w\s,]+\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?\w+ (\w+))", re.MULTILINE)


def style() -> str:
    return template("report/page.css") + template("report/explorer.css")


def script() -> str:
    """The modules as one script, each after those that it imports. An import cannot rename."""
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
    exported = ", ".join(each for _, each in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = modules.\2;", source))
    return f"{{\n{body}modules.{name} = {{ {exported} }};\n}}\n"


def content_policy(script: str, style: str) -> str:
    """Lets the browser run exactly this script and style, and load or send nothing."""
    return (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
