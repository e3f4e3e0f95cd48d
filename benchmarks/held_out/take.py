"""Takes dumps of the three programs: `python -m benchmarks.held_out.take FOLDER [SEED]`.

It needs g++, rustc, Go, libjemalloc2 and libgoogle-perftools4. `benchmarks.rates` reads the folder.
"""

from __future__ import annotations

import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HEALTHY_DUMPS = 8
_FAULTS = ("leak", "leak-everywhere", "leak-alone", "leak-current", "cpu")
_PROGRAMS = {  # how each is compiled, and its faults
    "indexer.cc": ("g++ -O2 -g -fno-omit-frame-pointer {0} -o {1}", _FAULTS),
    "broker.rs": ("rustc --edition=2021 -O -g -Clink-arg=-l:libjemalloc.so.2 {0} -o {1}", _FAULTS),
    "gateway.go": ("go build -o {1} {0}", ("deadlock", *_FAULTS, "goroutines", "mutex")),
}
_PROFILERS = {
    "LD_PRELOAD": "libjemalloc.so.2 libprofiler.so.0",
    "MALLOC_CONF": "prof:true,prof_prefix:heapprof/jeprof",
    "CPUPROFILE": "cpu.pprof",
    "CPUPROFILE_FREQUENCY": "250",
}


def main(folder: Path, seed: str = "1") -> None:
    (folder / "symbols").mkdir(parents=True, exist_ok=True)
    plans = []
    for source, (compiler, faults) in _PROGRAMS.items():
        paths = HERE / source, folder / "symbols" / Path(source).stem
        subprocess.run([word.format(*paths) for word in compiler.split()], check=True)
        plans += [(source, each) for each in faults]
        plans += [(source, f"healthy-{number}") for number in range(HEALTHY_DUMPS)]
    plans.sort(key=lambda plan: plan[1] != "deadlock")  # which idles for a minute
    with ThreadPoolExecutor(3) as pool:
        index = dict(pool.map(partial(_take, folder, seed), plans))
    (folder / "index.json").write_text(json.dumps(index, indent=1))


def _take(folder: Path, seed: str, plan: tuple[str, str]) -> tuple[str, dict[str, Any]]:
    """Nodes differ by up to 25% in data and 40% in load, and the first is a leader."""
    source, case = plan
    program, fault = Path(source).stem, case.partition("-")[0]
    name = f"{program}-{case}"
    chance = random.Random(name + seed)
    count = 1 if case == "leak-alone" else chance.choice((2, 3, 3, 4, 5))
    nodes = [str(number + 1) for number in range(count)]
    faulty = [] if fault == "healthy" else nodes if case == "leak-everywhere" else nodes[-1:]
    ticks = chance.choice((5, 8, 12, 20))
    for node in nodes:
        home = folder / name / "debug" / "nodes" / node
        (home / "heapprof").mkdir(parents=True)
        role = fault if node in faulty else "leader" if node == "1" else "follower"
        sizes = chance.randrange(10**6), chance.uniform(0.75, 1.25), chance.uniform(0.6, 1.4)
        command = map(str, (folder / "symbols" / program, *sizes, ticks, role))
        variables = {**os.environ, **({} if source.endswith(".go") else _PROFILERS)}
        subprocess.run(list(command), cwd=home, env=variables, check=True, capture_output=True)
        if case == "leak-current":
            for each in sorted((home / "heapprof").iterdir(), key=os.path.getmtime)[:-1]:
                each.unlink()
    shutil.make_archive(str(folder / name), "zip", folder / name)
    shutil.rmtree(folder / name)

    lines = enumerate((HERE / source).read_text().splitlines(), 1)
    planted = [number for number, line in lines if line.endswith(f"// planted: {fault}")]
    places = [{"file": source, "line": each} for each in planted]
    return name, {"incident": {"nodes": faulty, "places": places} if faulty else None}


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:])
