"""How often findings are right: `python -m benchmarks.rates DUMPS SYMBOLS`.

DUMPS is a folder of zips with an index.json, as the services' script writes it.
"""

from __future__ import annotations

import contextlib
import io
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from symbolize_app.cli import main as symbolize


def main(dumps: Path, symbols: Path) -> None:
    tally = Counter[str]()
    for name, entry in json.loads((dumps / "index.json").read_text()).items():
        if entry.get("role") == "special":
            continue
        findings, incident = _findings(dumps / f"{name}.zip", symbols), entry.get("incident")
        if not incident:
            outcome = "healthy, with a finding" if findings else "healthy and quiet"
        elif not any(_is_right(each, incident) for each in findings[:3]):
            outcome = "incident missed"
        else:
            outcome = "incident found, with others" if findings[1:] else "incident found"
        tally[outcome] += 1
        if outcome not in ("healthy and quiet", "incident found"):
            print(f"{name}: {outcome}", *(each["message"] for each in findings), sep="\n    ")
    for outcome, count in sorted(tally.items()):
        print(f"{count:4} {outcome}")


def _findings(dump: Path, symbols: Path) -> list[dict[str, Any]]:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        symbolize(["findings", str(dump), "--symbols", str(symbols), "--offline", "--json", "-q"])
    return list(json.loads(output.getvalue())["findings"])


def _is_right(finding: dict[str, Any], incident: dict[str, Any]) -> bool:
    file, places = finding["file"] or "", incident["places"]
    is_there = any(file.endswith(e["file"]) and finding["line"] == e["line"] for e in places)
    return set(finding["nodes"]) == set(incident["nodes"]) and (is_there or not places)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
