"""The committed binaries, and what llvm-symbolizer says of them. See fixtures/build.py."""

import gzip
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Frame
from symbolize_app.binary.layout import Layout

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
SAMPLE_DUMP = FIXTURES / "sample-dump"
HEAP_PROGRAM = FIXTURES / "binaries" / "heap"
SMALL = ("cpp-lld", "cpp-ld", "cpp-nopie", "cpp-aarch64", "rust-lld", "rust-ld", "rust-nopie")


@dataclass(frozen=True)
class Binary:
    path: Path  # unstripped
    build_id: str
    layout: Layout
    expected: dict

    @property
    def debug(self):
        """The heap program is its own debug file, as Materialize's are."""
        return self.path if self.path == HEAP_PROGRAM else self.path.with_suffix(".debug")

    @property
    def stripped(self):
        return self.path.with_suffix(".stripped")

    @property
    def call_sites(self):
        return sorted(self.expected)


@cache
def binary(name):
    path = FIXTURES / "binaries" / name
    chains = json.loads(gzip.decompress(path.with_suffix(".frames.json.gz").read_bytes()))
    expected = {int(at, 16): tuple(Frame(*row) for row in chain) for at, chain in chains.items()}
    with open_elf(path) as elf:
        return Binary(path, elf.build_id, elf.layout, expected)
