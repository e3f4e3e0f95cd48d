"""The part of making an index that runs in a worker process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from symbolize_app.binary.dwarf.batches import UnitTask
from symbolize_app.binary.dwarf.lookup import SearchResult
from symbolize_app.binary.index.ranges import RangeTable, tabulate
from symbolize_app.symbolizer.engines.builtin_worker import BatchReader


@dataclass
class BatchTabulator:
    reader: BatchReader
    cuts: Sequence[int]

    def __call__(self, batch: list[UnitTask]) -> tuple[RangeTable, SearchResult]:
        return tabulate(*self.reader.files(), batch, self.cuts)
