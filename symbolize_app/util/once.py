"""Runs a costly step at most once, whether it works or fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from symbolize_app.util.problems import SymbolizeError

_T = TypeVar("_T")


class Once(Generic[_T]):
    """Calls a function on first use, and gives later callers its result or `SymbolizeError`."""

    def __init__(self, attempt: Callable[[], _T]) -> None:
        self._attempt = attempt
        self._outcome: tuple[_T] | SymbolizeError | None = None

    def __call__(self) -> _T:
        if self._outcome is None:
            try:
                self._outcome = (self._attempt(),)
            except SymbolizeError as error:
                self._outcome = error
        if isinstance(self._outcome, SymbolizeError):
            raise self._outcome
        return self._outcome[0]
