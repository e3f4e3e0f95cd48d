import os

import pytest

from symbolize_app.profile.model import Strings, sample_types, text
from tests.support.clusters import (
    answer,
    ask,
    files,
    flat,
    labelled,
    labels_of,
    loaded,
    pods,
    totals,
    weight_by_node_and_stack,
)
from tests.support.profiles import named_profile, read


def merged(dump, *options):
    output = dump.parent / "merged.pb.gz"
    result = ask("merge", dump, "-o", output, *options)
    assert result.code == 0, result.err
    return read(output)


def test_one_build_at_two_load_addresses_shares_its_locations(tmp_path):
    heaps = {
        pod: loaded(named_profile({"main;f": weight}), start=start)
        for pod, weight, start in [("a", 1, 0x10000), ("b", 2, 0x7F0000)]
    }
    profile = merged(pods(tmp_path / "d", heaps))
    assert weight_by_node_and_stack(profile) == {("a", "main;f"): 1, ("b", "main;f"): 2}
    assert [each.address for each in profile.location] == [0x10010, 0x10020]
    assert [each.memory_start for each in profile.mapping] == [0x10000]


@pytest.mark.parametrize("build_ids", [("aa" * 20, "bb" * 20), ("", ""), ("aa" * 20, "aa" * 20)])
def test_one_address_keeps_the_name_that_each_node_gave_it(tmp_path, build_ids):
    heaps = {
        pod: loaded(named_profile({f"main;{pod}": 1}), build_id=build_id)
        for pod, build_id in zip(("old", "new"), build_ids)
    }
    profile = merged(pods(tmp_path / "d", heaps))
    assert weight_by_node_and_stack(profile) == {("old", "main;old"): 1, ("new", "main;new"): 1}


def test_saved_stacks_stay_whole(tmp_path):
    stack = "main;malloc;prof_backtrace_impl"
    assert weight_by_node_and_stack(merged(pods(tmp_path / "d", {"a": {stack: 5}}))) == {
        ("a", stack): 5
    }


def test_units_are_reconciled_and_what_cannot_merge_is_named(tmp_path):
    units = {"a": "nanoseconds", "b": "milliseconds", "c": "cycles"}
    dump = {f"{pod}.cpuprof.pprof": named_profile({"f": 2}, ("cpu", units[pod])) for pod in units}
    profile = merged(files(tmp_path / "d", dump))
    assert sample_types(profile) == [("cpu", "nanoseconds")]
    assert weight_by_node_and_stack(profile) == {("a", "f"): 2, ("b", "f"): 2_000_000}
    assert [text(profile, each) for each in profile.comment[:2]] == [
        "symbolize merge: cpu, 2 of 3 nodes",
        "absent node c: c.cpuprof.pprof has cpu/cycles, which cannot be added to cpu/nanoseconds",
    ]


def test_a_programs_own_node_label_is_kept_apart_and_repeats_are_dropped(tmp_path):
    heap = labelled([("f", 1, [("node", "mine"), ("annotation", "t"), ("annotation", "t")])])
    profile = merged(pods(tmp_path / "d", {"a": heap}))
    expected = [("node", "a"), ("exported_node", "mine"), ("annotation", "t")]
    assert labels_of(profile, profile.sample[0]) == expected


def test_the_header_is_kept_but_not_comments_tied_to_a_mapping(tmp_path):
    heap = named_profile({"f": 1})
    heap.comment.extend(map(Strings(heap).index, ["hello", "executableInfo=3;0;0"]))
    heap.drop_frames = Strings(heap).index("malloc")
    profile = merged(pods(tmp_path / "d", {"a": heap, "b": heap}))
    assert text(profile, profile.drop_frames) == "malloc"
    assert [text(profile, each) for each in profile.comment][3:] == ["hello"]


def test_a_filtered_merge_holds_nothing_of_the_other_samples(tmp_path):
    heap = labelled([("mine", 1, [("job", "1")]), ("theirs", 2, [("job", "secret")])])
    strings = merged(pods(tmp_path / "d", {"a": heap}), "--label", "job=1").string_table
    assert b"only samples with job=1" in strings
    assert not {b"theirs", b"secret"} & set(strings)


def test_folded_stacks_and_mzfg(tmp_path):
    dump = pods(tmp_path / "d", {"a": {("main", "x;y"): 1}, "b": {("main", "x;y"): 2}})
    ask("merge", dump, "-o", tmp_path / "out.folded")
    assert (tmp_path / "out.folded").read_text() == "main;x:y 3\n"
    ask("merge", dump, "-o", tmp_path / "out.txt", "--format", "mzfg")
    assert flat(answer("top", tmp_path / "out.txt")) == {"x;y": 3}
    assert flat(answer("top", tmp_path / "out.txt", "--label", "annotation=b")) == {"x;y": 2}


def test_a_weight_past_64_bits_is_an_error(tmp_path):
    heap = named_profile({"f": 2**62}, ("inuse_space", "megabytes"))
    result = ask("merge", pods(tmp_path / "d", {"a": heap}), "-o", tmp_path / "m")
    assert result.code == 1
    assert "64 bits" in result.err


@pytest.mark.parametrize("command", ["merge", "diff", "ticket"])
@pytest.mark.parametrize("named", ["folder", "file"])
def test_an_input_is_never_overwritten(tmp_path, command, named):
    profile = pods(tmp_path, {"a": {"f": 1}}) / "profiles" / "a.memprof.pprof.gz"
    before = profile.read_bytes()
    paths = [tmp_path if named == "folder" else profile] * (2 if command == "diff" else 1)
    result = ask(command, *paths, "-o", tmp_path / "profiles" / ".." / "profiles" / profile.name)
    assert result.code == 2
    assert "is one of the inputs" in result.err
    assert profile.read_bytes() == before


def test_a_destination_that_is_no_file_is_refused(tmp_path):
    dump = pods(tmp_path, {"a": {"f": 1}})
    assert "is not a file" in ask("merge", dump, "-o", tmp_path).err
    assert "does not exist" in ask("merge", dump, "-o", tmp_path / "no" / "m").err
    assert totals(answer("merge", dump, "-o", tmp_path / "m")) == {"a": 1}


def test_an_input_is_told_by_identity_and_not_by_name(tmp_path):
    mon, tue = (
        files(tmp_path / day / "debug", {"nodes/1/heap.pprof": {"f": 1}}) for day in ("mon", "tue")
    )
    heap = mon / "nodes/1/heap.pprof"
    before = heap.read_bytes()
    os.link(heap, tmp_path / "linked")
    for output in (heap, tmp_path / "linked"):
        assert ask("merge", mon, tue, "-o", output).code == 2
    assert heap.read_bytes() == before
    namesake = files(tmp_path / "out", {"nodes/1/heap.pprof": b"old"}) / "nodes/1/heap.pprof"
    assert ask("merge", mon, "-o", namesake).code == 0


def test_a_filtered_merge_has_no_gaps_in_its_ids(tmp_path):
    heap = labelled([(f"main;f{n}", 1, [("job", str(n % 3))]) for n in range(9)])
    for option in ("--label=job=2", "--focus=f[58]", "--hide=f[0-6]"):
        profile = merged(pods(tmp_path / "d", {"a": loaded(heap)}), option)
        assert 1 < len(profile.location) < 6
        for records in (profile.location, profile.function, profile.mapping):
            assert [each.id for each in records] == list(range(1, len(records) + 1))


def test_a_node_with_a_colon_in_its_name_reads_back_once(tmp_path):
    ask("merge", pods(tmp_path / "d", {"a: b": {"f": 1}}), "-o", tmp_path / "m.pb.gz")
    assert totals(answer("top", tmp_path / "m.pb.gz")) == {"a: b": 1}


def test_more_locations_than_two_bytes_can_number(tmp_path):
    stacks = {(f"f{n}", f"g{n}"): n for n in range(1, 33_000)}
    profile = merged(pods(tmp_path / "d", {"a": {"f1;g1": 5}, "b": stacks}))
    expected = {("b", ";".join(stack)): weight for stack, weight in stacks.items()}
    assert weight_by_node_and_stack(profile) == {("a", "f1;g1"): 5, **expected}
