"""Reads and writes Materialize's flame graph text, which has a header, stacks and symbols:

mz_fg_version: 1

0x10;0x20; 12.5 worker-1

0x20 outer;inlined;
"""

from __future__ import annotations

import re
from itertools import count, takewhile

from symbolize_app.binary.frames import Frame
from symbolize_app.profile import model
from symbolize_app.profile.formats.builder import Builder, Reading, Rounder
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.folded import names_by_location, one_line
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, starts_with
from symbolize_app.profile.formats.problems import FormatProblem, NotAProfile
from symbolize_app.profile.model import Profile, Sample
from symbolize_app.profile.table import Label
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count, check_stack_depth
from symbolize_app.util.problems import Problem
from symbolize_app.util.utf8 import encode

ANNOTATION = "annotation"  # the key of the one label that the format holds
_VERSION, _BYTES, _TYPE, _WRITER = "mz_fg_version", "display_bytes", "sample_type", "written_by"
_US = "symbolize"
_OUR_COMMENT = re.compile(r"comment [0-9]+")

recognizes = starts_with(rf"(?:[^:\n]+: .*\n)*{_VERSION}: ")
_STACK = re.compile(rf"((?:{ADDRESS};)*) ?(-?{NUMBER})(\.[0-9]*)?(?: (.*))?")
_SYMBOL = re.compile(rf"({ADDRESS}) (.*;)")
_NAME = re.compile(r"([^\\;]*(?:\\.[^\\;]*)*);")
_ESCAPES = str.maketrans({"\\": "\\\\", ";": "\\;"})
_ESCAPE = re.compile(r"\\([\\;])")


def read(content: Content) -> Reading:
    lines = Lines(content.whole())
    header = _read_header(lines)
    builder = Builder.of(_value_type(header))
    for key, value in header.items():
        if key not in (_VERSION, _BYTES, _TYPE, _WRITER):
            builder.comment(value if _OUR_COMMENT.fullmatch(key) else f"{key}: {value}")
    _read_stacks(lines, builder)
    _read_symbols(lines, builder)
    if header.get(_WRITER) == _US:
        builder.profile.string_table.append(model.OUTPUT_MARK)
    return builder.finish("mzfg", problems=[Problem(FormatProblem.NO_MAPPINGS)])


def _read_header(lines: Lines) -> dict[str, str]:
    header = {}
    lines.peek()
    for line in lines:
        if not line:
            break
        key, colon, value = line.partition(":")
        if not colon:
            raise lines.unexpected("a header line")
        header[key] = value.strip()
        check_count(len(header), limits.PROFILE_RECORDS, "records")
    else:
        raise lines.cut("inside its header")
    if header.get(_VERSION) != "1":
        raise NotAProfile("an .mzfg file of a version other than 1; look for a newer symbolize")
    return header


def _value_type(header: dict[str, str]) -> tuple[str, str]:
    if _TYPE in header:
        name, _, unit = header[_TYPE].rpartition("/")
        return name, unit
    # Materialize's downloaded heap profiles have the allocator's statistics, but no display_bytes.
    is_heap = _BYTES in header or "Allocated" in header
    return ("inuse_space", "bytes") if is_heap else ("samples", "count")


def _read_stacks(lines: Lines, builder: Builder) -> None:
    rounded = Rounder()
    for line in takewhile(bool, lines):
        match = _STACK.fullmatch(line)
        if not match or lines.unfinished:  # the weight may have lost digits
            raise lines.unexpected("a stack")
        stack, whole, fraction, annotation = match.groups()
        addresses = [int(word, 16) for word in stack.split(";")[-2::-1]]
        value = rounded(float(whole + fraction)) if fraction else int(whole)
        labels = [Label(ANNOTATION, annotation)] if annotation else []
        builder.sample(builder.bare(addresses), [value], labels)


def _read_symbols(lines: Lines, builder: Builder) -> None:
    while lines.peek():
        address, escaped = lines.expect(_SYMBOL, "an address and its names").groups()
        names, position = [], 0
        while name := _NAME.match(escaped, position):
            names.append(_ESCAPE.sub(r"\1", name[1]))
            check_stack_depth(len(names))
            position = name.end()
        if position != len(escaped):
            raise lines.unexpected("an address and its names")
        builder.name(int(address, 16), tuple(Frame(name) for name in reversed(names) if name))


def write(profile: Profile, column: int) -> bytes:
    """Returns value column `column` as .mzfg text, without zeros or any label but `annotation`."""
    names = names_by_location(profile)
    addresses = _distinct_addresses(profile, names)
    frames = {location: f"{address:#x};" for location, address in addresses.items()}
    stacks = [
        f"{''.join(map(frames.__getitem__, sample.location_id[::-1]))} {value}"
        + _annotation(profile, sample)
        for sample in profile.sample
        if (value := sample.value[column])
    ]
    symbols = [
        f"{address:#x} " + "".join(f"{name.translate(_ESCAPES)};" for name in chain)
        for address, chain in sorted({addresses[key]: names[key] for key in names}.items())
        if chain
    ]
    lines = [*_header(profile, column), "", *stacks, *([""] if symbols else []), *symbols]
    return encode("".join(f"{line}\n" for line in lines))


def _header(profile: Profile, column: int) -> list[str]:
    name, unit = model.sample_types(profile)[column]
    header = {_VERSION: "1", _WRITER: _US, _TYPE: f"{name}/{unit}"}
    if unit == "bytes":
        header[_BYTES] = "1"
    for number, comment in enumerate(profile.comment, 1):
        header[f"comment {number}"] = model.text(profile, comment)
    return [f"{key}: {one_line(value)}" for key, value in header.items()]


def _distinct_addresses(profile: Profile, names: dict[int, list[str]]) -> dict[int, int]:
    """Returns the address under which each location is written.

    The format finds names by address alone. Where two binaries have different names at one address,
    a named location gets an unused address.
    """
    owners = {place.address: names[place.id] for place in profile.location if not names[place.id]}
    taken = {location.address for location in profile.location}
    spare = (address for address in count(1) if address not in taken)
    return {
        location.id: location.address
        if owners.setdefault(location.address, names[location.id]) == names[location.id]
        else next(spare)
        for location in profile.location
    }


def _annotation(profile: Profile, sample: Sample) -> str:
    for label in sample.label:
        if label.str and model.text(profile, label.key) == ANNOTATION:
            return f" {one_line(model.text(profile, label.str))}"
    return ""
