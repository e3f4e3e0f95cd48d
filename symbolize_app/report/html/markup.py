"""Builds HTML in which text from a dump cannot become markup: all but `Markup` is escaped."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from symbolize_app.report.overview import format_weight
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


def card(title: str, detail: str, *content: str | None, **attributes: str) -> Markup:
    return tag(
        "section.card", tag("h2", title, " ", tag("span.muted", detail)), *content, **attributes
    )


def table(head: list[Markup], rows: list[Markup], selector: str = "table") -> Markup:
    return tag(selector, tag("thead", tag("tr", *head)), tag("tbody", *rows))


def entry(name: str | None, status: str, *lines: str) -> Markup:
    """Returns a row whose lines of detail run under its name and status."""
    return tag("tr", tag("td.entry", badge(status), name, *lines))


def weight_cell(weight: int, unit: str) -> Markup:
    return tag("td.number", tag("data", format_weight(weight, unit), value=str(weight)))


def badge(status: str) -> Markup:
    return tag(f"span.status.{status.lower()}", status)
