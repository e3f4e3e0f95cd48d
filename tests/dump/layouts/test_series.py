"""Snapshots of one process are never added up, and nodes come only from paths inside the dump."""

import shutil

import pytest

from symbolize_app.dump.discover import discover
from tests.support import profiles
from tests.support.cli import record_of
from tests.support.questions import answer, counted, totals
from tests.support.services import DUMPS, SYMBOLS


def make(folder, weights):
    return [
        profiles.write(folder / n, profiles.named_profile({"f": w})) for n, w in weights.items()
    ]


def test_jemallocs_series_is_one_node_and_its_last_file_counts(tmp_path):
    dump = DUMPS["cpp-healthy-series-1"].copy_to(tmp_path)
    loose = shutil.copytree(dump / "nodes/1", tmp_path / "loose")
    last = max(loose.glob("*.heap"), key=lambda file: int(file.name.split(".")[2]))
    found = answer("top", loose, "--symbols", SYMBOLS)
    assert counted(found) == {".".join(last.name.split(".")[:2]): last.name}
    in_cluster = answer("top", dump, "--symbols", SYMBOLS, "--node", "1")
    assert (counted(in_cluster), in_cluster["total"]) == (
        {"1": f"nodes/1/{last.name}"},
        found["total"],
    )


@pytest.mark.parametrize(
    ("older", "newer", "node"),
    [
        ("jeprof.7.9.m0.heap", "jeprof.7.10.i3.heap", "jeprof.7"),
        ("a/out.7.1.u0.heap.gz", "a/out.7.2.f.heap.gz", "out.7"),
        ("server.0009.heap", "server.0010.heap", "server"),
        ("web-2026-01-02T03:04:05Z.pprof", "web-2026-01-02T03:14:05Z.pprof", "web"),
        ("web-2026-01-02T04:00:00+02:00.pprof", "web-2026-01-02T03:00:00Z.pprof", "web"),
        (
            "a/memprof.2026-01-02T03_04_05.000.99.pprof",
            "a/memprof.2026-01-02T03_04_06.000.7.pprof",
            "a",
        ),
    ],
)
def test_series_in_a_folder(older, newer, node, tmp_path):
    make(tmp_path, {older: 1, newer: 2})
    assert totals(answer("top", tmp_path)) == {node: 2}
    assert record_of(tmp_path)["exit_code"] == 0
    for name in (older, newer):
        (tmp_path / name).unlink()
    assert totals(answer("top", tmp_path)) == {node: 2}  # from the outputs


def test_two_processes_series_are_two_nodes(tmp_path):
    make(tmp_path, {"jeprof.7.0.i0.heap": 1, "jeprof.7.1.i1.heap": 2, "jeprof.8.0.i0.heap": 4})
    assert totals(answer("top", tmp_path)) == {"jeprof.7": 2, "jeprof.8": 4}


def test_a_folder_above_the_dump_names_no_node(tmp_path):
    folder = tmp_path / "nodes/prod"
    make(folder, {"a.pprof": 1, "b.pprof": 2, "mon/heap.pprof": 4, "tue/heap.pprof": 8})
    assert totals(answer("top", "a.pprof", "b.pprof", cwd=folder)) == {"a": 1, "b": 2}
    assert totals(answer("top", cwd=folder)) == {"a": 1, "b": 2, "mon": 4, "tue": 8}


@pytest.mark.parametrize(
    "part", ["", "nodes", "nodes/2", "nodes/2/heapprof", "nodes/2/heapprof/x.pprof"]
)
def test_any_part_of_cockroachdbs_dump_keeps_its_node(part, tmp_path):
    make(tmp_path, {"nodes/2/heap.pprof": 1, "nodes/2/heapprof/x.pprof": 2})
    with discover([tmp_path / part], pytest.fail) as inputs:
        assert {entry.node for entry in inputs.entries} == {"2"}
        assert inputs.entries[-1].placement.is_snapshot


def test_which_files_are_logs_and_whose(tmp_path):
    make(tmp_path, {"nodes/2/heap.pprof": 1, "web/heap.pprof": 1, "api.pprof": 1})
    logs = {
        "api.log.1.gz": "api",
        "api.stderr": "api",
        "crash.txt": "crash",
        "docker/0a1b/logs-stderr.txt": "environmentd",
        "logs/materialize/pod-0.previous.log": "pod-0",
        "nodes/2/logs/cockroach-stderr.h.root.2026-01-02T03_04_05Z.000007.log": "2",
        "web/logs/server.log": "web",
    }
    for name in (*logs, "system.jobs.txt", "catalog.csv", "changelog.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("started\n")
    with discover([tmp_path], pytest.fail) as inputs:
        assert {log.path: log.node for log in inputs.logs} == logs
    with discover([tmp_path / "system.jobs.txt"], pytest.fail) as inputs:
        assert [log.path for log in inputs.logs] == ["system.jobs.txt"]
