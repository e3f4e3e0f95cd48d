"""A DWARF package (.dwp), searched for the skeletons of two sound debug files."""

from __future__ import annotations

import io
import json
from pathlib import Path

from symbolize_app.binary.compression import BadSection
from symbolize_app.binary.dwarf.batches import Batch, Batches, UnitTask
from symbolize_app.binary.dwarf.encoding import DwarfFaults
from symbolize_app.binary.dwarf.package import DwarfPackage
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.dwarf.units import IN_PACKAGE, DwarfFile
from symbolize_app.binary.elf import BadElf, ElfFile

_BUILT = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "dwarf" / "built"
_NAMES = ("gcc-4-split", "clang-5-split")


def _skeletons(name: str) -> tuple[DwarfFile, list[UnitTask]]:
    elf = ElfFile(io.BytesIO((_BUILT / f"{name}.debug").read_bytes()))
    sections = DwarfFile(elf.stream, find_dwarf(elf))
    addresses = [run[0] for run in json.loads((_BUILT / f"{name}.json").read_bytes())[::5]]
    (batch,) = Batches(sections, addresses, DwarfFaults())
    return sections, batch


_SKELETONS = list(map(_skeletons, _NAMES))


def run(data: bytes) -> None:
    search(data)


def search(data: bytes) -> list[DwarfFaults]:
    try:
        elf = ElfFile(io.BytesIO(data))
        package = DwarfPackage(elf.stream, find_dwarf(elf), IN_PACKAGE)
    except (BadElf, BadSection):
        return []
    batches = [Batch({0: file, IN_PACKAGE: package}, tasks) for file, tasks in _SKELETONS]
    for batch in batches:
        batch.look_up()
    return [batch.faults for batch in batches]


def seeds() -> list[bytes]:
    return [(_BUILT / f"{name}.package").read_bytes() for name in _NAMES]
