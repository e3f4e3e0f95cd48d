"""What the text of every cluster command shares."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.places import Place
from symbolize_app.profile.table import SampleType
from symbolize_app.report.overview import coverage, format_weight, node_title, subject
from symbolize_app.report.shorten import shorten
from symbolize_app.report.text import printable, table
from symbolize_app.util.problems import Problem, describe

INDENT = "  "
_NARROWEST_NAME = 30
SCREEN_WIDTH = 100


def terminal_width() -> int | None:
    """Returns None for a pipe or a file, where names stay whole."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def screen_width() -> int:
    """Returns the width of the first screen, which is also pasted into tickets."""
    return max(min(terminal_width() or SCREEN_WIDTH, SCREEN_WIDTH), 60)


def heading(cluster: Cluster, sample_type: SampleType) -> str:
    """Returns text like `heap (inuse_space): 1.5 GiB on 14 of 16 nodes`."""
    weight = format_weight(sum(each.total(sample_type) for each in cluster.nodes), sample_type.unit)
    return printable(f"{subject(cluster, sample_type)}: {weight} on {coverage(cluster)}")


def source_of(place: Place, whole: bool = False) -> str:
    """Returns text like `store/cache.rs:12`, or nothing where the place has no file."""
    file = place.file if whole else "/".join(place.file.split("/")[-2:])
    return printable(f"{file}:{place.line}" if file and place.line else file)


def place_text(place: Place, room: int | None, mark: str = "") -> str:
    """Returns the name with any file and line, shortened to `room` columns if possible."""
    source = "" if place.file == place.name else source_of(place, whole=room is None)
    tail = mark + (f"  {source}" if source else "")
    return shorten(place.name, room and max(room - len(tail), _NARROWEST_NAME)) + tail


def place_table(
    header: Sequence[str], rows: Sequence[tuple[Sequence[str], Place, str]], width: int | None
) -> list[str]:
    """Returns a header, and for each row its numbers, its place and its mark."""
    numbers = table([header[:-1], *(row[0] for row in rows)], right=range(len(header)))
    used = max(map(len, numbers))
    room = width and width - used - 2 * len(INDENT)
    places = [header[-1], *(place_text(place, room, mark) for _, place, mark in rows)]
    return [f"{INDENT}{line:{used}}{INDENT}{place}" for line, place in zip(numbers, places)]


def wrapped(text: str, width: int | None, indent: str = "", rest: str | None = None) -> list[str]:
    """`rest` is the indent of the lines after the first."""
    return textwrap.wrap(
        printable(text),
        width or SCREEN_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + 2 * INDENT if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def gap_sections(cluster: Cluster, width: int | None, side: str = "") -> list[str]:
    """Returns the sections on what is not counted and what is in doubt."""
    sections = {
        "Absent": cluster.absent,
        "Incomplete": cluster.caveats,
        "Uncertain": cluster.doubts,
    }
    lines = []
    for title, problems in sections.items():
        if problems:
            lines += ["", f"{title} in {side}" if side else title, *problem_lines(problems, width)]
    return lines


def problem_lines(problems: Iterable[Problem], width: int | None) -> list[str]:
    return note_lines(((e.node and node_title(e.node), describe(e)) for e in problems), width)


def note_lines(notes: Iterable[tuple[str | None, str]], width: int | None) -> list[str]:
    """Formats pairs of a subject and a message. The subjects of one message share a line."""
    subjects: dict[str, dict[str, None]] = {}
    for name, message in notes:
        subjects.setdefault(message, {}).update({name: None} if name else {})
    texts = (f"{', '.join(names)}: {text}" if names else text for text, names in subjects.items())
    return [line for text in texts for line in wrapped(text, width, INDENT)]
