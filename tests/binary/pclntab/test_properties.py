"""Small tables, written here: read back whole, and damaged."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.frames import Detail, Frame
from symbolize_app.symbolizer.engines.builtin import add_go_frames
from symbolize_app.symbolizer.verify import EngineResult
from symbolize_app.util import limits
from symbolize_app.util.problems import describe
from tools.fuzz_targets import pclntab
from tools.fuzz_targets.pclntab import TEXT, GoSource, executable

seeded = settings(max_examples=150, derandomize=True, deadline=None)
SIZES, LINES = st.integers(1, 200), st.integers(1, 100_000)
RUNS = st.tuples(
    st.tuples(SIZES, LINES, st.just(False)),
    st.lists(st.tuples(SIZES, LINES, st.booleans()), max_size=6),
)


def read(data, addresses):
    result = add_go_frames(EngineResult({}, Detail.NONE), ElfFile(io.BytesIO(data)), addresses)
    return result.chains, "; ".join(map(describe, result.losses))


@seeded
@given(st.lists(RUNS, min_size=1, max_size=5), st.sampled_from([18, 20]))
def test_every_instruction_reads_back(bodies, version):
    functions = [GoSource(b"f%d" % n, [first, *rest]) for n, (first, rest) in enumerate(bodies)]
    wanted = []
    for name, runs in functions:
        caller = Frame(name.decode(), "main.go", runs[0][1])
        for size, line, is_inlined in runs:
            inlined = (Frame("inlined", "main.go", line), caller)
            wanted += [inlined if is_inlined else (caller._replace(line=line),)] * size
    addresses = range(TEXT - 2, TEXT + len(wanted) + 2)
    assert read(executable(functions, version), addresses) == (dict(enumerate(wanted, TEXT)), "")


@seeded
@given(st.sampled_from(pclntab.seeds()), st.randoms(use_true_random=True))
def test_mutations_never_raise(seed, random):
    data = bytearray(seed)
    for _ in range(random.choice([1, 3, 30])):
        data[random.randrange(len(data))] = random.choice([0, 1, 0x80, 0xFF, random.randrange(256)])
    pclntab.run(bytes(data))


def test_a_call_inlined_into_itself_costs_only_its_function():
    functions = [GoSource(b"loop", [(4, 1, True)]), GoSource(b"sound", [(4, 2, False)])]
    chains, loss = read(executable(functions, 20), [TEXT, TEXT + 4])
    assert chains == {TEXT + 4: (Frame("sound", "main.go", 2),)}
    assert "damaged" in loss


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b"\xf1\xff\xff\xff", b"\xfa\xff\xff\xff", "Go 1.17 and earlier"),
        (b"\xf1\xff\xff\xff", b"\xf2\xff\xff\xff", "damaged"),
        (b".noptrdata", b".something", "incomplete"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(old, new, said):
    chains, loss = read(pclntab.seeds()[1].replace(old, new), [TEXT])
    assert chains == {}
    assert said in loss


def test_the_limit_is_named(monkeypatch):
    monkeypatch.setattr(limits, "UNIT_BYTES", 100)
    assert "over the limit of 100 B" in read(pclntab.seeds()[1], [TEXT])[1]
