"""What holds for every text format."""

import codecs
import gzip
import re

import pytest

from symbolize_app.profile.formats import HEAD_BYTES, DamagedProfile, could_be_profile, read
from tests.support.readings import SAMPLES, rows

TEXTS = sorted([*SAMPLES.glob("*.txt"), *SAMPLES.glob("*.mzfg")])
SAVED_AS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "UTF-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE": lambda data: codecs.BOM_UTF16_BE + data.decode().encode("utf-16-be"),
    "blank lines after": lambda data: data + b"\n \n\t\n ",
    "blank lines before": lambda data: b"\n\n" + data,
    "no last line ending": lambda data: data.rstrip(),
    "trailing spaces": lambda data: data.replace(b"\n", b" \n"),
    "tabs as spaces": lambda data: data.expandtabs(),
    "no-break spaces": lambda data: data.replace(b" ", "\xa0".encode()),
    "coloured": lambda data: re.sub(rb".+", lambda line: b"\x1b[32m%s\x1b[0m" % line[0], data),
    "gzipped": gzip.compress,
}
every_text = pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.name)


@every_text
def test_how_it_was_saved_makes_no_difference(path):
    data = path.read_bytes()
    for name, save in SAVED_AS.items():
        assert could_be_profile(save(data)[:HEAD_BYTES]), name
        assert read(save(data)) == read(data), name


@every_text
def test_a_cut_says_where_it_ends_or_changes_no_stack(path):
    """Some formats cannot show a cut between two records. What is read must still be right."""
    data = path.read_bytes()
    if path.suffix == ".mzfg":  # without its symbols, a stack is still right
        data = data[: data.index(b"\n0x10 main")]
    whole = [frames for frames, *_ in rows(read(data).profile)]
    refused = 0
    sizes = range(75, len(data), len(data) // 150 + 1)
    for size in sizes:
        try:
            stacks = [frames for frames, *_ in rows(read(data[:size]).profile)]
        except DamagedProfile as error:
            line = len(data[:size].splitlines())
            assert re.match(f"truncated: it ends at line {line},", str(error)), size
            refused += 1
        else:
            assert all(stack in whole for stack in stacks), size
    assert refused > len(sizes) / 2
