"""A stamp says what an output or a report was made from. It is a stored format.

In a profile it is the string before `OUTPUT_MARK`, which no viewer shows. In a report it is a
comment at the end. Both hold `symbolize stamp 1 ` and a JSON object with the fields of `Stamp`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from symbolize_app.profile.model import OUTPUT_MARK, Profile, is_output

_PREFIX = b"symbolize stamp 1 "
_COMMENT = b"<!-- %b -->\n"
_IN_REPORT = re.compile(_COMMENT % rb"([^<>]*)" + rb"\Z")


class Naming(NamedTuple):
    """Records which build named a binary's addresses, and how many got a function and a line."""

    build: str = ""  # the ID of the build that was used, or a digest of its names if it has none
    named: int = 0  # how many addresses have a function
    with_lines: int = 0  # how many of them have a line too
    is_refused: bool = False  # the file at hand proved to be another build

    def has_more_than(self, other: Naming) -> bool:
        return self.named > other.named or self.with_lines > other.with_lines

    def plus(self, other: Naming) -> Naming:
        named, with_lines = self.named + other.named, self.with_lines + other.with_lines
        is_refused = self.is_refused or other.is_refused
        return Naming(self.build or other.build, named, with_lines, is_refused)


@dataclass(frozen=True)
class Stamp:
    inputs: tuple[str, ...]  # their SHA-256
    builds: Mapping[str, Naming] = field(default_factory=dict)  # by binary
    run: str = ""  # equal in the outputs that were written together
    paths: tuple[str, ...] = ()  # of the inputs. Only a report has them, and never a ticket's

    def to_bytes(self) -> bytes:
        """Encodes the stamp without angle brackets, so that no path can end a page's comment."""
        fields = {name: value for name, value in vars(self).items() if value}
        return _PREFIX + json.dumps(fields).replace("<", r"\u003c").replace(">", r"\u003e").encode()

    def as_comment(self) -> bytes:
        return _COMMENT % self.to_bytes()


def stamp_of(profile: Profile) -> Stamp | None:
    is_stamped = is_output(profile) and len(profile.string_table) > 1
    return _parse(profile.string_table[-2]) if is_stamped else None


def stamp_at_end(message: bytes) -> Stamp | None:
    """Returns the stamp that ends an uncompressed pprof output, or None if it has no valid one."""
    last = b"\x32%c%b" % (len(OUTPUT_MARK), OUTPUT_MARK)  # a string's tag and size
    is_ours = message.endswith(last)
    return _parse(message[max(message.rfind(_PREFIX), 0) : -len(last)]) if is_ours else None


def stamp_of_report(page: bytes) -> Stamp | None:
    comment = _IN_REPORT.match(page, max(page.rfind(b"<!--"), 0))
    return _parse(comment[1]) if comment else None


def _parse(data: bytes) -> Stamp | None:
    """Decodes a stamp. One that is damaged, of a later format or without inputs counts as none."""
    if not data.startswith(_PREFIX):
        return None
    try:
        fields = {"builds": {}, "run": "", "paths": (), **json.loads(data[len(_PREFIX) :])}
        builds = {
            binary: Naming(str(build), int(named), int(with_lines), bool(is_refused))
            for binary, (build, named, with_lines, is_refused) in fields["builds"].items()
        }
        inputs, paths = tuple(map(str, fields["inputs"])), tuple(map(str, fields["paths"]))
    except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError, RuntimeError):
        return None
    return Stamp(inputs, builds, str(fields["run"]), paths)
