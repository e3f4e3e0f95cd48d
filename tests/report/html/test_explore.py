"""One small cluster, explored with every control, against what `top` says of it."""

import json

import pytest

from symbolize_app.profile.model import Strings
from tests.support.profiles import named_profile

KIB = 1024
CPU = ("cpu", "nanoseconds")


def heap(cache):
    """800 KiB and the cache. Each sample has a `job` label, and a count as its second value."""
    stacks = {
        "main;serve;parse;malloc;prof_backtrace": (400, "read"),
        "main;serve;remember;malloc": (cache, "write"),
        "main;load;parse": (300, "load"),
        "main;walk;walk;walk": (100, "read"),
    }
    profile = named_profile({stack: size * KIB for stack, (size, _) in stacks.items()})
    strings = Strings(profile)
    profile.sample_type.add(type=strings.index("inuse_objects"), unit=strings.index("count"))
    for count, (sample, (_, job)) in enumerate(zip(profile.sample, stacks.values()), 1):
        sample.value.append(count)
        for _ in range(2):  # a repeated label counts once
            sample.label.add(key=strings.index("job"), str=strings.index(job))
    return profile


@pytest.fixture(scope="module")
def path(make_report):
    return make_report(
        {
            "a.memprof.pprof.gz": heap(200),
            "b.memprof.pprof.gz": heap(200),
            "c.memprof.pprof.gz": heap(3200),
            "d.memprof.pprof.gz": b"",
            "a.cpuprof.pprof.gz": named_profile({"main;spin": 3 * 10**9}, CPU),
        }
    )


@pytest.fixture
def report(open_report, path):
    return open_report(path)


@pytest.fixture
def assert_equals_top(run_offline, path):
    def check(report, *options):
        top = json.loads(run_offline("top", path.parent.parent, "--json", *options).stdout)
        rows = [(each["name"], each["flat"], each["cumulative"]) for each in top["functions"]]
        assert rows
        assert report.functions() == rows
        assert report.total() == top["total"]

    return check


def test_the_cluster_a_node_a_sample_type_and_a_kind_have_tops_numbers(report, assert_equals_top):
    assert_equals_top(report)
    assert report.functions()[0] == ("remember", 3600 * KIB, 3600 * KIB)  # and not malloc
    report.click('tr[data-node="all.c"]')
    assert_equals_top(report, "--node", "c")
    report.choose(type="inuse_objects")
    assert_equals_top(report, "--node", "c", "--sample-type", "inuse_objects")
    report.click('nav a:has-text("CPU")')
    assert_equals_top(report, "--kind", "cpu")
    assert report.text("#total") == "3.0 s cpu"


def test_the_table_of_nodes_follows_the_sample_type(report):
    def shown():
        return " ".join(report.text(".nodes table:visible").split())

    assert "All nodes 5.9 MiB a 1,000.0 KiB OK b 1,000.0 KiB OK c 3.9 MiB OK" in shown()
    report.choose(type="inuse_objects")
    assert "inuse_objects" in shown().lower()
    assert "All nodes 30 a 10 OK b 10 OK c 10 OK" in shown()


def test_label_filters_have_tops_numbers(report, assert_equals_top):
    report.add_label("job=read")
    assert report.total() == 3 * 500 * KIB
    report.add_label("job~^wr")
    report.add_label("node~[bc]")
    assert_equals_top(report, "--label=job=read", "--label=job~^wr", "--label=node~[bc]")
    report.click('.chip:has-text("job=read")')
    assert report.total() == 3400 * KIB


def test_a_label_filter_that_matches_nothing_lists_what_exists(report):
    report.add_label("job=none")
    assert "job=load, job=read, job=write" in report.text("#remark")
    report.add_label("job~(")
    assert report.page.locator("#label:invalid").count() == 1
    assert report.page.locator(".chip").count() == 1


def test_a_click_zooms_and_back_and_reset_undo_it(report):
    assert report.hover(0.9, 2)[0] == "load"
    report.zoom(0.1, 2)
    serve = ["serve", "Cumulative", "4.7 MiB (80.0%)", "Flat", "0 (0%)"]
    assert report.hover(0.9, 2) == serve
    assert report.hover(0.9, 3) == [
        "parse",
        "Cumulative",
        "1.2 MiB (20.0%)",
        "Flat",
        "1.2 MiB (20.0%)",
    ]
    report.page.go_back()
    report.settle()
    assert report.hover(0.9, 2)[0] == "load"
    report.zoom(0.1, 2)
    report.click("#reset")
    assert report.hover(0.9, 2)[0] == "load"


def test_search_counts_a_stack_once_and_marks_its_frames(report):
    report.search("WALK|^load")
    assert report.text("#matched") == "Matched 20.0% (1.2 MiB)"
    assert [name for name, *_ in report.functions()] == ["walk", "load"]
    assert report.color(0.9, 2) == report.color(0.98, 3) != report.color(0.1, 2)
    report.search("parse(")
    assert report.text("#matched") == "Matched 0% (0)"


def test_the_callers_view_starts_from_the_leaves(report):
    report.click("#callers")
    assert report.hover(0.7, 1) == ["parse", "Cumulative", "2.1 MiB (35.0%)"]
    assert report.hover(0.7, 2) == ["serve", "Cumulative", "1.2 MiB (20.0%)"]
    assert report.hover(0.9, 2) == ["load", "Cumulative", "900.0 KiB (15.0%)"]


def test_the_table_sorts_and_roots_the_graph_at_a_function(report):
    report.click("#sort-cumulative")
    assert [name for name, *_ in report.functions()][:3] == ["main", "serve", "remember"]
    report.click("#sort-name")
    report.click("#sort-name")
    assert [name for name, *_ in report.functions()][:3] == ["walk", "serve", "remember"]
    report.click('#functions button[title="parse"]')
    assert report.hover(0.99, 1)[:3] == ["parse", "Cumulative", "2.1 MiB (35.0%)"]
    report.click("#callers")
    assert report.text(".chip") == "Callers of parse"
    assert [report.hover(share, 2)[0] for share in (0.1, 0.9)] == ["serve", "load"]


def test_a_node_is_compared_with_another_and_with_the_cluster(report):
    report.choose(show="a", vs="c")
    assert report.functions()[0] == ("remember", -3000 * KIB, -3000 * KIB, 200 * KIB, 200 * KIB)
    red, _, blue = report.color(0.1, 3)
    assert blue > red + 50
    report.click(".outliers a")
    assert report.hover(0.1, 3) == [
        "remember",
        *("c", "3.1 MiB (80.0%)"),
        *("Cluster mean", "1.2 MiB (60.0%)"),
        *("Change", "+2.0 MiB (+166.7%)"),
    ]
    red, _, blue = report.color(0.1, 3)
    assert red > blue + 50


def test_the_keyboard_is_enough(report):
    report.page.focus("#graph")
    report.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert report.tooltip()[0] == "load"
    report.press("Enter", "End")
    assert report.tooltip()[:3] == ["parse", "Cumulative", "900.0 KiB (15.0%)"]
    report.press("/", "w")
    assert report.text("#matched") == "Matched 5.0% (300.0 KiB)"
    report.press("Escape")
    assert report.text("#matched") == ""
    assert report.hover(0.1, 2)[0] == "serve"


def test_a_link_restores_the_view(report, open_report, path):
    report.choose(show="c")
    report.add_label("job~read|load")
    report.click("#callers")
    report.zoom(0.99, 1)
    report.search("main")
    copy = open_report(path, report.page.evaluate("location.hash"))
    assert copy.hover(0.1, 1) == ["walk", "Cumulative", "100.0 KiB (12.5%)"]
    assert copy.text(".statusbar") == report.text(".statusbar")


def test_a_mistyped_link_shows_the_default_view(open_report, path):
    fragment = "#kind=x&show=x&vs=x&type=x&fn=999&zoom=999.x&sort=x&label=x"
    assert open_report(path, fragment).total() == 6000 * KIB


def test_the_absent_nodes_are_named_in_every_view(report):
    assert "3 of 4 nodes. Missing: d." in report.text(".notice:visible")
    report.choose(show="a", vs="b")
    assert "Missing: d." in report.text(".notice:visible")
    report.click('nav a:has-text("CPU")')
    assert "1 of 4 nodes. Missing: b, c, d." in report.text(".notice:visible")


def test_the_tables_read_without_javascript(open_report, path):
    report = open_report(path, drawn=False, java_script_enabled=False)
    text = " ".join(report.text("body").split())
    assert "remember 3.5 MiB 60.0% 3.5 MiB 60.0%" in text
    assert "spin 3.0 s 100% 3.0 s 100%" in text
    assert "All nodes 5.9 MiB" in text
    assert text.count("MISSING") == 4
    assert not report.page.is_visible("#graph")


def test_it_fits_a_phone_and_follows_the_color_scheme(open_report, path):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    report = open_report(path, color_scheme="dark", **phone)
    assert report.page.evaluate("document.documentElement.scrollWidth") == 360
    assert max(report.color(0.5, 0)) < 100
    report.page.tap("canvas", position={"x": 20, "y": 50})
    report.settle()
    assert report.tooltip()[0] == "serve"
    report.page.emulate_media(color_scheme="light")
    report.click("#reset")
    assert min(report.color(0.5, 0)) > 200


def test_diff_gives_the_same_view_for_two_dumps(open_report, path, make_report, run_offline):
    stacks = {"main;serve;remember;malloc": 100 * KIB, "main;fresh": 50 * KIB}
    new = make_report({"a.memprof.pprof.gz": named_profile(stacks)}).parent.parent
    output = new.parent / "diff.html"
    diff = json.loads(run_offline("diff", path.parent.parent, new, "-o", output, "--json").stdout)
    report = open_report(output)
    changes = {row[0]: row[1:3] for row in report.functions()}
    assert changes == {
        each["name"]: (each["flat"]["change"], each["cumulative"]["change"])
        for each in diff["functions"]
    }
    assert changes["remember"] == (-3500 * KIB, -3500 * KIB)
    assert report.hover(0.998, 2)[-1] == "+50.0 KiB (new)"
    assert "Missing: d." in report.text(".notice")
    report.choose(vs="Nothing")
    assert report.functions()[0] == ("remember", 100 * KIB, 100 * KIB)
