"""The real incidents: the page opens on each one's cause, with the finding's own figures."""

import pytest

from tests.support import crashing
from tests.support.clusters import files
from tests.support.services import DUMPS, INCIDENTS

WITH_A_PLACE = [each for each in INCIDENTS if each.incident.places]


def figures_at_the_line(finding):
    """The weight and the baseline's, from `findings --json`."""
    first = finding["figures"][0]
    if finding["type"] == "outlier":
        return first["weight"], first["median"]
    if finding["type"] == "growth":
        return first["last"]["weight"], first["first"]["weight"]
    here = [each for each in finding["figures"] if each["line"] == first["line"]]
    return sum(each["goroutines"] for each in here), None


@pytest.mark.parametrize("incident", WITH_A_PLACE, ids=str)
def test_it_opens_on_the_cause_within_a_laptops_screen(
    incident, service_report, open_report, answer
):
    dump, path = service_report(incident.name)
    finding = answer("findings", dump)["findings"][0]
    report = open_report(path, viewport={"width": 1280, "height": 680})
    line = '#lines [aria-current="true"]'
    ((title, *shown),) = report.rows(line)
    assert title in [f"line {each.line}" for each in incident.incident.places]
    weight, usual = figures_at_the_line(finding)
    assert shown == pytest.approx([weight] if usual is None else [weight - usual, weight], abs=1)
    assert report.page.input_value("#show") in incident.incident.nodes
    assert report.page.locator(line).bounding_box()["y"] < 660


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
    report.page.click(".evidence summary")
    assert "keep_for_retry (src/state.rs:34)" in report.text(".statement")
    assert "> clusterd::state::RetryQueue::keep_for_retry" in report.text(".evidence")


def test_a_finding_is_a_link_and_says_that_filters_pass_it_by(service_report, open_report):
    report = open_report(service_report("rust-leak")[1], "#kind=cpu")
    report.add("focus", "decode")
    assert report.page.is_visible(".unfiltered")
    report.click(".statement > a")
    assert report.text("#panel h2").startswith("RetryQueue::keep_for_retry")
    assert report.page.get_attribute(".finding a", "aria-current") == "true"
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
    assert f"srv.c:{crashing.FAULT_LINE}" in report.text(".evidence pre")
    assert report.text("#no-graph").startswith("The dump has no profile")
    report = report_with({**logs, "nodes/2/logs/stderr.log.gz": b"\x1f\x8b\x08bad"})
    report.page.click("text=A crash could be missing")
    assert "nodes/2/logs/stderr.log.gz was not searched" in report.text(".notice[open]")
