"""Kills, full disks, read-only dumps, closed pipes: inputs stay whole, and the next run works."""

import errno
import json
import os
import random
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from pyfakefs import helpers

from symbolize_app.cli import main
from symbolize_app.util import files
from tests.support import apps, dumps, profiles
from tests.support.cli import PROGRAM, environment, record_of, symbolize
from tests.support.fixtures import binary

HEAP = ("--engine", "builtin", "--symbols", binary("heap").path)
# Dies as from `kill -9`, just before the Nth thing that it does to a file under the test's folder.
KILLED_AT = """
import os, sys
from symbolize_app.cli import main
folder, left = sys.argv[1], int(sys.argv[2])
def count(event, arguments):
    global left
    if event in ("open", "os.rename", "os.chmod", "os.remove") and folder in str(arguments[0]):
        left -= 1
        if not left:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
code = main(sys.argv[3:])
print(-left, file=sys.stderr)
sys.exit(code)
"""


def killed_at(step, folder, *arguments):
    """With step 0 it is not killed, and gives the number of steps."""
    command = [sys.executable, "-c", KILLED_AT, folder, step, *arguments]
    result = apps.execute(*command, env={"PYTHONPATH": environment()["PYTHONPATH"]})
    assert step or result.returncode == 0, result.stderr
    return 0 if step else int(result.stderr.split()[-1])


def test_killing_the_packing_leaves_the_original_or_the_result(tmp_path):
    dump_zip = dumps.zip_of(dumps.sample_dump(tmp_path / "in"), tmp_path / "dump.zip")
    original, pack = dump_zip.read_bytes(), ("pack", dump_zip, "--app", apps.app())
    steps = killed_at(0, tmp_path, *pack)
    packed = dump_zip.read_bytes()
    for step in range(steps - 4, steps + 1):
        dump_zip.write_bytes(original)
        killed_at(step, tmp_path, *pack)
        assert dump_zip.read_bytes() in (original, packed)
    assert symbolize(*pack).returncode == 0
    assert (dump_zip.read_bytes(), sorted(file.name for file in tmp_path.iterdir())) == (
        packed,
        ["dump.zip", "in"],
    )


def test_killing_a_run_leaves_no_half_output(tmp_path):
    whole, dump = dumps.sample_dump(tmp_path / "whole"), dumps.sample_dump(tmp_path / "kills")
    steps = killed_at(0, whole.parent, whole, *HEAP, "--cache", whole.parent / "cache")
    right = dumps.files_under(whole)
    run = (dump, *HEAP, "--cache", dump.parent / "cache")
    for step in sorted(random.Random(7).sample(range(1, steps), 8)):
        killed_at(step, dump.parent, *run)
        now = {n: d for n, d in dumps.files_under(dump).items() if not n.endswith(".partial")}
        assert now.items() <= right.items()
    assert symbolize(*run).returncode == 0
    assert dumps.files_under(dump) == right


def test_a_write_that_fails_half_way_leaves_the_zip(tmp_path):
    dump_zip = dumps.zip_of(dumps.sample_dump(tmp_path / "in"), tmp_path / "dump.zip")
    original = dump_zip.read_bytes()
    result = apps.execute(
        *PROGRAM,
        *("pack", dump_zip, "--app", apps.app()),
        env={"PYTHONPATH": environment()["PYTHONPATH"]},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    assert (result.returncode, "cannot write" in result.stderr) == (1, True)
    assert (dump_zip.read_bytes(), sorted(file.name for file in tmp_path.iterdir())) == (
        original,
        ["dump.zip", "in"],
    )


@pytest.fixture
def fake_dump(request, tmp_path, capsys):
    """A dump with an earlier output, on a file system in memory."""
    profiles.write(tmp_path / "heap.pprof", profiles.named_profile({"main;work": 3}))
    assert main([str(tmp_path), "--no-report"]) == 0  # imports what the fake one would hide
    capsys.readouterr()
    profiles.write(tmp_path / "heap.pprof", profiles.named_profile({"main;work": 4}))
    contents = dumps.files_under(tmp_path)
    disk = request.getfixturevalue("fs")
    disk.add_mount_point("/dump", total_size=sum(map(len, contents.values())) + 10)
    for name, data in contents.items():
        disk.create_file(f"/dump/{name}", contents=data)
    yield contents
    helpers.reset_ids()


def reason_of_failure(capsys):
    assert main(["/dump", "--no-report", "--json"]) == 1
    (row,) = json.loads(capsys.readouterr().out)["profiles"]
    assert (row["status"], row["output"]) == ("FAILED", None)
    return row["reason"]


def test_a_full_disk_keeps_the_earlier_output(fake_dump, capsys):
    assert "the disk is full; free some space, or use --out" in reason_of_failure(capsys)
    assert dumps.files_under(Path("/dump")) == fake_dump


def test_a_read_only_dump_says_to_use_out(fake_dump, capsys, monkeypatch):
    Path("/dump").chmod(0o555)
    Path("/cache").mkdir()
    Path("/cache").chmod(0o777)
    monkeypatch.setenv("SYMBOLIZE_CACHE", "/cache")
    helpers.set_uid(1000)
    assert "permission denied; use --out" in reason_of_failure(capsys)


def test_a_failed_sync_is_a_failed_write(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.EDQUOT, "quota")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="quota"):
        files.write_atomically(tmp_path / "output", b"data")
    assert not list(tmp_path.iterdir())


def test_four_runs_at_once_on_one_dump_and_cache(tmp_path):
    heap, dump = binary("heap"), dumps.sample_dump(tmp_path)
    url = dumps.server_folder(tmp_path / "server", heap.build_id, debuginfo=heap.path)
    command = [*PROGRAM, str(dump), "--server", url, "--engine=builtin", "-q"]
    runs = [subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) for _ in "1234"]
    assert [run.wait() for run in runs] == [0] * 4
    together = dumps.files_under(dump)
    assert record_of(dump, "--server", url, "--engine=builtin")["stderr"] == ""
    assert dumps.files_under(dump) == together


@pytest.mark.parametrize("command", [[], ["--json"], ["top"], ["ticket"]], ids=str)
def test_a_closed_stdout_loses_nothing(command, tmp_path):
    dump = dumps.sample_dump(tmp_path)
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [*PROGRAM, *command, *map(str, HEAP), "-q"]
    result = subprocess.run(
        arguments, cwd=dump, env=environment(), stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")
    if command == ["ticket"]:
        assert zipfile.is_zipfile(next(dump.rglob("*.zip")))
    elif command != ["top"]:
        assert len(list(dump.glob("profiles/*symbolize*"))) == 5


def test_a_closed_stderr_leaves_the_json_whole(tmp_path):
    command = (
        "sh",
        "-c",
        '"$@" 2>&-',
        "sh",
        *PROGRAM,
        dumps.sample_dump(tmp_path),
        *HEAP,
        "--json",
    )
    result = apps.execute(*command, env={"PYTHONPATH": environment()["PYTHONPATH"]})
    assert (result.returncode, json.loads(result.stdout)["schema"]) == (0, 1)
