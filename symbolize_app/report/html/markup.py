"""Builds HTML in which text from a dump cannot become markup: all but `Markup` is escaped."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from symbolize_app.report.text import printable


class Markup(str):
    """Holds text that is HTML already, and so is not escaped."""


def join(parts: Iterable[str | None]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else _text(part) for part in parts))


def tag(selector: str, *children: str | None, **attributes: str | bool | None) -> Markup:
    """Builds an element, such as `<td class="number">7</td>` from `tag("td.number", "7")`.

    An attribute that is True has no value, and one that is False or None is left out.
    """
    name, *classes = selector.split(".")
    listed = f' class="{_text(" ".join(classes))}"' if classes else ""
    for key, value in attributes.items():
        if value is not None and value is not False:
            listed += f' {key.replace("_", "-")}="{"" if value is True else _text(value)}"'
    return Markup(f"<{name}{listed}>{join(children)}</{name}>")


def _text(text: str | None) -> str:
    return escape(printable(text or ""))


def table(head: list[Markup], rows: list[Markup], selector: str = "table") -> Markup:
    return tag(selector, tag("thead", tag("tr", *head)), tag("tbody", *rows))
