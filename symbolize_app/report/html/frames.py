"""The frames of some locations as columns, with what `analysis/` says of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import package_of
from symbolize_app.binary.frames import Line
from symbolize_app.profile.table import Table
from symbolize_app.report.html.columns import Columns, Header, numbered
from symbolize_app.report.shorten import name_parts
from symbolize_app.report.source import CHECKSUM_NOTES, Checkout
from symbolize_app.report.text import printable
from symbolize_app.report.wording import why_unnamed

_INLINED, _SHARED, _OWN = 1, 2, 4  # as in data.js
_CONTEXT = 2  # lines of source on each side of a sampled one


def frame_columns(
    table: Table, locations: Sequence[int], own_code: OwnCode, checkout: Checkout | None
) -> tuple[Header, Columns]:
    """A location keeps its index in the table, and its frames go outermost first."""
    sizes, mappings = [0] * len(table.locations), [0] * len(table.locations)
    lines: list[Line] = []
    flags: list[int] = []
    unnamed = {}
    for index in locations:
        location, own = table.locations[index], table.lines_at(index)
        sizes[index], mappings[index] = len(own), location.mapping
        lines += own[::-1]
        marks = chain([_SHARED * location.is_folded], [_INLINED] * (len(own) - 1))
        flags += [mark | _OWN * is_own for mark, is_own in zip(marks, own_code.flags(index)[::-1])]
        if not location.lines:
            unnamed[own[0].function.name] = location.problem

    functions = numbered(each.function for each in lines)
    names = numbered(sorted({each.name for each in functions}))
    files = numbered(sorted({each.filename for each in functions}))
    package_names = list(map(package_of, functions))
    packages = numbered(package_names)
    header: Header = {
        "names": list(map(printable, names)),
        "nameParts": [name_parts(printable(name)) for name in names],
        "files": list(map(printable, files)),
        "packages": list(map(printable, packages)),
        "mappings": [(printable(each.path), printable(each.binary)) for each in table.mappings],
        "reasons": {names[name]: printable(why_unnamed(why)) for name, why in unnamed.items()},
        "sources": checkout and _sources(checkout, lines, files),
    }
    return header, {
        "locationSize": sizes,
        "locationMapping": mappings,
        "frameFunction": [functions[each.function] for each in lines],
        "frameLine": [each.line for each in lines],
        "frameFlags": flags,
        "functionName": [names[each.name] for each in functions],
        "functionFile": [files[each.filename] for each in functions],
        "functionPackage": [packages[each] for each in package_names],
    }


def _sources(checkout: Checkout, lines: Iterable[Line], files: dict[str, int]) -> dict[int, Header]:
    """By file: only the sampled lines and those around them."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for function, line, _ in lines:
        if line:
            wanted[function.filename].update(range(line - _CONTEXT, line + _CONTEXT + 1))
    return {
        files[path]: {
            "path": printable(file.path),
            "note": CHECKSUM_NOTES[file.checksum],
            "lines": {n: text for n in sorted(numbers) if (text := file.line(n)) is not None},
        }
        for path, numbers in wanted.items()
        if (file := checkout.file(path))
    }
