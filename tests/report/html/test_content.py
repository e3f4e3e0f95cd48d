"""What the report makes of real, odd and outsized profiles."""

import re
import shutil

import pytest

from symbolize_app.cli import main
from symbolize_app.profile.model import Strings
from symbolize_app.report.html import graph_data
from tests.support import fixtures
from tests.support.clusters import loaded
from tests.support.profiles import bare_profile, named_profile, write
from tests.support.tools import ROOT, public_profiles

SHORT_NAMES = {
    "a::new": "a::new",
    "SELECT count(*) FROM t WHERE a::int[] = 1": "SELECT count(*) FROM t WHERE a::int[] = 1",
    "count(*) FROM t.u LIMIT 1": "count(*) FROM t.u LIMIT 1",
    "b::new": "b::new",
    "<shop::store::Ledger as core::fmt::Debug>::fmt": "Ledger::fmt",
    "<T as core::convert::Into<U>>::into": "Into::into",
    "<&mut shop::Cart<T>>::add::{closure#0}": "Cart::add::{closure#0}",
    "<fn() -> a::B as core::ops::FnOnce<()>>::call_once": "FnOnce::call_once",
    "alloc::vec::<impl a::Grow for alloc::vec::Vec<T>>::grow": "Vec::grow",
    "core::ptr::drop_in_place::<alloc::vec::Vec<u8>>": "ptr::drop_in_place",
    "void std::vector<std::pair<int, int> >::swap<int>(int const&) const": "vector::swap",
    "std::ostream& std::operator<< <char>(std::ostream&, char const*)": "std::operator<<",
    "(anonymous namespace)::Pool::operator new[](unsigned long)": "Pool::operator new[]",
    "db::Log::run(int) const::{lambda(int)#1}::operator()(int) const [clone .cold]": (
        "Log::run::{lambda#1}::operator()"
    ),
    "github.com/acme/kv/pkg/store.(*Replica).Send.func1": "(*Replica).Send.func1",
    "github.com/acme/kv/v3.Open[go.shape.*example.com/x.T]": "kv.Open[…]",
}
ODD_NAMES = {
    "</script><script>console.log(1)</script>": "</script><script>console.log(1)</script>",
    '"><img src=x><!--': '"><img src=x><!--',
    "a;b`c`${title}&amp;": "a;b`c`${title}&amp;",
    "\x1b[31mred\n\0": "\\x1b[31mred\\x0a\\x00",
    "caf\udce9 \u202eé": "caf\\xe9 \\u202eé",
    "__proto__": "__proto__",
    "\u0645\u06cc\u200c\u0631\u0648\u062f": "\u0645\u06cc\u200c\u0631\u0648\u062f",
    "\U0001f469\u200d\U0001f4bb": "\U0001f469\u200d\U0001f4bb",
    "ma\u200din": "ma\\u200din",
}


@pytest.fixture(scope="module")
def rust_dump(tmp_path_factory, run_offline):
    dump = shutil.copytree(fixtures.SAMPLE_DUMP, tmp_path_factory.mktemp("rust") / "dump")
    run_offline(dump, "--symbols", fixtures.HEAP_PROGRAM)
    return dump


def test_a_real_rust_heap_has_tops_numbers_and_its_inlined_frames(
    rust_dump, assert_equals_top, open_report
):
    report = open_report(rust_dump / "profiles" / "symbolize-report.html", "#libraries=1")
    assert_equals_top(report, rust_dump, "--symbols", fixtures.HEAP_PROGRAM)
    assert fixtures.binary("heap").build_id in report.text("#binaries")
    report.options().click("#bottom-up")
    name, source, *_, remark = report.hover(0.01, 1)
    assert name == "shop::store::SessionCache::remember"
    assert re.search(r"\.rs:\d+", source)
    assert remark == "Inlined into its caller."


def test_the_file_is_the_same_anywhere_and_holds_no_local_path(rust_dump, run_offline, tmp_path):
    copy = shutil.copytree(fixtures.SAMPLE_DUMP, tmp_path / "dump")
    program = shutil.copy(fixtures.HEAP_PROGRAM, tmp_path)
    run_offline(copy, "--symbols", program)
    first, second = (
        (source / "profiles" / "symbolize-report.html").read_text("utf-8")
        for source in (rust_dump, copy)
    )
    assert first == second
    assert str(ROOT) not in first
    assert '<meta name="generator" content="symbolize">' in first


def test_real_go_heaps_have_tops_numbers(make_report, assert_equals_top, open_report):
    names = {"a.heap.pprof": "alloc_objects.pb.gz", "b.heap.pprof": "alloc_space_delta.pb.gz"}
    folder = public_profiles() / "parca"
    path = make_report({name: (folder / file).read_bytes() for name, file in names.items()})
    assert_equals_top(open_report(path, "#libraries=1"), path.parent)


def test_a_program_that_came_with_its_names_is_listed_with_its_build_id(make_report, open_report):
    path = make_report({"a.heap.pprof": loaded(named_profile({"main": 1}), "/bin/db", "cd" * 20)})
    assert open_report(path).text("#binaries").split()[1:4] == ["OK", "db", "cd" * 20]


def test_long_names_are_shortened_to_their_function(make_report, open_report):
    path = make_report({"a.heap.pprof": named_profile({(name,): 1 for name in SHORT_NAMES})})
    buttons = open_report(path).page.locator("#places tbody button")
    shown = buttons.evaluate_all("all => all.map((e) => [e.title, e.firstChild.textContent])")
    assert dict(shown) == SHORT_NAMES


def test_names_and_labels_stay_text(make_report, open_report):
    profile = named_profile({(name,): 1 for name in ODD_NAMES}, labels={"<b>": "</script>\udcff"})
    path = make_report({"<img src=x>&.memprof.pprof.gz": profile})
    report = open_report(path)
    assert {name for name, *_ in report.places()} == set(ODD_NAMES.values())
    assert report.hover(0.01, 0)[0] == report.text("#node-list button") == "<img src=x>&"
    report.add("label", "<b>=</script>\\xff")
    assert report.total() == len(ODD_NAMES)
    static = report.page.locator(".static .places td:first-child").all_text_contents()
    assert set(static) == set(ODD_NAMES.values())
    assert report.page.locator("img, script").count() == 2  # the data and the script


def test_unnamed_shared_and_stackless_samples_are_marked(make_report, open_report):
    profile = named_profile({"main;folded": 50, "main;bare": 30, (): 20})
    strings = Strings(profile)
    profile.mapping.add(id=1, memory_limit=2**64 - 1, filename=strings.index("/bin/server"))
    _, folded, bare = profile.location
    folded.is_folded = True
    bare.ClearField("line")
    bare.mapping_id, bare.address = 1, 0x1234
    report = open_report(make_report({"a.heap.pprof": profile}), "#libraries=1")
    assert report.hover(0.1, 2)[-1].startswith("Shared code")
    name, *_, remark = report.hover(0.7, 2)
    assert name == "[server]"
    assert re.match("Unnamed: .*build ID", remark)
    assert report.hover(0.9, 1)[:3] == ["[no stack]", "Cumulative", "20 B (20.0%)"]
    assert "PARTIAL" in report.text("#nodes")


def test_negative_and_huge_weights_and_a_node_without_the_sample_type(make_report, open_report):
    files = {
        "a.memprof.pprof.gz": named_profile({"main;grew": 3 << 40, "main;shrank": -(1 << 40)}),
        "b.memprof.pprof.gz": named_profile({"main": 5}, ("alloc_space", "bytes")),
    }
    report = open_report(make_report(files))
    assert report.total() == 2 << 40
    assert report.hover(0.9, 2)[:3] == ["shrank", "Cumulative", "-1.0 TiB (-25.0%)"]
    assert "Missing: b." in report.text(".notice")
    report.choose(type="alloc_space")
    assert report.text("#remark") == "Not counted, for lack of alloc_space: a."
    assert report.nodes() == {"b": 5}


def test_a_run_that_named_nothing_says_why(make_report, open_report):
    binary = fixtures.binary("cpp-lld")
    report = open_report(make_report({"a.memprof.pprof.gz": bare_profile(binary)}), drawn=False)
    assert "No profile could be named" in report.text("main")
    assert "0 of 1 node" in report.text(".notice")
    assert binary.build_id in report.text("#binaries")
    assert "--symbols" in report.text("#binaries")
    assert "FAILED" in report.text(".profiles")


def test_a_stack_5000_deep(make_report, open_report):
    deep = tuple(f"f{depth}" for depth in range(5000))
    report = open_report(make_report({"a.heap.pprof": named_profile({deep: 3, ("f0",): 1})}))
    report.page.focus("#graph")
    report.press("End", "Enter")
    report.page.reload()
    report.settle()
    report.page.focus("#graph")
    report.press("ArrowUp")
    assert report.tooltip()[:3] == ["f4998", "Cumulative", "3 B (75.0%)"]
    assert report.page.evaluate("document.querySelector('canvas').height") < 900


def test_past_the_size_limit_light_stacks_keep_their_weight_and_the_page_says_so(
    tmp_path, monkeypatch, open_report
):
    monkeypatch.setattr(graph_data, "MAX_LOCATIONS", 6)
    big = {"main;a;heavy": 9000, "main;a;light": 600, "main;b;lighter": 400}
    write(tmp_path / "profiles" / "big.memprof.pprof.gz", named_profile(big))
    write(tmp_path / "profiles" / "small.memprof.pprof.gz", named_profile({"main;c;own": 1}))
    assert main([str(tmp_path), "--offline"]) == 0
    report = open_report(tmp_path / "profiles" / "symbolize-report.html", "#libraries=1")
    assert "the 2 lightest stacks" in report.text("#remark")
    rows = {name: weights for name, *weights in report.places()}
    assert (rows["light"], rows["lighter"]) == ([600, 600], [400, 400])
    assert (rows[graph_data.LEFT_OUT], rows["c"]) == ([0, 1000], [0, 1])


def test_damaged_data_leaves_the_static_tables(rust_dump, tmp_path, open_report):
    page = (rust_dump / "profiles" / "symbolize-report.html").read_text("utf-8")
    damaged = tmp_path / "damaged.html"
    damaged.write_text(re.sub('(plain" data-kind="heap">)..', r"\1AA", page), "utf-8")
    report = open_report(damaged, drawn=False)
    report.page.wait_for_selector("text=could not be drawn")
    assert "SessionCache::remember" in report.text(".static")
