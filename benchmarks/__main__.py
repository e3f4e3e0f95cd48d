"""Measures the zipapp and prints Markdown. Exit 1: a target is missed, or was not measured."""

from __future__ import annotations

import argparse
import sys
import time
import traceback
from pathlib import Path

from benchmarks.bench import Bench, Scale
from benchmarks.findings import describe_machine
from benchmarks.parts import (
    agreement,
    dump,
    engines,
    findings,
    index,
    large,
    logs,
    merge,
    report,
    scaling,
    start,
    transfer,
)
from benchmarks.programs import PROGRAMS
from benchmarks.tools import ROOT, BenchmarkError, say

PARTS = {
    "dump": dump.measure_part,
    "engines": engines.measure_part,
    "agreement": agreement.measure_part,
    "transfer": transfer.measure_part,
    "index": index.measure_part,
    "large": large.measure_part,
    "logs": logs.measure_part,
    "merge": merge.measure_part,
    "findings": findings.measure_part,
    "report": report.measure_part,
    "scaling": scaling.measure_part,
    "start": start.measure_part,
}


def main() -> int:
    args = _parse()
    programs = args.program or Scale().programs
    scale = Scale(args.pods, args.addresses, args.repeats, programs, not args.no_docker)
    bench = Bench(args.work.resolve(), scale, args.python)
    machine, began = describe_machine(args.python), time.monotonic()
    try:
        for part in args.parts or PARTS:
            say(f"{time.monotonic() - began:4.0f} s: {part}")
            _measure(bench, part)
    finally:
        print(machine)
        print(f"{scale.pods} pods, {scale.addresses:,} call sites, {scale.repeats} repeats.\n")
        print(bench.findings, end="")
    return 0 if bench.findings.all_met else 1


def _measure(bench: Bench, part: str) -> None:
    try:
        PARTS[part](bench)
    except BenchmarkError as error:
        say(f"{part} failed: {error}")
        bench.findings.failed(part, str(error))
    except Exception as error:  # a bug in one part must not cost the others their minutes
        traceback.print_exc()
        bench.findings.failed(part, repr(error))


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, full = parser.add_argument, Scale()
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
    add("--pods", type=int, default=full.pods)
    add("--addresses", type=int, default=full.addresses, help="call sites in each profile")
    add("--repeats", type=int, default=full.repeats, help="runs of which the fastest counts")
    add("--program", action="append", choices=PROGRAMS, help="instead of ceph-osd and jj")
    add("--no-docker", action="store_true", help="even if a daemon answers")
    # Outside the virtual environment, whose packages the zipapp must not find.
    add("--python", type=Path, default=Path(sys.executable).resolve(), help="runs the zipapp")
    add("--work", type=Path, default=ROOT / ".work/bench", help="keeps downloads and builds")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}; there are {', '.join(PARTS)}")
    if min(args.pods, args.addresses, args.repeats) < 1:
        parser.error("--pods, --addresses and --repeats must be at least 1")
    return args


if __name__ == "__main__":
    sys.exit(main())
