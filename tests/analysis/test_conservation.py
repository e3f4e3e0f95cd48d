"""No operation on the sample table makes or loses weight."""

import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clusters import answer, labelled, loaded, pods, weight_by_node_and_stack
from tests.support.profiles import read

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)

stacks = st.lists(st.sampled_from(["f", "g", "h", "malloc", "std::new"]), max_size=6).map(tuple)
jobs = st.lists(st.tuples(st.just("job"), st.sampled_from("ab")), max_size=3)
samples = st.lists(
    st.tuples(stacks, st.integers(-(2**40), 2**40), jobs),
    min_size=1,
    max_size=6,
    unique_by=lambda s: s[0],
)
dumps = st.dictionaries(st.sampled_from("1234"), samples, min_size=1)


@contextmanager
def folder_of(dump):
    """Odd and even nodes run different builds, and each has its own load address."""

    def heap(node):
        return loaded(
            labelled(dump[node]), build_id=f"{int(node) % 2}1" * 20, start=int(node) << 24
        )

    with tempfile.TemporaryDirectory() as scratch:
        yield pods(Path(scratch, "dump"), {node: heap(node) for node in dump})


def total(dump, keep=lambda labels: True):
    return sum(weight for own in dump.values() for _, weight, labels in own if keep(labels))


@seeded
@given(dumps)
def test_a_merge_keeps_the_weight_of_every_stack_of_every_node(dump):
    with folder_of(dump) as folder:
        answer("merge", folder, "-o", folder.parent / "m.pb.gz")
        profile = read(folder.parent / "m.pb.gz")
    expected = {(node, ";".join(s)): weight for node, own in dump.items() for s, weight, _ in own}
    assert weight_by_node_and_stack(profile) == expected


@seeded
@given(dumps)
def test_top_adds_up_however_it_is_shown(dump):
    views = [["--own-code"], ["--by=line"], ["--by=file"], ["--by=package"], [], ["--all-frames"]]
    with folder_of(dump) as folder:
        for options in views:
            result = answer("top", folder, *options)
            assert sum(row["flat"] for row in result["functions"]) == result["total"] == total(dump)
    expected = Counter()
    for stack, weight, _ in (sample for own in dump.values() for sample in own):
        expected.update(dict.fromkeys(stack or ["[no stack]"], weight))
    assert {row["name"]: row["cumulative"] for row in result["functions"] if row["cumulative"]} == {
        name: weight for name, weight in expected.items() if weight
    }


@seeded
@given(dumps)
def test_a_label_counts_a_sample_once_however_often_it_is_repeated(dump):
    dump = {**dump, "5": [(("f",), 1, [("job", "a")])]}
    with folder_of(dump) as folder:
        result = answer("top", folder, "--label", "job=a")
    assert result["total"] == total(dump, lambda labels: ("job", "a") in labels)


@seeded
@given(dumps, dumps)
def test_a_diff_adds_up_to_the_difference_of_the_nodes_that_both_sides_have(before, after):
    with folder_of(before) as base, folder_of(after) as new:
        result = answer("diff", base, new, "-o", new.parent / "d.pb.gz")
        written = read(new.parent / "d.pb.gz")
    if shared := before.keys() & after.keys():
        before, after = ({node: side[node] for node in shared} for side in (before, after))
    expected = total(after) - total(before)
    assert sum(row["flat"]["change"] for row in result["functions"]) == expected
    assert sum(each.value[0] for each in written.sample) == expected
