"""Source in the panel, and in a report or a ticket only with --source."""

import zipfile

from tests.support.services import DUMPS, SERVICES, SYMBOLS

LEAK = "self.0.push_back(row.clone());"


def test_the_panel_and_the_table_show_the_hot_line(service_report, open_report):
    report = open_report(service_report("rust-leak", "--source", SERVICES)[1])
    assert LEAK in report.text('#lines [aria-current="true"]')
    assert "fn keep_for_retry" in report.text("#lines")
    assert "rust/src/state.rs: no checksum was found, so the checkout may" in report.text("#lines")
    report.click("#by-line")
    assert LEAK in report.text("#places")


def test_a_ticket_has_source_only_when_asked(tmp_path, run_offline, open_report):
    dump = DUMPS["rust-leak"].copy_to(tmp_path)
    for name, options in {"with": ["--source", SERVICES], "without": []}.items():
        run_offline("ticket", dump, "--symbols", SYMBOLS, "-o", tmp_path / f"{name}.zip", *options)
        with zipfile.ZipFile(tmp_path / f"{name}.zip") as ticket:
            ticket.extract("symbolize-report.html", tmp_path / name)
        page = open_report(tmp_path / name / "symbolize-report.html").page
        assert (LEAK in page.text_content("main")) == bool(options)
        assert str(SERVICES) not in page.content()


def test_a_run_without_source_says_that_the_report_loses_it(tmp_path, run_offline):
    run = DUMPS["rust-leak"].copy_to(tmp_path), "--symbols", SYMBOLS
    run_offline(*run, "--source", SERVICES)
    assert "pass --source again" in run_offline(*run).err
    assert "--source" not in run_offline(*run).err
