"""One program with its addresses, right answers and dumps, each made when first asked for."""

from __future__ import annotations

import subprocess
from functools import cached_property
from pathlib import Path

from benchmarks import answers, dumps
from benchmarks.programs import PROGRAMS
from symbolize_app.util.files import replacing, write_atomically


class Inputs:
    def __init__(self, work: Path, name: str, address_count: int, seed: int = dumps.SEED) -> None:
        home = work / name
        home.mkdir(parents=True, exist_ok=True)
        self.program = PROGRAMS[name](home)
        self._choice = (address_count, seed)
        self._build = home / self.program.build_id[:8]
        self.folder = self._build / f"{address_count}-sites-seed-{seed}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._dumps: dict[int, Path] = {}

    @cached_property
    def addresses(self) -> list[int]:
        kept = self._build / "call-sites.txt"
        if not kept.exists():
            _write_addresses(kept, dumps.all_call_sites(self.program.executable))
        call_sites = [int(line, 16) for line in kept.read_text().split()]
        return dumps.choose(call_sites, *self._choice)

    @cached_property
    def address_list(self) -> Path:
        path = self.folder / "addresses.txt"
        _write_addresses(path, self.addresses)
        return path

    @cached_property
    def expected(self) -> answers.Answers:
        kept = self.folder / "llvm-symbolizer.jsonl"
        if not kept.exists():
            with self.address_list.open() as asked, replacing(kept) as printed:
                command = answers.llvm_command(self.program.debug)
                subprocess.run(command, stdin=asked, stdout=printed, check=True)
        return answers.from_llvm(kept.read_text())

    def dump(self, pods: int) -> Path:
        """Never write into it: a run that finds outputs there has less to do."""
        if pods not in self._dumps:
            folder = self.folder / f"dump-{pods}"
            self._dumps[pods] = dumps.write_dump(folder, self.program, self.addresses, pods)
        return self._dumps[pods]


def _write_addresses(path: Path, addresses: list[int]) -> None:
    write_atomically(path, "".join(f"{address:#x}\n" for address in addresses).encode())
