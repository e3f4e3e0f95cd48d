"""The small pieces that the report's tables are made of."""

from __future__ import annotations

from symbolize_app.report.html.markup import Markup, tag
from symbolize_app.report.weights import format_weight


def card(title: str, detail: str, *content: str | None, **attributes: str) -> Markup:
    return tag(
        "section.card", tag("h2", title, " ", tag("span.muted", detail)), *content, **attributes
    )


def table(head: list[Markup], rows: list[Markup], selector: str = "table") -> Markup:
    return tag(selector, tag("thead", tag("tr", *head)), tag("tbody", *rows))


def entry(name: str | None, status: str, *lines: str, columns: int = 1) -> Markup:
    """A row whose lines of detail run under its status."""
    return tag("tr", tag("td.entry", badge(status), name, *lines, colspan=str(columns)))


def weight_cell(weight: int, unit: str) -> Markup:
    return tag("td.number", tag("data", format_weight(weight, unit), value=str(weight)))


def badge(status: str) -> Markup:
    return tag(f"span.status.{status.lower()}", status)
