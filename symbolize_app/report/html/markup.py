"""Builds HTML in which text from a dump cannot become markup: all but `Markup` is escaped."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from symbolize_app.report.text import printable


class Markup(str):
    """Text that is HTML already."""


def join(parts: Iterable[str | None]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else _text(part) for part in parts))


def tag(selector: str, *children: str | None, **attributes: str) -> Markup:
    """`tag("td.number", "7", data_node="a")` is `<td class="number" data-node="a">7</td>`."""
    name, *classes = selector.split(".")
    if classes:
        attributes = {"class": " ".join(classes), **attributes}
    listed = "".join(
        f' {key.replace("_", "-")}="{_text(value)}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{listed}>{join(children)}</{name}>")


def _text(text: str | None) -> str:
    return escape(printable(text or ""))


def table(head: list[Markup], rows: list[Markup], selector: str = "table") -> Markup:
    return tag(selector, tag("thead", tag("tr", *head)), tag("tbody", *rows))
