import gzip
import struct
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.profile.formats import folded, mzfg, read
from tests.support.profiles import named_profile
from tests.support.readings import SAMPLES, rows, weight_by_stack
from tools.fuzz_targets._profiles import read_and_write

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
printable = st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=6)
names = printable | st.sampled_from([";", "\\", "\\;", "a b", "\udcff", " "])
weights = st.integers(-(2**62), 2**62)
addresses = st.lists(st.integers(2, 2**64 - 1), min_size=2, max_size=5, unique=True)
counted_stacks = st.lists(st.tuples(st.integers(1, 10**6), addresses), min_size=1, max_size=5)
MAP = "MAPPED_LIBRARIES:\n1000-2000 r-xp 00000000 00:00 0 /bin/a\n"


def profiles(frame_names):
    stacks = st.lists(frame_names, min_size=1, max_size=4).map(tuple)
    return st.dictionaries(stacks, weights, max_size=5).map(named_profile)


def words(stack):
    return " ".join(map(hex, stack))


@quick
@given(profiles(st.text() | names), st.integers(0, 3))
def test_pprof_comes_back_unchanged(profile, layers):
    data = profile.SerializeToString()
    for _ in range(layers):
        data = gzip.compress(data)
    assert read(data).profile == profile


@quick
@given(profiles(names))
def test_mzfg_comes_back_with_every_stack_and_weight(profile):
    assert weight_by_stack(read(mzfg.write(profile, 0)).profile) == weight_by_stack(profile)


@quick
@given(profiles(st.text(min_size=1) | names))
def test_any_name_is_one_frame_in_both_writers(profile):
    expected, in_folded, in_mzfg = Counter(), Counter(), Counter()
    for stack, weight in weight_by_stack(profile).items():
        expected[len(stack)] += weight
    for line in folded.write(profile, 0).decode(errors="replace").splitlines():
        in_folded[line.count(";") + 1] += int(line.rpartition(" ")[2])
    for stack, weight in weight_by_stack(read(mzfg.write(profile, 0)).profile).items():
        in_mzfg[len(stack)] += weight
    assert in_folded == in_mzfg == expected


@pytest.mark.parametrize(
    ("header", "record", "footer"),
    [
        ("threadcreate profile: total 1\n", "{n} @ {stack}\n", ""),
        ("goroutine profile: total 1\n", "{n} @ {stack}\n\n", ""),
        ("heap profile: 1: 1 [0: 0] @ heapprofile\n", "1: {n} [0: 0] @ {stack}\n", MAP),
        ("--- mutex:\ncycles/second=1000000000\n", "{n} 1 @ {stack}\n", ""),
        ("heap_v2/0\n  t*: 1: 1 [0: 0]\n", "@ {stack}\n  t*: 1: {n} [0: 0]\n", MAP),
    ],
    ids=["count", "goroutine", "heap", "contention", "jemalloc"],
)
@quick
@given(counted_stacks)
def test_text_stacks_keep_their_weight_and_point_at_the_call(header, record, footer, stacks):
    records = "".join(record.format(n=n, stack=words(stack)) for n, stack in stacks)
    profile = read((header + records + footer).encode()).profile
    assert [(values[-1], frames) for frames, values, _ in rows(profile)] == [
        (n, [address - 1 for address in stack]) for n, stack in stacks
    ]


@quick
@given(counted_stacks)
def test_cpu_stacks_keep_their_weight_and_their_leaf(stacks):
    body = [word for n, stack in stacks for word in (n, len(stack), *stack)]
    data = struct.pack(f"<{len(body) + 8}Q", 0, 3, 0, 1, 0, *body, 0, 1, 0)
    assert [(values[0], frames) for frames, values, _ in rows(read(data).profile)] == [
        (n, [leaf, *(address - 1 for address in callers)]) for n, (leaf, *callers) in stacks
    ]


@quick
@given(st.lists(st.lists(st.sampled_from(["a.f", "a.(*T[...]).g"]), min_size=1), min_size=1))
def test_every_goroutine_of_debug2_is_counted(stacks):
    goroutines = [
        f"goroutine {number} [select]:\n"
        + "".join(f"{name}({{{number:#x}}})\n\t/a.go:1 +0x1\n" for name in stack)
        + "created by a.main\n\t/a.go:2 +0x1\n"
        for number, stack in enumerate(stacks)
    ]
    profile = read("\n".join(goroutines).encode()).profile
    assert weight_by_stack(profile) == Counter(map(tuple, stacks))


@quick
@given(st.binary(min_size=1), printable)
def test_any_label_comes_back(raw, text):
    escaped = "".join(f"\\x{byte:02x}" for byte in raw) + "!"
    escaped += "".join(f"\\U{ord(letter):08x}" for letter in text)
    data = f'goroutine profile: total 1\n1 @ 0x2\n# labels: {{"k":"{escaped}"}}\n\n'
    profile = read(data.encode()).profile
    assert profile.string_table[profile.sample[0].label[0].str] == raw + b"!" + text.encode()


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
@settings(quick, max_examples=25)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), max_size=3))
def test_a_damaged_file_gives_a_valid_profile_or_a_message(path, edits):
    data = path.read_bytes()
    for where, removed, inserted in edits:
        at = int(where * len(data))
        data = data[:at] + inserted + data[at + removed :]
    read_and_write(data)
