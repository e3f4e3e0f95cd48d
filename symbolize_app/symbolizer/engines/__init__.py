"""Engines turn the ELF addresses of one binary into frames. `select` chooses among them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from symbolize_app.binary.frames import Chain, Detail
from symbolize_app.util.problems import Problem


class EngineResult(NamedTuple):
    """Holds an engine's frames, before `verify` checks them. A name that it lacks is empty."""

    chains: dict[int, Chain]  # by ELF address; an unknown address may be left out
    detail: Detail
    losses: tuple[Problem, ...] = ()  # why it has less than the file holds
    display_names: Callable[[], Mapping[str, str]] = dict  # waits for any that are being made
