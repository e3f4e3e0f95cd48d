"""The real incidents: the page opens on each one's cause, with the finding's own figures."""

import shutil

import pytest

from tests.support import crashing
from tests.support.clusters import files
from tests.support.fixtures import FIXTURES
from tests.support.services import DUMPS, INCIDENTS

WITH_A_PLACE = [incident for incident in INCIDENTS if incident.incident.places]


@pytest.mark.parametrize("incident", WITH_A_PLACE, ids=str)
def test_it_opens_on_the_command_lines_finding_within_a_laptops_screen(
    incident, service_report, open_report, answer
):
    dump, path = service_report(incident.name)
    printed = answer("findings", dump)
    finding = printed["findings"][0]
    report = open_report(path, viewport={"width": 1280, "height": 680})
    assert report.text(".statement > a >> nth=0") == finding["message"]
    rows = [(row["function"], row["weight"]) for row in finding["breakdown"]]
    assert report.rows(".evidence[open] .row") == rows
    assert report.page.locator(".evidence[open] .row").last.bounding_box()["y"] < 500
    assert report.page.locator("#graph").bounding_box()["y"] < 600
    assert marked_in_table(report) == unusual_in(printed)

    first, (_, *shown) = finding["figures"][0], report.rows(".weights p")[0]
    if finding["type"] == "outlier":
        assert shown == pytest.approx([first["weight"], first["weight"] - first["median"]], abs=1)
    elif finding["type"] == "growth":
        assert shown[0] == first["last"]["weight"] == shown[1] + first["first"]["weight"]
    else:
        assert report.total() == sum(group["goroutines"] for group in finding["figures"])
        assert shown == [first["goroutines"]]


def marked_in_table(report):
    rows = report.page.locator("#node-table tr:has(.unusual) td:first-child")
    return set(rows.all_inner_texts())


def unusual_in(printed):
    return {node["name"] for node in printed["nodes"] if any(t["unusual"] for t in node["totals"])}


@pytest.mark.parametrize("name", ["go-healthy-1", "go-hot-mutex"])
def test_each_tab_marks_the_nodes_that_top_does(name, service_report, open_report, answer):
    dump, path = service_report(name)
    report, marked = open_report(path), set()
    for kind in report.page.locator("nav a").evaluate_all(
        "(all) => all.map((a) => a.dataset.kind)"
    ):
        report.click(f'nav a[data-kind="{kind}"]')
        rows = report.page.locator("#node-list li:has(.mark)")
        shown = set(rows.evaluate_all("(all) => all.map((row) => row.dataset.node)"))
        assert shown == {
            outlier["node"] for outlier in answer("top", dump, "--kind", kind)["outliers"]
        }
        marked |= shown
    assert marked == marked_in_table(report) == set(DUMPS[name].incident.nodes if marked else ())
    assert bool(marked) == ("healthy" not in name)


def test_a_click_on_a_row_shows_it_in_the_graph(make_report, open_report):
    stacks = {
        "app::main;app::read;app::grow": 30,
        "app::main;app::read": 30,
        "app::main;app::write;app::grow": 20,
        "app::main;app::write;serde::encode": 20,
    }
    path = make_report({"a.heap.pprof": stacks})
    report = open_report(path)
    assert report.text(".statement") == "Heap: 100 B on node a"
    for number, (name, weight) in enumerate(report.rows(".row")):
        report.click(f".row >> nth={number}")
        assert report.text("#panel h2").startswith(name)
        assert report.rows(".weights p")[0][1] == (50 if name == "app::grow" else weight)
        assert report.rows('.row[aria-current="true"]') == [(name, weight)]
    assert number >= 4


def test_a_tickets_crash_offers_no_command(tmp_path, run_offline, open_report):
    log = "panic: boom\n\ngoroutine 1 [running]:\nmain.open(0x1)\n\t/src/main.go:9 +0x2a\n"
    dump = files(tmp_path / "dump", {"nodes/1/logs/a.log": log})
    run_offline(dump)
    run_offline("ticket", dump, "-o", tmp_path / "t.zip")
    shutil.unpack_archive(tmp_path / "t.zip", tmp_path / "ticket")
    for folder, has_command in ((dump, True), (tmp_path / "ticket", False)):
        evidence = open_report(next(folder.rglob("*.html")), drawn=False).text(".evidence")
        assert "main.go:9" in evidence
        assert ("$ symbolize backtraces" in evidence) == has_command


@pytest.mark.parametrize("by", ["function", "line", "file", "package"])
@pytest.mark.parametrize(
    ("name", "kind"), [("rust-leak", "cpu"), ("go-deadlock", "cpu"), ("cpp-string-leak", "heap")]
)
def test_each_grouping_has_tops_numbers(
    name, kind, by, service_report, open_report, assert_equals_top
):
    dump, path = service_report(name)
    report = open_report(path, f"#kind={kind}")
    report.click(f"#by-{by}")
    assert_equals_top(report, dump, "--kind", kind, "--by", by, "--own-code")
    report.click("#with-libraries")
    assert_equals_top(report, dump, "--kind", kind, "--by", by)


def test_a_tokio_services_own_code_starts_in_the_third_row(service_report, open_report):
    report = open_report(service_report("rust-leak")[1], "#kind=heap")
    assert report.hover(0.5, 1, folds=1)[0].startswith("tokio, std")
    assert report.hover(0.5, 2, folds=1)[0].startswith("clusterd::")


def test_a_finding_reads_without_javascript(service_report, open_report):
    report = open_report(service_report("rust-leak")[1], drawn=False, java_script_enabled=False)
    assert "keep_for_retry (src/state.rs:34)" in report.text(".statement")
    assert "RetryQueue::keep_for_retry" in report.text(".row b")


def test_a_finding_is_a_link_and_says_that_filters_pass_it_by(service_report, open_report):
    report = open_report(service_report("rust-leak")[1], "#kind=cpu")
    report.add("focus", "decode")
    assert report.page.is_visible(".unfiltered")
    report.click(".statement > a")
    assert report.text("#panel h2").startswith("RetryQueue::keep_for_retry")
    assert report.page.get_attribute(".statement > a", "aria-current") == "true"
    assert not report.page.is_visible(".unfiltered")


def test_a_missing_node_has_no_view_and_a_healthy_dump_opens_on_all_nodes(
    service_report, open_report
):
    report = open_report(service_report("rust-missing-pod")[1])
    assert DUMPS["rust-missing-pod"].incident.nodes[0] in report.text(".finding")
    assert report.page.locator(".finding a").count() == 0
    report = open_report(service_report("go-healthy-quiet-1")[1])
    assert report.page.is_visible(".no-findings")
    assert report.page.input_value("#show") == ""


def test_a_crash_shows_its_stack_where_there_is_no_profile(tmp_path, run_offline, open_report):
    crashed = crashing.build(tmp_path)

    def report_with(logs):
        dump = files(tmp_path / "debug", logs)
        run_offline(dump, "--symbols", crashed.unstripped, "--out", tmp_path / str(len(logs)))
        return open_report(next((tmp_path / str(len(logs))).rglob("*.html")), drawn=False)

    logs = {"nodes/1/logs/stderr.log": crashed.log}
    report = report_with(logs)
    assert f"srv.c:{crashing.FAULT_LINE}" in report.text(".evidence")
    assert report.text("#no-graph").startswith("The dump has no profile")
    report = report_with({**logs, "nodes/2/logs/stderr.log.gz": b"\x1f\x8b\x08bad"})
    report.page.click("text=A crash could be missing")
    assert "nodes/2/logs/stderr.log.gz was not searched" in report.text(".notice[open]")


def test_the_page_marks_the_frame_whose_line_only_the_crashs_heading_gives(
    tmp_path, run_offline, open_report
):
    dump = shutil.copytree(FIXTURES / "cases/real/valkey-assert/dump", tmp_path / "dump")
    assert "> debugCommand" in run_offline(dump).out
    report = open_report(next(dump.rglob("*.html")), drawn=False)
    assert report.text(".row b") == "debugCommand"
