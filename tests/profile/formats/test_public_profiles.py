"""Other projects' real files, against google/pprof and jeprof."""

import re
import subprocess

from symbolize_app.profile.formats import read
from tests.support.cli import record_of
from tests.support.fixtures import binary
from tests.support.profiles import read as read_output
from tests.support.readings import SAMPLES, pprof_totals, totals
from tests.support.tools import public_profiles, require


def jeprof_total(path, column, folder):
    program = binary("cpp-lld").path  # it wants one, though totals do not depend on it
    unmapped = folder / "unmapped.heap"  # or it spends seconds on this machine's libraries
    unmapped.write_bytes(path.read_bytes().partition(b"MAPPED_LIBRARIES")[0])
    command = [require("jeprof"), "--text", "--show_bytes", f"--{column}", program, unmapped]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(re.match(r"Total: (\d+)", output)[1])


def test_totals_equal_pprofs_wherever_it_reads_the_file():
    unread = set()
    for path in public_profiles().glob("*/*"):
        expected = pprof_totals(path)
        if expected is None:
            unread.add(path.name)
        else:
            assert totals(read(path.read_bytes()).profile) == expected, path.name
    assert unread == {"jemalloc.heap", "haskell-simple.prof"}


def test_heap_v2_totals_equal_jeprofs(tmp_path):
    path = SAMPLES / "jemalloc.txt"
    expected = [jeprof_total(path, name, tmp_path) for name in ("inuse_objects", "inuse_space")]
    assert totals(read(path.read_bytes()).profile) == expected


def test_a_large_heap_v2_total_equals_jeprofs(tmp_path):
    path = public_profiles() / "pprofutils" / "jemalloc.heap"
    assert totals(read(path.read_bytes()).profile)[1] == jeprof_total(path, "inuse_space", tmp_path)


def test_every_file_gets_its_status_and_keeps_its_totals(tmp_path):
    """Their binaries are not to be had, so only what is already named is written."""
    not_ok = {
        "node-profile.pb.gz": "PARTIAL",
        "haskell-simple.prof": "SKIPPED",
        **dict.fromkeys(["normal-cpu.stripped.pprof", "profile.pb.gz", "jemalloc.heap"], "FAILED"),
        **dict.fromkeys(["cppbench.contention", "cppbench.cpu", "cppbench.heap"], "FAILED"),
        **dict.fromkeys(["go.godoc.thread", "gobench.heap"], "FAILED"),
    }
    folder = public_profiles()
    record = record_of(folder, "--offline", "--out", tmp_path)
    assert {row["path"]: row["status"] for row in record["profiles"]} == {
        path.relative_to(folder).as_posix(): not_ok.get(path.name, "OK")
        for path in folder.glob("*/*")
    }
    for row in record["profiles"]:
        assert row["status"] == "OK" or row["reason"]
        if row["output"]:
            original = read((folder / row["path"]).read_bytes()).profile
            assert totals(read_output(tmp_path / row["output"])) == totals(original)
