"""What the parts share in one run: the inputs, the zipapp, and ways to run it and its rivals."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks import answers, dumps, measure
from benchmarks.findings import Findings
from benchmarks.inputs import Inputs
from benchmarks.tools import LLVM_SYMBOLIZER, ROOT, BenchmarkError, fresh, output, say, tool
from symbolize_app.binary.frames import Frame


class Scale(NamedTuple):
    pods: int = 16
    addresses: int = 10_000
    repeats: int = 3
    programs: Sequence[str] = ("ceph-osd", "jj")
    docker: bool = True  # where a daemon answers


class Outcome(NamedTuple):
    cost: measure.Cost
    agreement: answers.Agreement


def fastest(outcomes: Sequence[Outcome]) -> Outcome:
    """Returns the shortest time, with the worst agreement."""
    worst = min((each.agreement for each in outcomes), key=lambda agreement: agreement.share)
    return Outcome(measure.fastest([each.cost for each in outcomes]), worst)


class Bench:
    def __init__(self, work: Path, scale: Scale, python: Path) -> None:
        self.work, self.scale, self.python = work, scale, python
        self.findings = Findings()
        self.scratch = fresh(work / "scratch")
        self.zipapp = self.scratch / "symbolize.pyz"
        self.out = self.scratch / "out"  # holds the outputs of the last `symbolize`
        self.llvm: dict[str, Outcome] = {}  # llvm-symbolizer's fastest, by program
        self._inputs: dict[tuple[str, int, int], Inputs] = {}

    def inputs(self, name: str, addresses: int = 0, seed: int = dumps.SEED) -> Inputs:
        key = (name, addresses or self.scale.addresses, seed)
        if key not in self._inputs:
            self._inputs[key] = Inputs(self.work, *key)
        return self._inputs[key]

    @cached_property
    def env(self) -> dict[str, str]:
        """No server, proxy or cache of the user's; and LLVM 19 under the name that pprof runs."""
        links = fresh(self.scratch / "bin")
        (links / "llvm-symbolizer").symlink_to(tool(LLVM_SYMBOLIZER))
        kept = ("HOME", "DOCKER_HOST", "SYMBOLIZE_GO_IMAGE", "SYMBOLIZE_BASE_IMAGE")
        return {
            **{name: os.environ[name] for name in kept if name in os.environ},
            "PATH": f"{links}{os.pathsep}{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(self.scratch / "user-cache"),
            "SHIV_ROOT": str(self.scratch / "shiv"),
        }

    @cached_property
    def app(self) -> list[str | Path]:
        """The command for a zipapp built from this checkout, past its first start."""
        say("building the zipapp")
        output(sys.executable, ROOT / "build.py", "--app-only", "-o", self.zipapp)
        measure.run([self.python, self.zipapp, "--version"], self.env)
        return [self.python, self.zipapp]

    @cached_property
    def engines(self) -> list[str]:
        if self.scale.docker and _docker_answers():
            return ["pprof", "docker", "builtin"]
        return ["pprof", "builtin"]

    def forget(self) -> None:
        """Makes the next run cold."""
        shutil.rmtree(self.scratch / "cache", ignore_errors=True)

    def symbolize(
        self, inputs: Inputs, pods: int, engine: str, *options: str | Path, report: bool = False
    ) -> Outcome:
        """Runs the zipapp on a dump, and checks every address of every profile that it writes.

        The engine `index` is not named, as it must be chosen by default.
        """
        named = () if engine == "index" else ("--engine", engine)
        command = [*self.app, inputs.dump(pods), *named, *options, "--json"]
        command += ["--cache", self.scratch / "cache", "--out", fresh(self.out)]
        cost, printed = measure.run(command if report else [*command, "--no-report"], self.env)
        record = json.loads(printed)
        if [each["engine"] for each in record["binaries"]] != [engine]:
            raise BenchmarkError(f"{engine} was asked for, and the run says {record['binaries']}")
        if len(self.outputs()) != pods:
            raise BenchmarkError(f"{len(self.outputs())} of {pods} profiles were written")
        expected = _outermost_names(inputs.expected) if "--quick" in options else inputs.expected
        return Outcome(cost, answers.compare(expected, map(answers.from_profile, self.outputs())))

    def outputs(self) -> list[Path]:
        return sorted(self.out.rglob("*.symbolized.pprof.gz"))


def _docker_answers() -> bool:
    try:
        output("docker", "info")
    except BenchmarkError as error:
        say(f"leaving out the docker engine: {error}")
        return False
    return True


def _outermost_names(expected: answers.Answers) -> answers.Answers:
    """All that a symbol table can tell."""
    return {
        address: tuple(Frame(frame.linkage_name) for frame in chain[-1:])
        for address, chain in expected.items()
    }
