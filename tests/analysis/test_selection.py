import gzip
import shutil

import pytest

from tests.support.clusters import CPU, answer, ask, files, flat, pods, totals
from tests.support.profiles import named_profile, read

SNAPSHOT = "nodes/{}/heapprof/memprof.2026-01-02T{:02}_00_00.000.{}.pprof"


def taken_at(seconds, stacks):
    profile = named_profile(stacks)
    profile.time_nanos = seconds * 10**9
    return profile


def test_the_current_heap_counts_even_when_a_snapshot_is_newer(tmp_path):
    dump = {
        "nodes/1/heap.pprof": taken_at(10, {"current": 1}),
        "nodes/1/allocs.pprof": taken_at(30, {"allocs": 50}),
        SNAPSHOT.format(1, 3, 0): taken_at(20, {"snapshot": 100}),
    }
    assert flat(answer("top", files(tmp_path, dump))) == {"current": 1}


def test_the_newest_snapshot_stands_in_and_the_choice_is_printed(tmp_path):
    dump = {
        "nodes/1/heap.pprof": b"",
        SNAPSHOT.format(1, 3, 999): {"old": 100},
        SNAPSHOT.format(1, 4, 1): {"new": 7},
        "nodes/2/heap.pprof": {"current": 1},
    }
    result = ask("merge", files(tmp_path / "d", dump), "-o", tmp_path / "m.pb.gz")
    assert f"{SNAPSHOT.format(1, 4, 1)}  the newest snapshot" in result.err
    assert "node 2  nodes/2/heap.pprof" in result.err
    assert "8 B on 2 of 2 nodes" in result.out
    assert "node 1: heap.pprof was skipped: the file is empty" in result.out


@pytest.fixture
def with_gaps(tmp_path):
    cut = gzip.compress(named_profile({"f": 1}).SerializeToString())[:-12]
    dump = {
        "nodes/1/heap.pprof": {"main;f": 10},
        "nodes/1/cpu.pprof.err.txt": "busy",
        "nodes/2/heap.pprof": b"",
        "nodes/3.skipped": "",
        "nodes/4/heap.pprof.err.txt": "connection refused",
        "nodes/5/cpu.pprof": named_profile({"spin": 3}, CPU),
        "nodes/10/heap.pprof": cut,
    }
    return files(tmp_path / "dump", dump)


@pytest.mark.parametrize("command", ["top", "merge", "diff", "goroutines"])
def test_every_view_names_the_absent_nodes(with_gaps, tmp_path, command):
    extra = {"merge": ["-o", tmp_path / "m"], "diff": [with_gaps], "goroutines": ["--kind=heap"]}
    arguments = [command, with_gaps, *extra.get(command, [])]
    result = ask(*arguments)
    assert result.code == 1
    assert "1 of 6 nodes" in result.out
    for line in [
        "node 2: heap.pprof was skipped: the file is empty",
        "node 3: skipped when the dump was taken",
        "node 4: heap.pprof was not collected: connection refused",
        "node 5: no heap profile",
        "node 10: heap.pprof failed: ",
    ]:
        assert line in result.out
    assert "busy" not in result.out
    errors = answer(*arguments)["errors"]
    assert list(dict.fromkeys(each["node"] for each in errors)) == ["2", "3", "4", "5", "10"]


def test_a_merge_read_back_has_the_same_nodes_and_the_same_gaps(with_gaps, tmp_path):
    files(with_gaps, {"nodes/6/heap.pprof": {"main;g": 4}})
    merged = tmp_path / "merged.pprof.gz"
    ask("merge", with_gaps, "-o", merged)
    profile = read(merged)
    assert b"heap, 2 of 7 nodes" in profile.string_table[profile.comment[0]]
    before, after = answer("top", with_gaps), answer("top", merged)
    for field in ("functions", "absent", "errors"):
        assert after[field] == before[field]
    assert totals(after) == {"1": 10, "6": 4}
    assert totals(answer("top", merged, "--node", "6")) == {"6": 4}
    assert totals(answer("top", merged, with_gaps)) == {"1": 10, "6": 4}


def test_a_merge_left_in_the_dump_is_not_counted_and_can_be_written_again(tmp_path):
    dump = pods(tmp_path, {"a": {"f": 1}, "b": {"f": 2}})
    for _ in range(2):
        assert answer("merge", dump, "-o", dump / "profiles" / "all.pprof.gz")["total"] == 3


def test_the_failure_of_another_kind_or_node_does_not_change_the_exit_code(with_gaps):
    assert ask("top", with_gaps, "--node", "1").code == 0
    result = ask("top", with_gaps, "--kind", "cpu")
    assert result.code == 0
    assert "node 1: cpu.pprof was not collected: busy" in result.out


def test_a_dump_with_cpu_profiles_alone_needs_no_kind(tmp_path):
    dump = files(tmp_path, {"profiles/a.cpuprof.pprof.gz": named_profile({"spin": 3}, CPU)})
    report = answer("top", dump)
    assert (report["kind"], totals(report)) == ("cpu", {"a": 3})
    result = ask("top", dump, "--kind", "heap")
    assert (result.code, result.out) == (2, "")
    assert "--kind can be cpu" in result.err


def test_kinds_are_merged_apart(tmp_path):
    dump = pods(tmp_path, {"a": {"f": 100}, "b": {"f": 200}})
    files(dump, {f"profiles/{p}.cpuprof.pprof.gz": named_profile({"f": 3}, CPU) for p in "ab"})
    assert answer("top", dump)["total"] == 300
    assert answer("top", dump, "--kind", "cpu")["total"] == 6
    assert "--kind also takes cpu" in ask("top", dump).err


def test_a_default_kind_that_is_passed_over_is_mentioned(with_gaps):
    shutil.rmtree(with_gaps / "nodes" / "1")
    result = ask("top", with_gaps)
    assert result.out.startswith("cpu")
    assert "no heap profile can be used" in result.err
    failure = ask("top", with_gaps, "--kind", "heap")
    assert failure.code == 1
    assert "node 10: heap.pprof failed" in failure.err


@pytest.mark.parametrize("names", [("a.pprof", "b.pprof"), ("x/heap.pprof", "y/heap.pprof")])
def test_unrelated_files_are_nodes_of_their_own(tmp_path, names):
    files(tmp_path, dict(zip(names, [{"f": 1}, {"f": 2}])))
    assert sorted(totals(answer("top", *(tmp_path / name for name in names))).values()) == [1, 2]


def test_a_current_profile_that_does_not_count_is_named(tmp_path):
    dumps = [
        files(tmp_path / day, {"nodes/1/heap.pprof": taken_at(seconds, {day: seconds})})
        for seconds, day in enumerate(("mon", "tue"), 1)
    ]
    result = ask("top", *dumps)
    assert "2 B on 1 of 1 node" in result.out
    assert "tue/nodes/1/heap.pprof  in place of mon/nodes/1/heap.pprof" in result.err


def test_an_error_belongs_to_the_kind_of_its_file_whatever_its_cause_says(tmp_path):
    dump = pods(tmp_path, {"heap-1": {"f": 1}})
    files(dump, {"profiles/heap-1.cpuprof.pprof.gz.err.txt": "the heap profiler is running"})
    assert answer("top", dump)["errors"] == []
