"""The builtin engine's part in a worker process. It imports little, to start quickly."""

from __future__ import annotations

from pathlib import Path

from symbolize_app.binary.dwarf.batches import UnitTask
from symbolize_app.binary.dwarf.lookup import SearchResult, look_up
from symbolize_app.binary.dwarf.sections import DwarfSections, StoredDwarf
from symbolize_app.binary.dwarf.units import UnitFile


class BatchReader:
    """Searches batches. It keeps the sections open, so that each is inflated only once."""

    def __init__(self, path: Path, dwarf: StoredDwarf) -> None:
        self._path = path
        self._dwarf = dwarf
        self._file: UnitFile | None = None

    def __call__(self, batch: list[UnitTask]) -> SearchResult:
        if self._file is None:
            self._stream = self._path.open("rb")
            self._file = UnitFile(DwarfSections(self._stream, self._dwarf))
        return look_up(self._file, batch)

    def close(self) -> None:
        if self._file:
            self._stream.close()
