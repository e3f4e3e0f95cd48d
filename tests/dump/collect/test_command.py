"""`collect` against real Go and Rust processes."""

import json
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack

import pytest

from symbolize_app.profile.formats import read
from tests.support.apps import app, execute
from tests.support.cli import PROGRAM, environment, symbolize
from tests.support.fixtures import HEAP_PROGRAM
from tests.support.go_service import ODD_LABEL, build_go_service, serving
from tests.support.profiles import read as read_output
from tests.support.readings import pprof_totals, rows, totals
from tests.support.servers import free_port, get, wait_until
from tests.support.tools import missing

GO_FILES = {
    "heap.pprof": "heap",
    "cpu.pprof": "cpu",
    "stacks.txt": "goroutine",
    "stacks_with_labels.txt": "goroutine",
}


@pytest.fixture(scope="module")
def go_service(tmp_path_factory):
    return build_go_service(tmp_path_factory.mktemp("go"))


@pytest.fixture(scope="module")
def node(go_service):
    with serving(go_service, "backup", 3, GODEBUG="tracebacklabels=1") as service:
        yield service


def test_from_running_processes_to_labelled_goroutines(go_service, node, tmp_path):
    if sys.platform != "linux":
        missing("Linux, to run the Rust fixture")
    with ExitStack() as stack:
        second = stack.enter_context(serving(go_service, "import", 5))
        stopped = stack.enter_context(serving(go_service, "backup", 7))
        rust = stack.enter_context(serving(HEAP_PROGRAM, "127.0.0.1:0"))
        stopped.process.send_signal(signal.SIGSTOP)
        (tmp_path / "targets").write_text(f"go-3={stopped.url}\nshop={rust.url}\n")
        collected = symbolize(
            *("collect", f"go-1={node.url}", f"go-2={second.url}/debug/pprof/"),
            *("--targets", "targets", "--seconds", 1, "--timeout", 5),
            *("--app", app(), "-o", "dump.zip"),
            cwd=tmp_path,
        )
    assert collected.returncode == 1, collected.stderr
    assert "9 profiles from 3 of 4 nodes" in collected.stdout
    assert sorted(file.name for file in tmp_path.iterdir()) == ["dump.zip", "targets"]
    with zipfile.ZipFile(tmp_path / "dump.zip") as archive:
        archive.extractall(tmp_path / "unzipped")
    (dump,) = (tmp_path / "unzipped").iterdir()
    manifest = json.loads((dump / "profiles" / "manifest.json").read_bytes())
    assert [(error["node"], error["message"][:32]) for error in manifest["errors"]] == [
        ("go-3", "no whole answer in 5 s; if it is"),
        ("shop", "cpu.pprof was not collected: no "),
    ]

    def run_packed(*args):
        packed = [sys.executable, dump / "profiles" / "symbolize.pyz", *args]
        options = ["--symbols", HEAP_PROGRAM, "--offline", "--engine", "builtin", "--json"]
        return json.loads(execute(*packed, *options).stdout)

    record = run_packed()
    assert {row["path"]: (row["node"], row["kind"]) for row in record["profiles"]} == {
        **{f"nodes/{n}/{f}": (n, kind) for n in ("go-1", "go-2") for f, kind in GO_FILES.items()},
        "nodes/shop/heap.pprof": ("shop", "heap"),
    }
    # An idle process's CPU profile may have no samples.
    assert {row["status"] for row in record["profiles"] if row["kind"] != "cpu"} == {"OK"}
    assert {"go-3", "shop"} == {error["node"] for error in record["errors"]}
    shop = rows(read_output(dump / "nodes" / "shop" / "heap.symbolized.pprof.gz"))
    assert any("Shop" in str(frame) for frames, *_ in shop for frame in frames)

    found = run_packed("goroutines", "--label", "job=import")
    (group,) = [group for row in found["nodes"] for group in row["groups"]]
    assert {row["node"]: row["total"] for row in found["nodes"] if row["total"]} == {"go-2": 5}
    assert "main.worker" in [frame["name"] for frame in group["stack"]]
    assert "go-3" in found["absent"]


@pytest.mark.parametrize(
    ("route", "kind"),
    [
        ("heap", "heap"),
        ("allocs", "heap"),
        ("block", "block"),
        ("mutex", "mutex"),
        ("goroutine", "goroutine"),
        ("threadcreate", "threadcreate"),
    ],
)
def test_each_of_gos_profiles_as_protobuf_and_as_text(node, route, kind, tmp_path):
    for debug in (0, 1):
        file = tmp_path / f"{route}.{debug}"
        file.write_bytes(get(f"{node.url}/debug/pprof/{route}?debug={debug}"))
        reading = read(file.read_bytes())
        assert reading.kind == kind
        assert any(totals(reading.profile))
        assert pprof_totals(file) == totals(reading.profile)


def test_gos_three_goroutine_forms_agree(node):
    for debug in (0, 1, 2):
        profile = read(get(f"{node.url}/debug/pprof/goroutine?debug={debug}")).profile
        (worker,) = [row for row in rows(profile) if "main.worker" in row[0]]
        assert worker[1] == [3]
        if debug < 2 or "job" in worker[2]:  # debug=2 has labels from Go 1.26 on
            odd = ODD_LABEL.replace("\udcff", "\ufffd") if debug == 2 else ODD_LABEL
            assert (worker[2]["job"], worker[2]["odd"]) == ("backup", odd)


def test_with_no_profile_an_earlier_dump_is_kept(tmp_path):
    out = tmp_path / "dump.zip"
    out.write_bytes(b"earlier")
    result = symbolize("collect", f"a=http://me:secret@127.0.0.1:{free_port()}", "-o", out)
    assert result.returncode == 2
    assert "a: cannot reach it: connection refused" in result.stderr
    assert "secret" not in result.stderr
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(out, b"earlier")]


def test_profiles_and_missing_nodes_outlive_a_failure_to_pack(node, tmp_path):
    out, targets = tmp_path / "dump.zip", [f"a={node.url}", f"b=http://127.0.0.1:{free_port()}"]
    result = symbolize("collect", *targets, "--seconds", 0, "--app", __file__, "-o", out)
    assert result.returncode == 1 and "symbolize pack" in result.stderr
    assert symbolize("pack", out, "--app", app()).returncode == 0
    found = json.loads(symbolize("goroutines", out, "--offline", "--json").stdout)
    assert ([row["node"] for row in found["nodes"]], found["absent"]) == (["a"], ["b"])


def test_an_interrupt_waits_for_no_cpu_profile_and_leaves_nothing(go_service, tmp_path):
    with serving(go_service, "backup", 1) as busy:
        command = [*PROGRAM, "collect", f"a={busy.url}", "--seconds=3600", "-o", tmp_path / "d.zip"]
        with subprocess.Popen(command, env=environment()) as process:
            stacks = f"{busy.url}/debug/pprof/goroutine?debug=1"
            wait_until(lambda: b"net/http/pprof.Profile+" in get(stacks), "the CPU profile")
            process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


def findings_in(*dumps):
    return json.loads(symbolize("findings", *dumps, "--offline", "--json").stdout)["findings"]


def test_a_series_that_is_interrupted_shows_the_leak(go_service, tmp_path):
    out = tmp_path / "dump.zip"
    with serving(go_service, "backup", 1) as leaky:
        command = [*PROGRAM, "collect", f"a={leaky.url}", "--repeat=100", "--every=1", "-o", out]
        options = {"env": environment(), "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, "--app", app()], **options) as process:
            for line in process.stderr:
                if line.startswith("a: snapshot 5 of 100, 2 profiles"):
                    process.terminate()
                for _ in range(24):
                    get(f"{leaky.url}/leak")
    assert process.returncode == 130
    (finding,) = findings_in(out)
    assert finding["type"] == "growth" and "main.leak" in json.dumps(finding)


def test_a_second_collection_shows_neither_our_buffers_nor_free_memory(go_service, tmp_path):
    with serving(go_service, "backup", 1) as healthy:
        for name in ("first.zip", "second.zip"):
            options = ("--seconds", 1, "--app", app(), "-o", tmp_path / name)
            assert symbolize("collect", f"a={healthy.url}", *options).returncode == 0
            get(f"{healthy.url}/churn")
    with zipfile.ZipFile(tmp_path / "second.zip") as archive:
        (heap,) = (name for name in archive.namelist() if name.endswith("/heap.pprof"))
        stacks = rows(read(archive.read(heap)).profile)
    in_use = {function for frames, values, *_ in stacks if values[-1] for function in frames}
    assert "main.allocate" in in_use
    assert not in_use & {
        "main.leak",
        "runtime/pprof.writeGoroutineStacks",
        "runtime/pprof.StartCPUProfile",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--repeat", "0"], "--repeat must be"),
        (["--repeat", "3", "--every", "0"], "--every must be"),
        (["--every", "5"], "--every needs --repeat"),
        (["--seconds", "-1"], "--seconds must be"),
        (["--timeout", "nan"], "--timeout more than 0"),
        (["--binary", "absent"], "absent: no such file"),
        (["--server", "file:///x"], "only http"),
        (["-o", "absent/dump.zip"], "does not exist"),
    ],
)
def test_options_are_checked_before_any_node_is_asked(options, message, tmp_path):
    target = f"a=http://127.0.0.1:{free_port()}"
    result = symbolize("collect", target, "-o", "dump.zip", *options, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert "cannot reach" not in result.stderr
