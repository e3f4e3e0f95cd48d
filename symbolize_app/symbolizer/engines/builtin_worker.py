"""The builtin engine's part in a worker process. It imports little, to start quickly."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import IO

from symbolize_app.binary.dwarf.batches import UnitTask
from symbolize_app.binary.dwarf.lookup import SearchResult, look_up
from symbolize_app.binary.dwarf.package import DwarfPackage
from symbolize_app.binary.dwarf.sections import DwarfSections, StoredDwarf
from symbolize_app.binary.dwarf.units import UnitFile

DwarfFile = tuple[Path, StoredDwarf]


class BatchReader:
    """Searches batches. It keeps the sections open, so that each is inflated only once."""

    def __init__(self, main: DwarfFile, package: DwarfFile | None) -> None:
        self._main, self._package = main, package
        self._opened: tuple[UnitFile, DwarfPackage | None] | None = None
        self._streams = ExitStack()

    def __call__(self, batch: list[UnitTask]) -> SearchResult:
        return look_up(*self.files(), batch)

    def files(self) -> tuple[UnitFile, DwarfPackage | None]:
        if self._opened is None:
            package = DwarfPackage(*self._open(self._package)) if self._package else None
            self._opened = UnitFile(DwarfSections(*self._open(self._main))), package
        return self._opened

    def close(self) -> None:
        self._streams.close()

    def _open(self, file: DwarfFile) -> tuple[IO[bytes], StoredDwarf]:
        return self._streams.enter_context(file[0].open("rb")), file[1]
