"""The shape of the graph: folded libraries and recursion, thin frames, depth and search."""

import pytest

from symbolize_app.profile.model import Strings
from tests.support.profiles import named_profile

RUNTIME = "start_thread;std::thread::run;tokio::runtime::poll"
NAMES = ["[libc.so.6]", "Less::operator()", "Sum::operator+", "Sum::operator=", "plain"]


@pytest.fixture(scope="module")
def service(make_report):
    stacks = {
        f"{RUNTIME};app::serve;core::iter::fold;core::ops::call;app::parse": 50,
        f"{RUNTIME};app::serve;serde::read;serde::skip": 30,
        f"{RUNTIME};tokio::runtime::park;mio::poll": 20,
    }
    return make_report({"a.cpuprof.pprof.gz": named_profile(stacks, ("samples", "count"))})


@pytest.fixture(scope="module")
def deep(make_report):
    """The heaviest leaf ends at row 121. A sliver goes on below it."""
    trunk = tuple(f"f{depth:03}" for depth in range(120))
    stacks = {(*trunk, "heavy"): 900, (*trunk, "heavy", "sliver"): 3, ("f000", "side"): 97}
    return make_report({"a.heap.pprof": stacks})


def test_runs_of_library_frames_are_one_row_that_a_click_expands(service, open_report):
    report = open_report(service)
    assert report.hover(0.5, 1, folds=1)[:3] == [
        "start_thread, std, tokio · library code, 3 deep",
        *("Cumulative", "100 (100%)"),
    ]
    serve = ["app::serve", "Cumulative", "80 (80.0%)", "Flat", "30 (30.0%)"]
    assert report.hover(0.5, 2, folds=1) == serve
    assert report.hover(0.1, 4, folds=2)[0] == "app::parse"
    assert report.hover(0.9, 3, folds=1)[0] == "mio::poll"  # a branch with no own code stays whole
    report.zoom(0.5, 3, folds=2)
    assert report.text(".chip") == "Libraries under app::serve"
    under = [report.hover(0.1, row, folds=1)[0] for row in (3, 4, 5)]
    assert under == ["core::iter::fold", "core::ops::call", "app::parse"]
    report.click("#with-libraries")
    assert [report.hover(0.1, row)[0] for row in (1, 2, 3)] == RUNTIME.split(";")


def test_the_zoom_outlasts_the_switch_to_libraries(service, open_report):
    report = open_report(service)
    report.zoom(0.1, 4, folds=2)
    report.click("#with-libraries")
    assert report.hover(0.99, 7)[:3] == ["app::parse", "Cumulative", "50 (50.0%)"]


def test_a_search_finds_a_frame_in_a_fold(service, open_report):
    report = open_report(service)
    report.search("serde::read")
    assert report.text("#matched") == "Matched 30.0% (30)"
    assert report.hover(0.7, 3, folds=1)[0] == "serde::read"
    assert "With libraries" in report.text("#no-places")
    report.zoom(0.1, 4, folds=2)
    assert report.text("#matched").endswith("all outside the zoom")


@pytest.mark.parametrize(
    ("fragment", "first_column"),
    [("", ["main", "walk", "leaf"]), ("&callers=1", ["leaf", "walk", "main"])],
)
def test_recursion_folds_however_indirect(make_report, open_report, fragment, first_column):
    stacks = {"main;walk;visit;walk;walk;leaf": 50, "main;walk;leaf": 30, "main;walk;visit": 20}
    report = open_report(make_report({"a.heap.pprof": stacks}), f"#kind=heap{fragment}")
    rows = report.places()
    report.options().click("#recursion")
    assert [report.hover(0.7, row)[0] for row in (1, 2, 3)] == first_column
    assert report.hover(0.7, 3)[2] == "80 B (80.0%)"
    assert report.hover(0.7, 4) == []
    assert report.places() == rows


def test_a_search_is_for_its_very_text(make_report, open_report):
    stacks = {(name,): 2**index for index, name in enumerate(NAMES)}
    report = open_report(make_report({"a.heap.pprof": stacks}))
    for text, weight in {"[libc.so.6]": 1, "operator()": 2, "operator+": 4}.items():
        report.search(text)
        assert report.text("#matched").endswith(f"({weight} B)")


def test_a_search_scrolls_to_its_match_and_end_finds_the_heaviest_leaf(deep, open_report):
    report = open_report(deep)
    report.search("heavy")
    assert report.hover(0.5, 121 - report.scroll_top() / report.ROW_HEIGHT)[0] == "heavy"
    report.page.mouse.move(0, 0)
    report.page.focus("#graph")
    report.press("Home", "End")
    assert report.tooltip()[0] == "heavy"


def test_back_after_a_search_returns_to_the_zoom_and_its_place(deep, open_report):
    report = open_report(deep)
    report.zoom(0.5, 5)
    zoomed = report.page.url
    report.page.eval_on_selector("#graph", "(graph) => graph.scrollTo(0, 440)")
    report.page.focus("#search")
    report.press(*"heavy")
    assert report.scroll_top() > 2000
    report.back()
    assert (report.page.url, report.scroll_top()) == (zoomed, 440)
    assert report.page.input_value("#search") == ""


def test_frames_too_thin_to_draw_are_marked_and_can_be_reached(make_report, open_report):
    stacks = {"main;big": 3000, **{f"main;small{n:04}": 1 for n in range(7000)}}
    report = open_report(make_report({"a.heap.pprof": stacks}), "#callers=1")
    assert all("thin frames" in report.hover(share, 1)[0] for share in (0.35, 0.6, 0.99))
    report.zoom(0.99, 1)
    report.zoom(0.999, 2)
    report.page.reload()
    report.settle()
    assert report.hover(0.999, 2)[:2] == ["small6999", "Cumulative"]


@pytest.mark.parametrize(("width", "fragment"), [(375, "#kind=heap"), (1024, "#show=a&vs=node:b")])
def test_a_narrow_table_keeps_the_ends_of_names(make_report, open_report, width, fragment):
    name = "db::" + "AVeryLongNameOfAType" * 5 + "::insert"
    path = make_report({f"{node}.memprof.pprof.gz": {(name,): ord(node)} for node in "ab"})
    report = open_report(path, fragment, viewport={"width": width, "height": 800})
    label, last_word = report.page.eval_on_selector(
        "#places td .cut-at-start",
        """(label) => {
          const text = label.firstChild.firstChild;
          const range = new Range();
          range.setStart(text, text.length - "insert".length);
          range.setEnd(text, text.length);
          return [label, range].map((each) => each.getBoundingClientRect());
        }""",
    )
    assert label["left"] < last_word["left"] < last_word["right"] <= label["right"] + 1 < width


@pytest.mark.parametrize("libraries", ["", "1"])
@pytest.mark.parametrize("function", ["app::expr", "app::leaf", "core::iter::fold"])
def test_the_panel_has_the_figures_of_its_row_and_the_callers_of_top(
    make_report, open_report, answer, function, libraries
):
    stacks = {
        "app::main;app::expr;app::term;app::expr;app::expr;app::leaf": 50,
        "app::main;app::expr;core::iter::fold;app::leaf": 30,
        "app::main;app::expr;core::iter::fold;serde::read": 20,
        "tokio::run;core::iter::fold;mio::poll": 9,
        "app::expr": 4,
    }
    path = make_report({"a.heap.pprof": stacks})
    report = open_report(path, f"#kind=heap&libraries={libraries}")
    ((_, flat, cumulative),) = (row for row in report.places() if row[0] == function)
    report.click(f'#places button[title="{function}"]')
    assert report.rows(".weights p") == [("Cumulative", cumulative), ("Flat", flat)]
    options = ["--callers", f"^{function}$", *([] if libraries else ["--own-code"])]
    rows = answer("top", path.parent, *options)["functions"]
    assert report.rows("#callers .share-row") == [(e["name"], e["flat"]) for e in rows if e["flat"]]
    if function == "app::leaf" and libraries:
        assert report.rows("#callers .share-row") == [("app::expr", 50), ("core::iter::fold", 30)]
    elif function == "app::leaf":
        assert report.text("#callers .share-row") == "app::expr via core 80 B"
    elif function == "core::iter::fold" and not libraries:
        assert (cumulative, report.text("#passed-on")[:12]) == (9, "Another 50 B")


def test_the_chosen_frame_stays_in_view_with_libraries(make_report, open_report):
    stack = ("app::main", *(f"tokio::poll{depth}" for depth in range(80)), "app::work")
    report = open_report(make_report({"a.heap.pprof": {stack: 1}}), "#place=app::work")
    for _ in range(2):
        report.click("#with-libraries")
        assert report.hover(0.5, 82 - report.scroll_top() / report.ROW_HEIGHT)[0] == "app::work"
        report.page.eval_on_selector("#graph", "(graph) => graph.scrollTo(0, 0)")
        report.click("#own-code")


def two_lines():
    """92 goroutines at line 32 of a function, and 8 at its line 320."""
    name = "<db::Row as core::clone::Clone>::clone"
    profile = named_profile({("idle", name): 92, ("stuck", "twin"): 8}, ("goroutine", "count"))
    _, idle, _, stuck = (location.line[0] for location in profile.location)
    idle.line, stuck.line, stuck.function_id = 32, 320, idle.function_id
    profile.function[1].filename = Strings(profile).index("/src/main.rs")
    return profile


def test_a_search_takes_names_and_lines_as_the_page_prints_them(make_report, open_report):
    report = open_report(make_report({"a.goroutine.pprof": two_lines()}))
    for text, count in {"Row::clone": 100, "main.rs:32": 92, "src/main.rs:320": 8}.items():
        report.search(text)
        assert report.text("#matched").endswith(f"({count})")


def test_the_panel_follows_the_chosen_line(make_report, open_report):
    names = ["1/goroutine.pprof", "2/goroutine.pprof"]
    names += [f"1/goroutines/goroutine.2026-01-02T03_0{n}_00.pprof" for n in (1, 2)]
    path = make_report({f"nodes/{name}": two_lines() for name in names})
    report = open_report(path, "#show=1", permissions=["clipboard-read", "clipboard-write"])
    report.click('#places button[title$="clone"]')
    report.click("#lines >> text=line 320")
    assert report.rows("#on-nodes .share-row") == [("node 1", 8), ("node 2", 8)]
    assert report.rows("#history .chart small:last-child")[0][1:] == (8, 8)
    report.page.click("#copy-stack")
    report.page.wait_for_selector("text=Copied")
    copied = report.page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("node 1: 8 ") and "main.rs:320" in copied
    report.click("#lines >> text=line 320")
    assert report.rows(".weights p")[0] == ("Cumulative", 100)


def test_a_library_that_a_stack_ends_in_is_a_callee(service, open_report):
    report = open_report(service, "#place=app::serve")
    assert report.rows("#callees .share-row") == [("app::parse", 50), ("serde::read", 30)]


def test_a_search_falls_back_on_files_and_knows_of_hidden_frames(
    service_report, open_report, answer
):
    dump, path = service_report("cpp-string-leak")
    report = open_report(path, "#kind=heap")
    report.search("tablet.cc")
    share = answer("top", dump, "--focus", r"tablet\.cc")["total"] / report.total()
    assert report.text("#matched").startswith(f"Matched {share:.1%}")
    report.search("basic_string::append")
    assert report.text("#matched").startswith("Only in hidden frames")
    report.add("focus", "basic_string::append")
    assert report.total() == answer("top", dump, "--focus", "basic_string::append")["total"] > 0


def test_a_copied_stack_has_the_weight_of_all_that_read_the_same(make_report, open_report):
    profile = named_profile({"main;put": 40, "main;again": 2})
    profile.location[2].line[0].function_id = profile.location[1].line[0].function_id
    profile.location[2].address = 16
    path = make_report({"a.heap.pprof": profile})
    report = open_report(path, "#place=put", permissions=["clipboard-read", "clipboard-write"])
    report.page.click("#copy-stack")
    report.page.wait_for_selector("text=Copied")
    assert "42 B inuse_space" in report.page.evaluate("navigator.clipboard.readText()")
