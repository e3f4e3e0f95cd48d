"""The dumps of real servers and other tools give the result that their truth asks for."""

import json

import pytest

from benchmarks import cases
from tests.support.clusters import ask
from tests.support.tools import ROOT

FOLDER = ROOT / "tests/fixtures/cases"


@pytest.mark.parametrize("case", sorted(FOLDER.glob("*/*/")), ids=lambda case: case.name)
def test_the_result_agrees_with_the_truth(case, tmp_path):
    record = json.loads(ask(case / "dump", *cases.OPTIONS, "--out", tmp_path).out)
    assert cases.fault(cases.truth_of(case), record) is None
    unusual = {
        (node["name"], total["kind"])
        for node in record["nodes"]
        for total in node["totals"]
        if total["unusual"]
    }
    signs = [sign for finding in record["findings"] for sign in (finding, *finding["also"])]
    outliers = (sign for sign in signs if sign["type"] == "outlier")
    assert unusual == {(node, sign["kind"]) for sign in outliers for node in sign["nodes"]}


@pytest.mark.parametrize("name", ["etcd-watch", "etcd-healthy", "prom-cardinality", "pg-slow"])
def test_the_first_screen_has_the_nodes_and_then_the_cause(name, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER / "real" / name)
    monkeypatch.setattr("sys.argv", ["symbolize"])
    lines = ask("dump", "--no-report", "--out", tmp_path / ("long" * 9)).out.splitlines()
    assert lines[0].startswith("NODE")
    assert any(line.startswith(("1. Node", "No findings")) for line in lines[:9])
    assert not any(line.startswith("OK") for line in lines)
    assert all(len(line) <= 100 for line in lines if not line.startswith("In /"))


def test_stacks_that_rise_together_are_shown_together():
    dump = FOLDER / "real/etcd-watch/dump"
    said = " ".join(ask("findings", dump).out.split())
    assert "6 stacks go together, with about 2,500 each" in said
    assert said.count("17% |") == 6
    first = ask("goroutines", dump).out.splitlines()[2:5]
    assert first[0] == "Unusual" and first[2].startswith("  2,5") and "on node e2" in first[2]


def test_a_thread_that_holds_the_excess_is_named_and_so_are_missing_callers():
    said = " ".join(ask("findings", FOLDER / "real/meili-index/dump").out.split())
    assert "Most of the excess has the label thread=indexing-thread" in said
    assert "the callers are missing" in said and "frame pointers" in said


def test_a_dead_node_has_one_gap_and_no_total_from_its_panic():
    dump = FOLDER / "real/etcd-corrupt/dump"
    record = json.loads(ask("findings", dump, "--json").out)
    assert [(sign["type"], sign["kind"]) for sign in record["findings"][0]["also"]] == [
        ("missing", None)
    ]
    assert [bool(node["totals"]) for node in record["nodes"]] == [True, True, False]


def test_a_label_that_every_sample_has_is_not_named():
    (finding,) = json.loads(ask("findings", FOLDER / "real/weed-stripped/dump", "--json").out)[
        "findings"
    ]
    assert (finding["label"] or {}).get("key") != "process"


def test_a_programs_own_allocator_does_not_rank():
    top = json.loads(ask("top", FOLDER / "real/pg-heap/dump", "--json").out)["functions"]
    assert not any("alloc" in row["name"].lower() for row in top[:5])
