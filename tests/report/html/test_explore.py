"""One small cluster, explored with every control, against what `top` says of it."""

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
    return open_report(path, "#kind=heap")


@pytest.fixture
def dump(path):
    return path.parent.parent


def test_the_cluster_a_node_a_sample_type_and_a_kind_have_tops_numbers(
    report, dump, assert_equals_top
):
    assert_equals_top(report, dump)
    assert report.places()[0] == ("remember", 3600 * KIB, 3600 * KIB)  # and not malloc
    report.click('[data-node="c"] button')
    assert_equals_top(report, dump, "--node", "c")
    report.choose(type="inuse_objects")
    assert_equals_top(report, dump, "--node", "c", "--sample-type", "inuse_objects")
    report.choose(show="All nodes")
    report.click('nav a:has-text("CPU")')
    assert_equals_top(report, dump, "--kind", "cpu")
    assert report.text("#total") == "3.0 s cpu"


def test_label_filters_have_tops_numbers(report, dump, assert_equals_top):
    report.add("label", "job=read")
    assert report.total() == 3 * 500 * KIB
    report.add("label", "job~^wr")
    report.add("label", "node~[bc]")
    assert_equals_top(report, dump, "--label=job=read", "--label=job~^wr", "--label=node~[bc]")
    report.click('.chip:has-text("job=read")')
    assert report.total() == 3400 * KIB


def test_a_label_filter_that_matches_nothing_lists_what_exists(report):
    report.add("label", "job=none")
    assert "job=load, job=read, job=write" in report.text("#remark")
    report.add("label", "job~(")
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
    report.back()
    assert report.hover(0.9, 2)[0] == "load"
    report.zoom(0.1, 2)
    report.click("#reset")
    assert report.hover(0.9, 2)[0] == "load"


def test_search_counts_a_stack_once_and_marks_its_frames(report):
    report.search("WALK|^load")
    assert "press .* for a regular expression" in report.text("#matched")
    report.click("#regex")
    assert report.text("#matched") == "Matched 20.0% (1.2 MiB)"
    assert [name for name, *_ in report.places()] == ["walk", "load"]
    assert report.color(0.9, 2) == report.color(0.98, 3) != report.color(0.1, 2)
    report.search("parse(")
    assert report.text("#matched") == "Not a regular expression"


def test_the_callers_view_starts_from_the_leaves(report):
    assert not report.page.is_visible("#options")
    report.options().click("#bottom-up")
    assert report.hover(0.7, 1) == ["parse", "Cumulative", "2.1 MiB (35.0%)"]
    assert report.hover(0.7, 2) == ["serve", "Cumulative", "1.2 MiB (20.0%)"]
    assert report.hover(0.9, 2) == ["load", "Cumulative", "900.0 KiB (15.0%)"]


def test_the_table_sorts_and_roots_the_graph_at_a_function(report):
    report.click("#sort-cumulative")
    assert [name for name, *_ in report.places()][:3] == ["main", "serve", "remember"]
    report.click("#sort-name")
    report.click("#sort-name")
    assert [name for name, *_ in report.places()][:3] == ["walk", "serve", "remember"]
    report.click('#places button[title="parse"]')
    report.click("#graph-callees")
    assert report.hover(0.99, 1)[:3] == ["parse", "Cumulative", "2.1 MiB (35.0%)"]
    report.click("#graph-callers")
    assert report.text(".chip") == "Callers of parse"
    assert [report.hover(share, 2)[0] for share in (0.1, 0.9)] == ["serve", "load"]


def test_the_keyboard_is_enough(report):
    report.page.focus("#graph")
    report.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert report.tooltip()[0] == "load"
    report.press("Enter", "End")
    assert report.tooltip()[:3] == ["parse", "Cumulative", "900.0 KiB (15.0%)"]
    report.press("/", "w")
    assert report.text("#matched") == "Matched 5.0% (300.0 KiB), all outside the zoom"
    report.press("Escape")
    assert report.text("#matched") == ""
    report.press("Escape", "Escape")  # out of the field, then out of the zoom
    assert report.hover(0.1, 2)[0] == "serve"


def test_a_link_restores_the_view(report, open_report, path):
    report.choose(show="c")
    report.add("label", "job~read|load")
    report.options().click("#bottom-up")
    report.zoom(0.99, 1)
    report.search("main")
    copy = open_report(path, report.page.evaluate("location.hash"))
    assert copy.hover(0.1, 1) == ["walk", "Cumulative", "100.0 KiB (12.5%)"]
    assert copy.text(".statusbar") == report.text(".statusbar")


def test_a_mistyped_link_shows_the_default_view(open_report, path):
    fragment = "#kind=x&show=x&vs=x&type=x&at=x&place=x&of=x&zoom=999.x~y~z"
    fragment += "&sort=x&by=x&label=x&hide=(&open=x&rooted=1"
    assert open_report(path, fragment).total() == 6000 * KIB


def test_the_absent_nodes_are_named_in_every_view(report):
    assert "3 of 4 nodes. Missing: d." in report.text(".notice:visible")
    report.choose(show="a", vs="b")
    assert "Missing: d." in report.text(".notice:visible")
    report.click('nav a:has-text("CPU")')
    assert "1 of 4 nodes. Missing: b, c, d." in report.text(".notice:visible")


def test_the_tables_read_without_javascript(open_report, path):
    report = open_report(path, drawn=False, java_script_enabled=False)
    text = report.text("body")
    assert "remember 3.5 MiB 60.0%" in text
    assert "spin 3.0 s 100%" in text
    assert "Heap: 5.9 MiB" in text
    assert "Missing: d." in text
    assert not report.page.is_visible("#graph")


def test_it_fits_a_phone_and_follows_the_color_scheme(open_report, path):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    report = open_report(path, "#kind=heap", color_scheme="dark", **phone)
    assert report.page.evaluate("document.documentElement.scrollWidth") == 360
    assert max(report.color(0.5, 0)) < 100
    report.page.tap("canvas", position={"x": 20, "y": 55})
    report.settle()
    assert report.tooltip()[0] == "serve"
    report.page.emulate_media(color_scheme="light")
    report.click("#reset")
    assert min(report.color(0.5, 0)) > 200


@pytest.mark.parametrize(
    "filters",
    [
        {"focus": "^parse$"},
        {"ignore": "load|walk"},
        {"focus": "prof_backtrace"},
        {"ignore": "malloc"},
        {"hide": "parse|serve"},
        {"focus": "serve", "hide": "^remember"},
    ],
    ids=str,
)
def test_frame_filters_have_tops_numbers(report, dump, assert_equals_top, filters):
    for field, pattern in filters.items():
        report.add(field, pattern)
    assert_equals_top(report, dump, *(f"--{field}={chosen}" for field, chosen in filters.items()))
    report.click("#reset")
    assert report.total() == 6000 * KIB


def test_the_nodes_totals_follow_a_label(report):
    report.add("label", "job=read")
    assert report.nodes() == {"All nodes": 1500 * KIB, **dict.fromkeys("abc", 500 * KIB)}


def test_a_tab_keeps_the_node_and_the_search(report):
    report.choose(show="a")
    report.search("spin")
    report.click('nav a:has-text("CPU")')
    assert report.text("#matched") == "Matched 100% (3.0 s)"
    report.click('nav a:has-text("Heap")')
    assert report.total() == 1000 * KIB
    report.choose(show="c")
    report.click('nav a:has-text("CPU")')
    assert report.text("#remark") == "There is no c in this view."


def test_the_label_field_forgives_spaces_and_keeps_escape_to_itself(report):
    report.add("label", " job = read ")
    assert (report.text(".chip"), report.total()) == ("job=read", 1500 * KIB)
    report.search("walk")
    report.page.fill("#label", "job=wr")
    report.press("Escape")
    assert report.page.input_value("#label") == ""
    assert report.text("#matched") == "Matched 20.0% (300.0 KiB)"


def test_the_panel_has_both_sides_of_a_function_and_its_nodes(report, dump, answer):
    report.click('#places button[title="parse"]')
    callers = answer("top", dump, "--callers", "^parse$")["functions"]
    assert report.rows("#callers .share-row") == [
        (e["name"], e["flat"]) for e in callers if e["flat"]
    ]
    report.click("#callers .share-row")
    assert report.text("#panel h2").startswith("serve")
    assert report.rows("#callers .share-row") == [("main", 4800 * KIB)]
    assert report.rows("#callees .share-row") == [("remember", 3600 * KIB), ("parse", 1200 * KIB)]
    assert report.rows("#on-nodes .share-row") == [
        ("c", 3600 * KIB),
        ("a", 600 * KIB),
        ("b", 600 * KIB),
    ]
    assert report.rows(".weights p") == [("Cumulative", 4800 * KIB), ("Flat", 0)]
    report.click("#focus-it")
    assert report.total() == 4800 * KIB
    report.click("#hide-it")
    assert report.hover(0.1, 2)[0] == "remember"


def test_a_stack_is_copied_as_text(open_report, path):
    report = open_report(path, "#show=c", permissions=["clipboard-read", "clipboard-write"])
    report.zoom(0.1, 2)
    report.page.click("#copy-stack")
    report.page.wait_for_selector("text=Copied")
    heading, *frames = report.page.evaluate("navigator.clipboard.readText()").splitlines()
    assert heading == "c: 3.1 MiB inuse_space in this stack"
    assert [frame.split()[0] for frame in frames] == ["remember", "serve", "main"]


def test_the_graph_is_saved_as_an_image(report):
    expected = report.color(0.1, 2)
    with report.page.expect_download() as download:
        report.page.click("#save-image")
    assert download.value.suggested_filename == "flame-graph-heap.png"
    pixels = report.page.evaluate(
        """async (bytes) => {
          const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
          const column = new OffscreenCanvas(1, image.height).getContext("2d");
          column.drawImage(image, -800, 0);
          return [...column.getImageData(0, 0, 1, image.height).data].join();
        }""",
        list(download.value.path().read_bytes()),
    )
    assert ",".join(map(str, [*expected, 255] * 30)) in pixels
