"""The report's script and style, joined from their source files, and the policy that pins them."""

from __future__ import annotations

import base64
import hashlib
import re
from graphlib import TopologicalSorter

from symbolize_app.util.resources import template

_STYLE_SHEETS = ("base", "page", "tables", "explorer")  # later ones override earlier ones
_IMPORT = re.compile(r'^import \{[\w\s,]+\} from "\./(\w+)\.js";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def style() -> str:
    return "".join(template(f"report/css/{name}.css") for name in _STYLE_SHEETS)


def script() -> str:
    """The modules in one scope, each after those that it imports.

    So a top-level name must be unique among them, and an import cannot rename.
    """
    sources: dict[str, str] = {}
    wanted = ["main"]
    while wanted:
        name = wanted.pop()
        if name not in sources:
            sources[name] = template(f"report/js/{name}.js")
            wanted += _IMPORT.findall(sources[name])
    imports = {name: _IMPORT.findall(source) for name, source in sources.items()}
    joined = "".join(sources[name] for name in TopologicalSorter(imports).static_order())
    return _EXPORT.sub("", _IMPORT.sub("", joined))


def content_policy(script: str, style: str) -> str:
    """Lets the browser run exactly this script and style, and load or send nothing."""
    return (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
