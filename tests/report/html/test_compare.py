"""What a node is compared with: its peers, another node, a snapshot, or a diff's base."""

import pytest

from symbolize_app.profile.model import Strings
from symbolize_app.report.html import graph_data
from tests.support.clusters import loaded, pods
from tests.support.profiles import named_profile
from tests.support.services import DUMPS, SYMBOLS

MIB = 1 << 20


def heap(cache, program="worker", steady=100):
    profile = named_profile({"main;cache": cache * MIB, "main;steady": steady * MIB})
    strings = Strings(profile)
    profile.sample_type.add(type=strings.index("inuse_objects"), unit=strings.index("count"))
    for sample in profile.sample:
        sample.value.append(7)
    return loaded(profile, f"/bin/{program}", program.encode().hex().ljust(40, "1"))


def changes(report):
    return {
        name: (flat, cumulative)
        for name, flat, cumulative, *_ in report.places()
        if flat or cumulative
    }


def changes_in(diff):
    return {e["name"]: (e["flat"]["change"], e["cumulative"]["change"]) for e in diff["functions"]}


@pytest.fixture(scope="module")
def workers(make_report):
    heaps = {
        "w1": heap(90),
        "w2": heap(100),
        "w3": heap(130),
        "w4": heap(600),
        "big": heap(9000, "db"),
    }
    return make_report({f"{node}.memprof.pprof.gz": heap for node, heap in heaps.items()})


@pytest.fixture
def diff_of(tmp_path, answer, open_report):
    def make(base, new):
        sides = pods(tmp_path / "base", base), pods(tmp_path / "new", new)
        printed = answer("diff", *sides, "-o", tmp_path / "diff.html")
        return open_report(tmp_path / "diff.html"), printed

    return make


def test_an_outlier_is_compared_with_its_peers_by_its_cards_figures(workers, open_report):
    report = open_report(workers, "#kind=heap")
    assert "w4 has 700.0 MiB of heap, against a median of 200.0 MiB" in report.text(".finding")
    report.click('[data-node="w4"] .mark')
    assert report.text("#total").endswith("+500.0 MiB (+250.0%) against the median of its 3 peers")
    assert report.hover(0.1, 2) == [
        "cache",
        *("w4", "600.0 MiB (85.7%)"),
        *("the median of its 3 peers", "100.0 MiB (50.0%)"),
        *("Change", "+500.0 MiB (+500.0%)"),
    ]
    red, _, blue = report.color(0.1, 2)
    assert red > blue + 50


def test_a_saved_image_says_its_finding_filter_search_and_zoom(open_report, workers):
    report = open_report(workers)
    finding = report.text(".finding a >> nth=0")
    report.add("ignore", "steady")
    report.search("cac")
    report.zoom(0.1, 2)
    caption = report.saved_text()
    assert all(part in caption for part in ("Ignore: steady", "Search: cac", "Zoomed to cache"))
    report.click(".finding a >> nth=0")
    assert finding in report.saved_text()


def test_all_nodes_ends_a_comparison_for_good(workers, open_report):
    report = open_report(workers)
    report.click('[data-node="w1"] button')
    assert "against the median" in report.text("#total")
    report.click('[data-node=""] button')
    report.click('[data-node="w2"] button')
    assert report.text("#total") == "200.0 MiB inuse_space"


def test_a_node_against_another_has_diffs_numbers(workers, open_report, answer):
    report, dump = open_report(workers), workers.parent.parent
    report.choose(show="w1", vs="w4")
    assert changes(report) == changes_in(answer("diff", dump / "w4", dump / "w1"))
    red, _, blue = report.color(0.1, 2)
    assert blue > red + 50


def test_captures_of_different_lengths_are_compared_as_rates(make_report, open_report, answer):
    def cpu(seconds, busy):
        profile = named_profile({"main;spin": seconds * busy * 10**8}, ("cpu", "nanoseconds"))
        profile.duration_nanos = seconds * 10**9
        return profile

    path = make_report({"a.cpuprof.pprof.gz": cpu(3, 4), "b.cpuprof.pprof.gz": cpu(15, 5)})
    report, dump = open_report(path, "#show=b&vs=node:a"), path.parent.parent
    assert changes(report) == changes_in(answer("diff", dump / "a", dump / "b"))
    assert "(+25.0%)" in report.text("#total")
    assert "scaled to 15.0 s" in report.text("#remark")


def test_a_diff_has_diffs_numbers_and_follows_the_sample_type(diff_of):
    report, printed = diff_of(
        {"a": heap(50), "b": heap(70), "c": b""}, {"a": heap(90), "b": heap(60, steady=0)}
    )
    assert changes(report) == changes_in(printed)
    assert report.rows(".row") == [(e["function"], e["weight"]) for e in printed["breakdown"]] != []
    report.click("#with-libraries")
    assert changes(report) == changes_in(printed)
    assert "Missing: c." in report.text(".notice")
    report.choose(type="inuse_objects")
    assert report.text("#total") == "28 inuse_objects, no change against Base"
    assert "inuse_space" not in report.text("header") + report.text("aside")
    assert "MiB" not in report.text(".workspace")


@pytest.mark.parametrize(
    ("names", "changed", "baseline"),
    [("ab", [40, 10], "Base: b"), ("xy", [30, 20], "the mean of Base's 2 nodes")],
)
def test_a_diffs_node_is_compared_with_its_namesake_else_the_mean(
    diff_of, names, changed, baseline
):
    report, printed = diff_of(
        {"a": heap(50), "b": heap(70)}, dict(zip(names, [heap(90), heap(80)]))
    )
    expected = {change["node"]: change["change"] for change in printed["by_node"]}
    assert expected == {node: size * MIB for node, size in zip(names, changed)}
    for node, change in expected.items():
        report.click(f'[data-node="{node}"] button')
        assert changes(report)["cache"] == (change, change)
        assert report.rows(f'[data-node="{node}"]')[0][1] == change
    assert report.text("#total").endswith(f"against {baseline}")


@pytest.mark.parametrize(
    ("base", "new", "change"), [("ab", "abc", 20), ("abc", "ab", 20), ("ab", "xyz", 80)]
)
def test_a_diff_of_unequal_clusters_has_one_answer(diff_of, base, new, change):
    report, printed = diff_of(dict.fromkeys(base, heap(50)), dict.fromkeys(new, heap(60)))
    assert changes(report) == changes_in(printed)
    assert changes(report)["cache"] == (change * MIB, change * MIB)
    assert ("not compared" in report.text("#nodes")) == ("c" in base + new)


def test_a_dump_does_not_differ_from_itself_with_one_profile_cut(diff_of):
    whole = dict.fromkeys("abc", heap(50))
    report, printed = diff_of({**whole, "c": whole["c"].SerializeToString()[:-9]}, whole)
    assert changes(report) == changes_in(printed) == {}
    assert report.text("#total") == "300.0 MiB inuse_space, no change against Base"


def test_the_chart_has_times_and_values_and_follows_the_keyboard(make_report, open_report):
    series = {f"heapprof/memprof.2026-01-02T03_0{n}_00.pprof": heap(n) for n in (1, 2, 3)}
    path = make_report({f"nodes/1/{name}": profile for name, profile in series.items()})
    report = open_report(path, "#kind=heap")
    assert report.text("#nodes .chart").endswith("03:01:00 UTC: 101.0 MiB 03:03:00 UTC: 103.0 MiB")
    assert report.page.locator("#nodes [role=slider]").bounding_box()["height"] >= 70
    report.page.focus("#nodes [role=slider]")
    report.press("ArrowLeft")
    assert report.total() == 102 * MIB
    report.press("Shift+ArrowLeft")
    assert "+1.0 MiB (+1.0%) against snapshot 1" in report.text("#total")


def test_a_click_on_the_chart_shows_a_snapshot_and_a_drag_compares_two(
    service_report, open_report, assert_equals_top, answer
):
    dump, path = service_report("cpp-leak-everywhere")
    report = open_report(path, "#kind=heap&libraries=1")

    def point(number):
        return f'[data-node="2"] [data-number="{number}"] rect'

    report.click(point(2))
    assert_equals_top(report, dump, "--node=2", "--at=2")
    assert report.text('[data-node="2"] .clamped') == "snapshot 2"
    report.page.drag_and_drop(point(4), point(1))
    report.settle()
    assert changes(report) == changes_in(answer("diff", f"{dump}/2@1", f"{dump}/2@4"))
    report.page.click(point(3), modifiers=["Shift"])
    report.settle()
    assert changes(report) == changes_in(answer("diff", f"{dump}/2@3", f"{dump}/2@4"))
    report.choose(show="All nodes", at="each node's first snapshot")
    assert_equals_top(report, dump, "--at=first")


def test_snapshots_are_thinned_out_and_the_page_says_so(
    tmp_path, monkeypatch, run_offline, open_report, answer
):
    monkeypatch.setattr(graph_data, "MAX_VALUES", 1)
    dump = DUMPS["cpp-leak-alone"].copy_to(tmp_path)
    run_offline(dump, "--symbols", SYMBOLS)
    (node,) = answer("top", dump, "--over-time")["nodes"]
    report = open_report(next(dump.rglob("*.html")), "#at=first")
    kept = report.page.locator("#nodes [data-number]").count()
    assert 2 <= kept < len(node["snapshots"])
    assert f"it has {kept} of the {len(node['snapshots'])} snapshots" in report.text("#remark")
    assert report.total() == node["snapshots"][0]["total"]


def test_a_frame_is_as_wide_as_its_figures_whatever_one_peer_has(make_report, open_report):
    heaps = {"a": heap(10), "b": heap(10), "c": heap(10, steady=900), "d": heap(300)}
    path = make_report({f"{node}.memprof.pprof.gz": heap for node, heap in heaps.items()})
    report = open_report(path, "#show=d&vs=peers")
    assert [report.hover(share, 2)[0] for share in (0.74, 0.76)] == ["cache", "steady"]


def test_rounding_is_not_among_the_first_changes(make_report, open_report):
    heaps = {"a": {"main;leak": 0, "main;same": MIB}, "b": {"main;leak": MIB, "main;same": MIB + 1}}
    path = make_report({f"{node}.memprof.pprof.gz": heap for node, heap in heaps.items()})
    report = open_report(path, "#show=b&vs=node:a")
    assert [name for name, *_ in report.rows("#places tbody tr")] == ["leak"]
