"""Shortens Rust, C++ and Go names so that the function itself stays visible.

The terminal takes the longest spelling that fits its column, and the page the longest that fits
its pixels.
"""

from __future__ import annotations

import re

from symbolize_app.report.text import printable

_GAP = "..."
# An operator's own brackets, and an arrow's, do not nest.
_OPERATOR = re.compile(
    r"operator(?:\(\)|\[\]|<=>|<<=?|>>=?|[<>]=?|->\*?| [\w:]+(?:\[\])?)(?: (?=<))?|->"
)
_BRACKET = rf"{_OPERATOR.pattern}|[<(\[{{>)\]}}]"
_CLOSURE = re.compile(r"\{|'lambda|\$_\d|operator\(\)|func\d|gowrap\d|deferwrap\d|\d")
_QUALIFIERS = re.compile(r" (?:const|volatile|&&?|\[clone [^\]]*\]|\(\.[\w.]+\))(?=$|::| )")
_IMPORT_PATH = re.compile(r"^[\w.~-]+(?:/[\w.~%-]+)*/(?=[\w%-]+\.)")
_GO_NAME = re.compile(r"(?:[\w.~%-]+/)*?([\w%-]+)(?:/v\d+)?(\.(?!(?:go|rs|c|cc|cpp|h)\b)[^\s/:]+)")
_PLAIN_PATH = re.compile(r"((?:\w+::)+~?(?!operator)\w+)(?:\([^()]*\)(?: const)?)?")
_REFERENCE = re.compile(r"^(?:&|\*const |\*?mut |dyn )+")
_MOST_NESTED = 8


def shorten(name: str, width: int | None) -> str:
    """Shortens a function's name to `width`, dropping arguments and then scopes. None keeps all."""
    name = printable(name)
    if width is None or len(name) <= width:
        return name
    parts = name_parts(name)
    while parts[1:] and sum(map(len, parts)) > width:
        del parts[0]
    text = "".join(parts)
    if len(text) <= width:
        return text
    kept = max(width - len(_GAP), 1)
    return text[:kept] + _GAP if " " in text else _GAP + text[-kept:]


def without_import_path(name: str) -> str:
    return _IMPORT_PATH.sub("", name)


def name_parts(name: str) -> list[str]:
    """Splits a name, less its arguments, into parts that may be dropped from the left.

    `<db::Row as Clone>::clone` gives `db::`, `Row::` and `clone`. A closure stays with its
    function, and a name that is no code, such as a query or a file, is one part.
    """
    if plain := _PLAIN_PATH.fullmatch(name):  # most names are, and a page splits 100,000
        separator, parts = "::", plain[1].split("::")
    elif "::" in name or re.match(r"[^.\s]*[<(]", name):
        separator, parts = "::", _path_parts(_QUALIFIERS.sub("", name), 0)
    else:
        go = _GO_NAME.fullmatch(re.sub(r"\[.*\]", "[…]", name))
        separator, parts = ".", (go[1] + go[2]).split(".") if go else []
    if not parts or name.startswith("["):
        return [name]
    last = len(parts) - 1
    while last and _CLOSURE.match(parts[last]):
        last -= 1
    return [*(part + separator for part in parts[:last]), separator.join(parts[last:])]


def _path_parts(name: str, nesting: int) -> list[str]:
    *return_type, path = _split(name, " ")
    if return_type and not (re.search(r"\w(::|<)", path) and path.endswith((")", ">"))):
        return []
    parts: list[str] = []
    for part in _split(path, "::"):
        is_type = part.startswith("<impl ") or (part.startswith("<") and not parts)
        if is_type and nesting < _MOST_NESTED:
            parts += _path_parts(_self_type(part), nesting + 1)
        elif part.startswith("{"):
            parts.append(re.sub(r"\(.*\)", "", part))
        elif operator := _OPERATOR.match(part):
            parts.append(operator[0].strip())
        else:
            parts.append("[…]" if part.startswith("[") else re.split(r"[<(\[]", part)[0])
    return list(filter(None, parts))


def _self_type(part: str) -> str:
    """Returns the type in Rust's `<Type>`, `<Type as Trait>` and `<impl Trait for Type>`."""
    own, *traits = _split(_split(part[1:-1].removeprefix("impl "), " for ")[-1], " as ")
    own = _split(_REFERENCE.sub("", own), " + ")[0]
    return traits[0] if traits and not re.match(r"\w+::", own) else own


def _split(text: str, separator: str) -> list[str]:
    """Splits where the separator stands outside all brackets."""
    if separator not in text:
        return [text]
    parts, start, depth = [], 0, 0
    for token in re.finditer(f"{_BRACKET}|{re.escape(separator)}", text):
        if token[0] in "<([{":
            depth += 1
        elif token[0] in ">)]}":
            depth = max(depth - 1, 0)
        elif token[0] == separator and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    return [*parts, text[start:]]
