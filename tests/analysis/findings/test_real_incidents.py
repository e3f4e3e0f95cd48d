"""Findings on real dumps of the three services."""

import json
import shlex
import zipfile

import pytest

from tests.support.clusters import answer, ask
from tests.support.services import DUMPS, HEALTHY, INCIDENTS, SYMBOLS


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return "--symbols", SYMBOLS, "--engine", "builtin", "--cache", tmp_path_factory.mktemp("cache")


def is_planted(finding, dump):
    return any(
        finding["file"].endswith(each.file) and finding["line"] == each.line
        for each in dump.incident.places
    )


@pytest.mark.parametrize("dump", INCIDENTS, ids=str)
def test_an_incident_is_one_finding_and_opens_the_ticket(dump, sources, tmp_path):
    ticket = tmp_path / "ticket.zip"
    summary = ask("ticket", dump.zip, "-o", ticket, *sources).out
    with zipfile.ZipFile(ticket) as archive:
        (finding,) = json.loads(archive.read("run.json"))["findings"]
    assert finding["type"] == dump.incident.type
    assert sorted(finding["nodes"]) == sorted(dump.incident.nodes)
    opening = summary.split("\n## ")[1]
    assert opening.startswith("Findings")
    assert all(f"`{node}`" in opening for node in dump.incident.nodes)
    if dump.incident.places:
        assert is_planted(finding, dump)
        assert f"{finding['file'].rpartition('/')[2]}:{finding['line']}`" in opening
    assert str(SYMBOLS) not in summary and str(dump.zip.parent) not in summary


@pytest.mark.parametrize("dump", HEALTHY, ids=str)
def test_a_healthy_dump_has_none(dump, sources):
    assert answer("findings", dump.zip, *sources)["findings"] == []


@pytest.mark.parametrize(
    "name", ["rust-leak", "go-leak-everywhere", "go-deadlock", "go-goroutineleak-profile"]
)
def test_the_command_shows_the_findings_own_figures(name, sources, tmp_path):
    dump = DUMPS[name].zip
    (awkward := tmp_path / "it's a $dump.zip").write_bytes(dump.read_bytes())
    (finding,) = answer("findings", awkward, *sources)["findings"]
    words, figures = shlex.split(finding["command"]), finding["figures"][0]
    shown = answer(*words[words.index(str(awkward)) - 1 :])
    node = next(each for each in shown["nodes"] if each["node"] == figures["node"])
    if finding["type"] == "blocked":
        assert node["groups"][0]["count"] == figures["goroutines"]
    else:
        row = next(each for each in node["functions"] if each["line"] == finding["line"])
        assert row["flat"] == figures.get("last", figures)["weight"]


def test_a_redacted_ticket_has_the_finding_and_its_command_works_there(
    sources, tmp_path, monkeypatch
):
    dump, ticket = DUMPS["rust-leak"], tmp_path / "ticket.zip"
    summary = ask("ticket", dump.zip, "--redact", "-o", ticket, *sources).out
    assert "Node `node-3` has 23.7 MiB of heap in `clusterd::state::RetryQueue" in summary
    assert "cluster-u1" not in summary
    with zipfile.ZipFile(ticket) as archive:
        archive.extractall(tmp_path / "unzipped")
    monkeypatch.chdir(tmp_path / "unzipped")
    command = next(each for each in summary.splitlines() if each.startswith("$ symbolize"))
    assert "node node-3 (clusterd-sample): 23.7 MiB" in ask(*shlex.split(command)[2:]).out


def test_the_main_command_ends_with_the_finding_and_exits_0(sources, tmp_path):
    result = ask(DUMPS["go-deadlock"].copy_to(tmp_path), "--no-report", *sources)
    ending = result.out.partition("\n1 finding\n")[2]
    assert result.code == 0
    assert "14 goroutines on node 2 have waited a minute or more for a lock, 12 of them" in ending
    assert all(f"bank.go:{line}" in ending for line in (13, 16, 25))


def test_a_doubt_is_said_once_beside_the_finding(sources):
    said = ask("findings", DUMPS["cpp-string-leak"].zip, *sources).out
    assert said.count("tabletd: matched by file name and by its calls") == 1
    assert "Note: tabletd: matched by file name and by its calls" in said


def test_with_none_it_says_what_was_checked_and_what_is_heaviest(sources):
    dump = DUMPS["go-healthy-quiet-1"].zip
    said = " ".join(ask("findings", dump, *sources).out.split())
    assert "No findings. Checked: 4 nodes against their peers" in said
    assert "Not checked: cpu of nodes 1, 2, 3 and 4 (too few samples); growth" in said
    assert "storage.go:8" in said
    assert answer("top", dump, "--kind", "mutex", *sources)["outliers"] == []
