"""Installs real servers, takes dumps of them, and scores the zipapp's findings.

It needs Debian 12 with micromamba, perf and libjemalloc2. A case takes about 20 seconds. Cases that
are already in DIR are kept, so delete a case's folder to take it again.
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.cases import cases_in, score
from benchmarks.servers.programs import PROGRAMS
from benchmarks.servers.take import take_cases
from benchmarks.tools import ROOT, BenchmarkError, say


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.servers", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="for the programs and the cases")
    parser.add_argument("programs", metavar="PROGRAM", nargs="*", help=", ".join(PROGRAMS))
    parser.add_argument("--app", type=Path, default=ROOT / "dist/symbolize.pyz", help="the zipapp")
    args = parser.parse_args()
    names, folder, app = args.programs or list(PROGRAMS), args.folder.resolve(), args.app.resolve()
    if unknown := set(names) - set(PROGRAMS):
        parser.error(f"no program {min(unknown)}; choose from {', '.join(PROGRAMS)}")
    if not app.is_file():
        parser.error(f"{app} does not exist; run `make app`")

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # for leaked connections
    is_whole = True
    for name in names:
        try:
            take_cases(name, PROGRAMS[name], folder, app)
        except (BenchmarkError, OSError, subprocess.SubprocessError) as error:
            say(f"{name} lacks cases: {error}")
            is_whole = False
    cases = [case for case in cases_in(folder) if case.name.partition("-")[0] in names]
    return 0 if score(app, cases) and is_whole else 1


if __name__ == "__main__":
    sys.exit(main())
