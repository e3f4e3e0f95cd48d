from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.analysis import filters
from symbolize_app.analysis.diff import Diff, diff_profile
from symbolize_app.analysis.hidden import without_hidden
from symbolize_app.analysis.load import load_cluster
from symbolize_app.analysis.merge import merged_profile
from symbolize_app.analysis.sites import Sites
from symbolize_app.analysis.top import top
from symbolize_app.profile import formats
from symbolize_app.profile.model import to_gzip
from symbolize_app.record import ProfileRecord, RunRecord, Status
from symbolize_app.run import NamedProfile, Run
from tests.support.clusters import labelled, loaded, weight_by_node_and_stack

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


def cluster_of(dump, sites=None):
    """Odd and even nodes run different builds, and each has its own load address."""

    def named(node):
        def read():
            build_id = f"{int(node) % 2}1" * 20
            return loaded(labelled(dump[node]), build_id=build_id, start=int(node) << 24), {}

        return NamedProfile(ProfileRecord(node, node, "heap", Status.OK), "pprof", 0, read)

    profiles = list(map(named, dump))
    record = RunRecord([each.record for each in profiles])
    return load_cluster(Run("dump", record, profiles, lambda *_: ""), "heap", sites)


def total(dump, keep=lambda labels: True):
    return sum(weight for own in dump.values() for _, weight, labels in own if keep(labels))


@seeded
@given(dumps)
def test_a_merge_keeps_the_weight_of_every_stack_of_every_node(dump):
    profile = formats.read(to_gzip(merged_profile(cluster_of(dump)))).profile
    expected = {(node, ";".join(s)): weight for node, own in dump.items() for s, weight, _ in own}
    assert weight_by_node_and_stack(profile) == expected


@seeded
@given(dumps)
def test_top_adds_up_with_and_without_hidden_frames(dump):
    cluster = cluster_of(dump)
    for view in (without_hidden(cluster), cluster):
        result = top(view, cluster.sample_type())
        assert sum(result.overall.flat.values()) == result.overall.total == total(dump)
    expected = Counter()
    for stack, weight, _ in (sample for own in dump.values() for sample in own):
        expected.update(dict.fromkeys(stack or ["[no stack]"], weight))
    assert {n: w for n, w in result.overall.cumulative.items() if w} == {
        name: weight for name, weight in expected.items() if weight
    }


@seeded
@given(dumps)
def test_a_label_counts_a_sample_once_however_often_it_is_repeated(dump):
    dump = {**dump, "5": [(("f",), 1, [("job", "a")])]}
    (kept,) = filters.only_labels([cluster_of(dump)], [filters.parse_label("job=a")])
    expected = total(dump, lambda labels: ("job", "a") in labels)
    assert top(kept, kept.sample_type()).overall.total == expected


@seeded
@given(dumps, dumps)
def test_a_diff_adds_up_to_the_difference(before, after):
    sites = Sites()
    base, new = cluster_of(before, sites), cluster_of(after, sites)
    sample_type, expected = new.sample_type(), total(after) - total(before)
    diff = Diff(top(base, sample_type), top(new, sample_type))
    assert sum(each.flat.change for each in diff.changes()) == expected
    assert sum(each.value[0] for each in diff_profile(base, new, sample_type).sample) == expected
