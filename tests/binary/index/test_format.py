"""The stored fixture, and indexes that are damaged behind a sound checksum."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.binary.index.format import Block, pack_columns, unpack, unpack_columns
from symbolize_app.binary.index.problems import BadIndex, IndexProblem
from symbolize_app.binary.index.reader import Index
from symbolize_app.symbolizer.engines.index import look_up, open_index
from symbolize_app.util import limits
from tests.support.fixtures import FIXTURES
from tests.support.indexes import altered, index_of
from tools.fuzz_targets import index as fuzz_target

STORED = FIXTURES / "stored" / "index-1"
SOUND = index_of(STORED / "server")
SEEDS = fuzz_target.seeds()
seeded = settings(max_examples=300, derandomize=True, deadline=None)


def test_format_1_is_still_read():
    """The file has no DWARF and no symbols. frames.json is llvm-symbolizer's, from before that."""
    expected = json.loads((STORED / "frames.json").read_text())
    index = open_index(STORED / "server")
    found = look_up(index, sorted(map(int, expected)))
    assert expected == {
        str(address): [[n.function.system_name, n.function.filename, n.line] for n in lines]
        for address, (lines, _) in found.items()
    }
    assert index.calls_among(found) == set(found)


@seeded
@given(st.lists(st.lists(st.integers(0, 2**64 - 1), max_size=9), max_size=4))
def test_columns_come_back(columns):
    assert list(map(list, unpack_columns(pack_columns(*columns), len(columns)))) == columns


def test_any_changed_or_missing_byte_is_noticed():
    for at in range(len(SOUND)):
        for data in (SOUND[:at], SOUND[:at] + bytes([SOUND[at] ^ 4]) + SOUND[at + 1 :]):
            with pytest.raises(BadIndex):
                Index(data)


@seeded
@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.integers(0, 10_000), st.binary(max_size=2)), min_size=1, max_size=3),
)
def test_damage_behind_a_sound_checksum_raises_nothing_else(seed, changes):
    data = bytearray(seed)
    for at, replacement in changes:
        data[at % len(data) : at % len(data) + 1] = replacement
    fuzz_target.run(bytes(data))


def ranges(callers):
    """One range, of the last scope."""
    zeros, last = [0] * len(callers), [len(callers) - 1]
    return [Block.of(0, pack_columns([0], last, [0], [1], zeros, callers, zeros, zeros, [0], last))]


def code_of(tables, read):
    with pytest.raises(BadIndex) as caught:
        read(Index(altered(SOUND, tables)))
    return caught.value.problem.code


def test_a_chain_must_end():
    assert len(Index(altered(SOUND, {"ranges": ranges([0, 0, 1])})).chains([5])[5]) == 2
    for callers in ([0, 1], [0, 0, 7], [0, 0] + [1] * 5000):
        code = code_of({"ranges": ranges(callers)}, lambda index: index.chains([5]))
        assert code is IndexProblem.DAMAGED


def test_a_block_is_inflated_only_to_the_size_that_it_states():
    (block,) = unpack(SOUND)[1]["symbols"]
    for size, code in (
        (block.size - 1, IndexProblem.DAMAGED),
        (limits.INDEX_BLOCK_BYTES + 1, IndexProblem.OVER_LIMIT),
    ):
        assert code_of({"symbols": [block._replace(size=size)]}, lambda ix: ix.symbols) is code
