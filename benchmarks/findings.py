"""What was measured, and which targets it meets, as Markdown."""

from __future__ import annotations

import os
import re
from pathlib import Path

from benchmarks.tools import LLVM_SYMBOLIZER, BenchmarkError, output
from symbolize_app.util.units import format_size

# How a target's figures are written.
TIMES = "{:,.2f}x"
SHARE = "{:.2%}"
SECONDS = "{:,.2f} s"
MEGABYTES = "{:,.1f} MB"
BYTES = "{:,.0f} bytes"


class Table:
    def __init__(self, title: str, *header: str) -> None:
        self._title = title
        self._width = len(header)
        self._rows = [header, ("---",) * self._width]

    def add(self, *cells: object) -> None:
        """Missing cells are left empty."""
        texts = [" ".join(str(cell).split()).replace("|", r"\|") for cell in cells]
        self._rows.append((*texts, *[""] * (self._width - len(cells))))

    def __str__(self) -> str:
        return f"### {self._title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in self._rows)


class Findings:
    """Filled as the run goes, so that a part that fails keeps what it had measured."""

    def __init__(self) -> None:
        self._targets = Table("Targets", "Measure", "Target", "Measured", "Met")
        self._tables = [self._targets]
        self.all_met = True

    def table(self, title: str, *header: str) -> Table:
        self._tables.append(Table(title, *header))
        return self._tables[-1]

    def at_most(self, measure: str, bound: float, value: float, form: str, right: bool) -> None:
        """`right` says that the answers behind `value` were right; else no figure counts."""
        self._judge(
            measure, f"at most {form.format(bound)}", form.format(value), value <= bound, right
        )

    def at_least(self, measure: str, bound: float, value: float, form: str, right: bool) -> None:
        self._judge(
            measure, f"at least {form.format(bound)}", form.format(value), value >= bound, right
        )

    def failed(self, part: str, reason: str) -> None:
        self._targets.add(f"The rest of `{part}`", "", reason, "**no**")
        self.all_met = False

    def _judge(self, measure: str, target: str, measured: str, met: bool, right: bool) -> None:
        verdict = "**no**: wrong answers" if not right else "yes" if met else "**no**"
        self._targets.add(measure, re.sub(r"\.0+(?!\d)", "", target), measured, verdict)
        self.all_met &= met and right

    def __str__(self) -> str:
        return "\n".join(map(str, self._tables))


def describe_machine(python: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = re.search(r'PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine},"
        f" {format_size(memory)} of memory, {system[1] if system else 'Linux'};"
        f" load {os.getloadavg()[0]:.1f} at the start.\n"
        f"Python {_version(python)}, llvm-symbolizer {_version(LLVM_SYMBOLIZER)},"
        f" GNU addr2line {_version('addr2line')}, rustc {_version('rustc')}."
    )


def _version(program: str | Path) -> str:
    try:
        return str(re.findall(r"\d+\.\d+(?:\.\d+)?", output(program, "--version"))[0])
    except BenchmarkError:
        return "(not installed)"
