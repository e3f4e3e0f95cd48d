"""llvm-symbolizer 19's answers, and how far another tool's are from them."""

from __future__ import annotations

import gzip
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.tools import LLVM_SYMBOLIZER, tool
from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.profile.model import Profile, text
from symbolize_app.symbolizer.demangle import display_name

LEAST_AGREEMENT = 0.999
Answers = dict[int, Chain]
_ADDR2LINE_PLACE = re.compile(r"(.*):(\d+|\?)(?: \(discriminator \d+\))?")


class Agreement(NamedTuple):
    checked: int
    differences: Counter[str]  # addresses, by the kind of difference

    @property
    def share(self) -> float:
        return 1 - sum(self.differences.values()) / self.checked if self.checked else 0.0

    @property
    def right(self) -> bool:
        return self.share >= LEAST_AGREEMENT

    def __str__(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.differences.most_common())
        return f"{self.share:.2%}" + (f" ({kinds})" if kinds else "")


def llvm_command(debug: Path) -> list[str]:
    """Reads addresses, one a line."""
    options = ["--inlining", "--no-demangle", "--output-style=JSON"]
    return [tool(LLVM_SYMBOLIZER), *options, f"--obj={debug}"]


def from_llvm(printed: str) -> Answers:
    return {
        int(reply["Address"], 16): _chain(
            Frame(each["FunctionName"], each["FileName"], each["Line"]) for each in reply["Symbol"]
        )
        for reply in map(json.loads, printed.splitlines())
    }


def from_addr2line(printed: str) -> Answers:
    """From `addr2line -aif`: an address, then a name and a place for each frame."""
    answers = {}
    for reply in ("\n" + printed).split("\n0x")[1:]:
        address, *lines = reply.splitlines()
        frames = []
        for name, place in zip(lines[::2], lines[1::2]):
            file, line = _ADDR2LINE_PLACE.findall(place)[0]
            frames.append(Frame(name.strip("?"), file.strip("?"), int(line.strip("?") or 0)))
        answers[int(address, 16)] = _chain(frames)
    return answers


def load(path: Path) -> Profile:
    return Profile.FromString(gzip.decompress(path.read_bytes()))


def from_profile(path: Path) -> Answers:
    profile = load(path)
    functions = {
        each.id: (text(profile, each.system_name), text(profile, each.filename))
        for each in profile.function
    }
    return {
        location.address: _chain(
            Frame(*functions[line.function_id], line.line) for line in location.line
        )
        for location in profile.location
    }


def compare(expected: Mapping[int, Chain], results: Iterable[Mapping[int, Chain]]) -> Agreement:
    """Every expected address in every result. No result at all agrees with nothing."""
    checked, differences = 0, Counter[str]()
    for found in results:
        checked += len(expected)
        differences.update(
            _difference(chain, found.get(address, ()))
            for address, chain in expected.items()
            if found.get(address, ()) != chain
        )
    return Agreement(checked, differences)


def compare_loosely(expected: Answers, results: Iterable[Answers]) -> Agreement:
    """By unqualified name, for tools that say `f` where the symbol table says `a::f.cold`."""

    @cache
    def shown(linkage_name: str) -> str:
        return display_name(linkage_name).rpartition("::")[2]

    def loosen(found: Answers) -> Answers:
        return {
            address: tuple(Frame(shown(name), file, line) for name, file, line in chain)
            for address, chain in found.items()
        }

    return compare(loosen(expected), map(loosen, results))


def _chain(frames: Iterable[Frame]) -> Chain:
    """Tools spell "unknown" as one frame with no name; we give no frame."""
    chain = tuple(frames)
    return chain if any(frame.linkage_name for frame in chain) else ()


def _difference(expected: Chain, found: Chain) -> str:
    if not found:
        return "unnamed"
    if not expected:
        return "named only here"
    if len(found) != len(expected):
        return "in depth"
    for kind, ours, theirs in zip(("name", "file", "line"), zip(*found), zip(*expected)):
        if ours != theirs:
            return f"in a {kind}"
    raise ValueError("the chains are equal")
