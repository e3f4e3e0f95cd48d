"""What the builtin engine sends to its worker processes. It imports little, to start quickly."""

from __future__ import annotations

from pathlib import Path

from symbolize_app.binary.dwarf.batches import Part
from symbolize_app.binary.dwarf.lookup import Findings, look_up
from symbolize_app.binary.dwarf.sections import Contents, Sections
from symbolize_app.binary.dwarf.units import UnitFile


class BatchReader:
    """Keeps its place in the file's sections from one batch to the next."""

    def __init__(self, path: Path, contents: Contents) -> None:
        self._path = path
        self._contents = contents
        self._file: UnitFile | None = None

    def __call__(self, batch: list[Part]) -> Findings:
        if self._file is None:
            self._stream = self._path.open("rb")
            self._file = UnitFile(Sections(self._stream, self._contents))
        return look_up(self._file, batch)

    def close(self) -> None:
        if self._file:
            self._stream.close()
