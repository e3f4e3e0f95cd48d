"""Scores the zipapp on dumps whose truth is known: `python -m benchmarks.cases ZIPAPP FOLDER...`.

Each FOLDER holds one folder for each case, with the dump in `dump/` and a `Truth` in `truth.json`.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict

SHOWN_ROWS = 8  # A breakdown's later rows would not be on the first screen.
OPTIONS = ("--json", "--no-report", "--offline", "--engine", "builtin")

Record = Mapping[str, Any]


class Truth(TypedDict, total=False):
    """What a right result says about a dump. Only `kind` is required."""

    software: str
    did: str  # what was done to the program
    kind: Literal["incident", "death", "single", "healthy"]  # "single" is one profile to summarize
    nodes: list[str]  # the first finding's nodes, each as whole words of its name
    process_count: int
    place: str  # a pattern for "function file:line", in the first finding or its breakdown
    message: str  # a pattern for the first finding's message
    deaths: int
    causes: int  # the most findings that there may be, 1 by default


def fault(truth: Truth, record: Record) -> str | None:
    """Returns what is wrong with a run record, or None if it agrees with the truth."""
    profiles, findings = record.get("profiles", []), record.get("findings", [])
    count = len(record.get("nodes") or {profile["node"] for profile in profiles})
    if profiles and count != truth.get("process_count", count):
        return f"{count} nodes, not {truth['process_count']}"
    if truth["kind"] == "healthy":
        if not profiles and "logs" not in record:
            return "nothing was read"
        return f"false finding: {findings[0]['message']}" if findings else None
    if truth["kind"] == "single":
        shown = [*findings[:1], *record.get("summary", [])]
        is_shown = any(_shows(entry, truth["place"]) for entry in shown)
        return None if is_shown else "the summary lacks the place"
    if not findings:
        return "no finding"
    wrong = _fault_of_findings(truth, findings)
    return wrong and f"{wrong}: {findings[0]['message']}"


def _fault_of_findings(truth: Truth, findings: list[Record]) -> str | None:
    first = findings[0]
    deaths = sum(finding["count"] for finding in findings if finding["type"] == "crash")
    if truth.get("nodes") and not _are_named(first["nodes"], truth["nodes"]):
        return "wrong node"
    if (first["type"] == "crash") != (truth["kind"] == "death"):
        return "wrong type"
    if deaths != truth.get("deaths", deaths):
        return f"{deaths} deaths, not {truth['deaths']}"
    if not re.search(truth.get("message", ""), first["message"]):
        return "wrong cause"
    if not _shows(first, truth.get("place", "")):
        return "wrong place"
    return f"{len(findings)} findings" if len(findings) > truth.get("causes", 1) else None


def _shows(entry: Record, place: str) -> bool:
    """Says whether a finding or a summary names the place, itself or in its breakdown."""
    rows = [entry, *(entry.get("breakdown") or [])[:SHOWN_ROWS]]
    texts = (f"{row.get('function')} {row.get('file')}:{row.get('line')}" for row in rows)
    return any(re.search(place, text) for text in texts)


def _are_named(names: list[str], parts: list[str]) -> bool:
    """Says whether the names are those that the parts mean: "e1" means "db/e1" but not "e10"."""
    patterns = [rf"(?<![^\W_]){re.escape(part)}(?![^\W_])" for part in parts]
    return len(names) == len(parts) and all(
        any(re.search(pattern, name) for name in names) for pattern in patterns
    )


def cases_in(*folders: Path) -> list[Path]:
    return sorted(file.parent for folder in folders for file in folder.glob("*/truth.json"))


def truth_of(case: Path) -> Truth:
    truth: Truth = json.loads((case / "truth.json").read_text())
    return truth


def run_record(app: Path, dump: Path) -> Record:
    """Runs the zipapp with an empty cache, and leaves the dump as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = ["--cache", f"{scratch}/cache", "--out", f"{scratch}/out"]
        command = [sys.executable, str(app), str(dump), *OPTIONS, *folders]
        printed = subprocess.run(command, capture_output=True, timeout=300).stdout
    record: Record = json.loads(printed or "{}")
    return record


def score(app: Path, cases: Iterable[Path]) -> bool:
    """Prints each fault, then the rate for each kind. Returns whether every case was right."""
    right, tried = Counter[str](), Counter[str]()
    for case in cases:
        truth = truth_of(case)
        wrong = fault(truth, run_record(app, case / "dump"))
        tried[truth["kind"]] += 1
        if wrong:
            print(f"{case.name}: {wrong}", flush=True)
        else:
            right[truth["kind"]] += 1
    print(", ".join(f"{kind} {right[kind]}/{tried[kind]}" for kind in sorted(tried)) or "no cases")
    return bool(tried) and right == tried


if __name__ == "__main__":
    zipapp, *roots = map(Path, sys.argv[1:])
    sys.exit(not score(zipapp, cases_in(*roots)))
