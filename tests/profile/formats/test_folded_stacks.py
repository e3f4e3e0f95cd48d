"""Folded stacks as an input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.profile.formats import HEAD_BYTES, DamagedProfile, could_be_profile, folded, read
from symbolize_app.profile.formats.problems import Unsupported
from symbolize_app.util import limits
from tests.support import profiles
from tests.support.cli import record_of, symbolize
from tests.support.questions import answer, flat, totals
from tests.support.readings import weight_by_stack

NAMES = st.sampled_from(["main", "f(int, char)", "{{closure}}", "run (a.py:12)", "\udcff", "a 1"])


def test_stacks_are_root_first_and_equal_ones_add_up():
    data = b"main;parse (a.py:3);read 2\nmain 1.5\nmain;0x1f 4\nmain\t1.5\n[no stack] 8\n"
    reading = read(data)
    assert (reading.format, reading.kind) == ("folded", "cpu")
    assert weight_by_stack(reading.profile) == {
        ("read", "parse (a.py:3)", "main"): 2,
        ("main",): 3,
        (0x1F, "main"): 4,
        (): 8,
    }


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.lists(NAMES, min_size=1, max_size=4).map(tuple), st.integers(1, 2**62)))
def test_what_we_write_reads_back(stacks):
    profile = profiles.named_profile({("main", "f"): 1, **stacks})
    assert weight_by_stack(read(folded.write(profile, 0)).profile) == weight_by_stack(profile)


def test_the_last_line_needs_no_ending():
    assert weight_by_stack(read(b"main 1\nmain;f 2").profile) == {("main",): 1, ("f", "main"): 2}


def test_a_first_stack_longer_than_the_head():
    data = b"a_long_function_name;" * 400 + b"leaf 3\n"
    assert could_be_profile(data[:HEAD_BYTES])
    assert list(weight_by_stack(read(data).profile).values()) == [3]


@pytest.mark.parametrize(
    "data",
    [
        b"2026-01-02 03:04:05 retrying a;b 3\n",
        b"I260102 03:04:05 a;b 3\n",
        b'requests{path="/a;b"} 12\n',
        b'level=info msg="a;b" took 3\n',
        b"nr_free_pages 12\nnr_dirty 3\n",
        b"failed; retrying in 3\n",
        b"id;name\n1;a 2\n",
        b"var a=1;b();c();" * 400,
    ],
)
def test_other_text_is_not_taken_for_it(data):
    assert not could_be_profile(data[:HEAD_BYTES])


def test_a_name_may_hold_a_quoted_value(tmp_path):
    (tmp_path / "cpu.folded").write_text('job="a b";main;find(name="x") 3\nmain 1\n')
    assert flat(answer("top", tmp_path)) == {'find(name="x")': 3, "main": 1}


def test_what_is_refused():
    with pytest.raises(DamagedProfile, match="line 2, in the middle of a stack"):
        read(b"main;f 12\nmain;g")
    with pytest.raises(Unsupported, match="two weights"):
        read(b"main;f 12 15\nmain;g 0 3\n")
    with pytest.raises(limits.OverLimit, match="depth"):
        read(b"f;" * (limits.STACK_DEPTH + 1) + b"g 1\n")


def test_the_name_may_say_what_it_counts(tmp_path):
    (tmp_path / "stacks.folded").write_text("main;f 1\n")
    (tmp_path / "heap.folded").write_text("main;g 2\n")
    assert [row["kind"] for row in record_of(tmp_path)["profiles"]] == ["heap", "cpu"]
    assert flat(answer("top", tmp_path / "heap.symbolized.pprof.gz", "--kind", "heap")) == {"g": 2}


def test_a_merge_left_in_the_dump_is_no_node(tmp_path):
    profiles.write(
        tmp_path / "a.pprof", profiles.named_profile({"main;f": 3}, ("samples", "count"))
    )
    merged = tmp_path / "all.folded"
    for _ in range(2):
        assert symbolize("merge", tmp_path, "--format", "folded", "-o", merged).returncode == 0
    found = answer("top", tmp_path)
    assert (totals(found), found["absent"]) == ({"a": 3}, [])
    assert totals(answer("top", merged)) == {"all": 3}
