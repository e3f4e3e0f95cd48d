import shutil

import pytest

from tests.support.clusters import CPU, answer, ask, files, labelled, loaded, pods, put
from tests.support.profiles import named_profile


def changes(*args):
    rows = answer("diff", *args)["functions"]
    return {row["name"]: row["flat"]["change"] for row in rows if row["flat"]["change"]}


def test_two_releases_compare_by_function(tmp_path):
    old = loaded(
        named_profile({"main;same": 5, "main;grew": 1, "main;gone": 7}), build_id="aa" * 20
    )
    new = loaded(named_profile({"main;grew": 2049, "main;same": 5}), build_id="bb" * 20)
    base, after = pods(tmp_path / "old", {"a": old}), pods(tmp_path / "new", {"a": new})
    assert changes(base, after) == {"grew": 2048, "gone": -7}
    grew, _, shrank = ask("diff", base, after).out.partition("Shrank")
    assert grew.splitlines()[-2] == "  +2.0 KiB   1 B  2.0 KiB  +2.0 KiB  grew"
    assert "gone" in shrank


@pytest.mark.parametrize(
    "spelling", ["{}", "../dump/{}", "../dump/nodes/{}", "../dump.zip/{}", "nodes/{}/heap.pprof"]
)
def test_ways_to_name_a_node(tmp_path, monkeypatch, spelling):
    heaps = {f"nodes/{n}/heap.pprof": {"f": 10**n} for n in (1, 2, 3)}
    monkeypatch.chdir(files(tmp_path / "dump", heaps))
    shutil.make_archive(tmp_path / "dump", "zip", tmp_path, "dump")
    assert changes(spelling.format(1), spelling.format(3)) == {"f": 990}


def test_pods_by_name_and_names_that_are_nothing(tmp_path):
    dump = pods(tmp_path, {"db-1": {"f": 1}, "db-10": {"f": 10}})
    assert changes(dump / "profiles" / "db-1", dump / "db-10") == {"f": 9}
    result = ask("diff", dump / "db-1", dump / "db-2")
    assert result.code == 2
    assert "db-2 is not a file, a folder or a node" in result.err
    assert "typo.pprof: no such file" in ask("diff", "typo.pprof", dump).err


def test_unequal_node_counts_are_called_out(tmp_path):
    base = pods(tmp_path / "old", {"a": {"f": 100}, "b": {"f": 100}})
    out = ask("diff", base, pods(tmp_path / "new", {"a": {"f": 150}})).out
    assert "+50 B (+50.0%)" in out
    assert "b: not compared, as the other side lacks it" in out
    out = ask("diff", base, pods(tmp_path / "renamed", {"x": {"f": 150}})).out
    assert "-50 B (-25.0%)" in out
    assert "the mean node is +50 B (+50.0%)" in out


def test_a_label_may_be_on_one_side_only(tmp_path):
    new = pods(tmp_path / "new", {"a": labelled([("f", 4, [("job", "7")]), ("g", 1, [])])})
    assert changes(pods(tmp_path / "old", {"a": {"f": 1}}), new, "--label", "job=7") == {"f": 4}


def test_equal_leaves_under_other_callers_and_equal_profiles(tmp_path):
    base, new = put(tmp_path / "a.pprof", {"x;f": 1}), put(tmp_path / "b.pprof", {"y;f": 1})
    assert "Only the callers differ" in ask("diff", base, new).out
    assert "No function differs" in ask("diff", base, base).out


def test_what_cannot_be_compared_is_refused(tmp_path):
    heap = put(tmp_path / "a.pprof", {"f": 1})
    samples = put(tmp_path / "b.pprof", named_profile({"f": 1}, CPU))
    time = put(tmp_path / "c.pprof", named_profile({"f": 1}, ("cpu", "nanoseconds")))
    assert "cannot compare heap with cpu" in ask("diff", heap, samples).err
    assert "BASE has samples/count; NEW has cpu/nanoseconds" in ask("diff", samples, time).err


def test_the_page_names_both_sides_but_no_folder_of_this_machine(tmp_path):
    base, new = pods(tmp_path / "mon", {"a": {"f": 1}}), pods(tmp_path / "tue", {"a": {"g": 2}})
    assert ask("diff", base, new, "-o", tmp_path / "d.html").code == 0
    page = (tmp_path / "d.html").read_text(encoding="utf-8")
    assert "mon → tue" in page
    assert tmp_path.name not in page


def test_a_side_may_be_a_glob_of_nodes(tmp_path, monkeypatch):
    monkeypatch.chdir(pods(tmp_path, {"a-1": {"f": 1}, "a-2": {"f": 2}, "b-1": {"f": 10}}))
    assert changes("a-*", "b-*") == {"f": 7}


def test_the_nodes_that_account_for_a_change_are_named(tmp_path):
    base = pods(tmp_path / "old", {"a": {"f": 100}, "b": {"f": 300}})
    new = pods(tmp_path / "new", {"a": {"f": 100}, "b": {"f": 301, "g": 50}, "c": {"f": 210}})
    rows = answer("diff", base, new)["by_node"]
    assert [
        (e["node"], e["change"], e["against"], e["most_in"] and e["most_in"]["name"]) for e in rows
    ] == [
        ("b", 51, "namesake", "g"),
        ("a", 0, "namesake", None),
    ]
    renamed = pods(tmp_path / "renamed", {"x": {"f": 210}, "y": {"f": 200}})
    first = answer("diff", base, renamed)["by_node"][0]
    assert (first["node"], first["change"], first["against"]) == ("x", 10, "mean")
    assert "* not in BASE" in ask("diff", base, renamed).out


def test_it_says_which_format_it_wrote(tmp_path):
    dump = pods(tmp_path / "d", {"a": {"f": 1}})
    assert "a gzipped pprof profile" in ask("diff", dump, dump, "-o", tmp_path / "x.svg").err


def test_a_crash_logs_goroutines_are_not_compared_with_a_profile(tmp_path):
    goroutine = "goroutine {} [select]:\nmain.main()\n\t/src/main.go:5 +0x1d\n\n".format
    texts = {
        "old/nodes/1/stacks.txt": goroutine(1),
        "old/nodes/2/stacks.txt": goroutine(1),
        "new/nodes/1/stacks.txt": goroutine(1),
        "new/nodes/2/stderr.log": "SIGQUIT: quit\n\n" + "".join(map(goroutine, range(1, 7))),
    }
    for path, text in texts.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    assert answer("top", tmp_path / "new", "--kind", "goroutine")["total"] == 7
    assert changes(tmp_path / "old", tmp_path / "new", "--kind", "goroutine") == {}
