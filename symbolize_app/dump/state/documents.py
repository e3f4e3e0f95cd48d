"""Reads a few named fields of JSON and YAML documents, and nothing else of them.

A field that is not named is dropped with all that it holds. So a container's environment, or a
Secret in the same list as the pods, never gets past this module.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from symbolize_app.profile.formats.reading import check_count, check_size
from symbolize_app.util import limits
from symbolize_app.util.errors import SymbolizeError

if TYPE_CHECKING:
    import yaml

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_NEXT_JSON = re.compile(r'^(?:\[\s*)?\{\s*"', re.MULTILINE)
_ANCHOR = re.compile(r"[:-] &[\w-]+(?: |$)", re.MULTILINE)
_DOCUMENT_START = re.compile(r"^---(?: .*)?$", re.MULTILINE)
_LIST_START = re.compile(r"^(?:items:\n( *)|)- ", re.MULTILINE)
_KEY = re.compile(r"( *(?:- )?)([\w./-]+):(?: |$)")


class Malformed(SymbolizeError):
    """The text is not valid JSON or YAML. The message says where, and quotes none of it."""


def objects(text: str, fields: frozenset[str], is_wanted: Callable[[str], bool]) -> Iterator[Any]:
    """Yields each document of the text or, where a document is a list, each of its items.

    PyYAML reads only about 100 KB a second without its native code, and a cluster's pods fill many
    megabytes. So it gets only the items whose text `is_wanted`, less their other fields.
    Raises `Malformed` or `OverLimit` once it has yielded the objects before the fault.
    """
    is_json = _JSON_START.match(text)
    values = sum(map(text.count, ",[{" if is_json else "\n"))
    check_count(values, limits.STATE_VALUES, "values")
    try:
        for document in _json(text, fields) if is_json else _yaml(text, fields, is_wanted):
            items = document.get("items", [document]) if isinstance(document, dict) else document
            yield from items if isinstance(items, list) else ()
    except RecursionError:
        raise Malformed("it is nested too deeply") from None


def _json(text: str, fields: frozenset[str]) -> Iterator[Any]:
    """Several documents may follow each other, as when a loop appends to one file."""
    decoder = json.JSONDecoder(
        object_hook=lambda entries: {key: entries[key] for key in fields & entries.keys()},
        parse_int=str,  # as YAML's numbers are here; converting a huge one takes minutes
        parse_float=str,
    )
    position: int | None = len(text) - len(text.lstrip())
    while position is not None:
        try:
            document, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise Malformed(f"its JSON is cut short or damaged at line {error.lineno:,}") from None
        yield document
        following = _NEXT_JSON.search(text, end)
        position = following.start() if following else None


def _yaml(text: str, fields: frozenset[str], is_wanted: Callable[[str], bool]) -> Iterator[Any]:
    # An alias may refer to any earlier part, so a text with anchors cannot be taken apart.
    is_divisible = not _ANCHOR.search(text)
    line = 1
    for piece in _pieces(text) if is_divisible else [text]:
        if is_wanted(piece):
            yield from _load(_only(fields, piece) if is_divisible else piece, fields, line)
        line += piece.count("\n")


def _pieces(text: str) -> Iterator[str]:
    """Cuts the text into its documents, and a list into its items. No line is lost."""
    for document in _DOCUMENT_START.split(text):
        start = _LIST_START.search(document)
        if start and (start[1] is not None or not document[: start.start()].strip()):
            # The last item ends at the list's next key, such as `kind: List`.
            yield from re.split(rf"(?m)^(?={start[1] or ''}- |kind:|metadata:)", document)
        else:
            yield document


def _only(fields: frozenset[str], piece: str) -> str:
    """Blanks the lines of every other field, so that the lines keep their numbers."""
    lines = piece.split("\n")
    dropped = None  # the column of the key whose lines are being dropped
    for number, line in enumerate(lines):
        rest = line.lstrip(" ")
        column = len(line) - len(rest)
        goes_on = rest.startswith(("- ", "]", "}")) and column == dropped
        if dropped is not None and (column > dropped or goes_on or rest[:1] in ("", "#")):
            lines[number] = ""
        elif (key := _KEY.match(line)) and key[2] not in fields:
            lines[number], dropped = key[1], len(key[1])
        else:
            dropped = None
    return "\n".join(lines)


def _load(piece: str, fields: frozenset[str], first_line: int) -> Iterator[Any]:
    """Every scalar stays a string. Aliases are counted as they expand, which stops a bomb."""
    import yaml

    check_size(len(piece), limits.YAML_BYTES, "the size of one YAML object")
    values = 0

    def plain(node: yaml.Node) -> Any:
        nonlocal values
        values += 1 if isinstance(node, yaml.ScalarNode) else 1 + len(node.value)
        check_count(values, limits.YAML_VALUES, "values that its aliases expand to")
        if isinstance(node, yaml.MappingNode):
            named = (pair for pair in node.value if isinstance(pair[0], yaml.ScalarNode))
            return {key.value: plain(value) for key, value in named if key.value in fields}
        return list(map(plain, node.value)) if isinstance(node, yaml.SequenceNode) else node.value

    try:
        yield from map(plain, yaml.compose_all(piece, yaml.SafeLoader))
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two from `"\U..."`
        mark = getattr(error, "problem_mark", None)
        line = first_line + (mark.line if mark else 0)
        raise Malformed(f"its YAML is cut short or damaged near line {line:,}") from None


def field(value: Any, *keys: str) -> Any:
    """Returns what lies under these keys, or None where the document has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
