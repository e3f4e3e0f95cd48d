"""Wall time and peak memory of a whole process, with everything that it starts."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.tools import BenchmarkError

_SAMPLE_SECONDS = 0.02
_MEMORY = re.compile(r"VmHWM:\s*(\d+) kB\nVmRSS:\s*(\d+) kB")


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int  # resident, added up over the process tree
    own_peak_bytes: int  # of the first process alone


def fastest(costs: Sequence[Cost]) -> Cost:
    """Returns the shortest time, with the highest peaks."""
    seconds, peaks, own_peaks = zip(*costs)
    return Cost(min(seconds), max(peaks), max(own_peaks))


def run(
    argv: Sequence[str | Path],
    env: Mapping[str, str],
    stdin: Path = Path(os.devnull),
    most_seconds: float = 900,
    exit_codes: Sequence[int] = (0,),
) -> tuple[Cost, str]:
    """The cost and stdout. Raises `BenchmarkError` unless it exits so, and in time."""
    with stdin.open() as asked, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        with subprocess.Popen(argv, env=env, stdin=asked, stdout=out, stderr=err) as process:
            watcher = _Watcher(process, start + most_seconds)
            watcher.start()
            process.wait()  # with a timeout it would poll, and round the time up
        seconds = time.perf_counter() - start
        watcher.join()
        out.seek(0)
        err.seek(0)
        if seconds >= most_seconds:
            raise BenchmarkError(f"stopped after {most_seconds:.0f} s")
        if process.returncode not in exit_codes:
            said = (err.read() or out.read()).decode(errors="replace").strip()[-500:]
            raise BenchmarkError(f"exit code {process.returncode}: {said}")
        printed = out.read().decode(errors="surrogateescape")
    return Cost(seconds, watcher.peak_bytes, watcher.own_peak_bytes), printed


class _Watcher(threading.Thread):
    """Samples /proc, because getrusage gives the largest process and not the sum."""

    def __init__(self, process: subprocess.Popen[bytes], deadline: float) -> None:
        super().__init__(daemon=True)
        self._process, self._deadline = process, deadline
        self.peak_bytes = self.own_peak_bytes = 0

    def run(self) -> None:
        while self._process.returncode is None:
            family = _tree(self._process.pid)
            highest, resident = zip(*map(_memory, family))
            self.peak_bytes = max(self.peak_bytes, sum(resident), *highest)
            self.own_peak_bytes = max(self.own_peak_bytes, highest[0])
            if time.perf_counter() > self._deadline:
                self._process.terminate()
            time.sleep(_SAMPLE_SECONDS)


def _tree(pid: int) -> list[int]:
    """`pid` first."""
    family = [pid]
    for member in family:
        with suppress(OSError):  # it ended meanwhile
            for thread in Path(f"/proc/{member}/task").iterdir():
                family += map(int, (thread / "children").read_text().split())
    return family


def _memory(pid: int) -> tuple[int, int]:
    """Resident bytes: the most so far, and now."""
    found = _MEMORY.search(_read(pid, "status"))
    return (int(found[1]) * 1024, int(found[2]) * 1024) if found else (0, 0)


def _read(pid: int, name: str) -> str:
    with suppress(OSError):  # it ended meanwhile
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""
