"""Worker processes read and write a dump's files. They change no result, and leave nothing."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support import dumps, profiles
from tests.support.cli import PROGRAM, environment
from tests.support.fixtures import binary
from tests.support.questions import answer, totals

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it finds workers in /proc")

HEAP = binary("heap")
LOCAL = ("--symbols", HEAP.path, "--engine", "builtin", "--offline", "--json", "-q")
RUN = "import sys; from symbolize_app.cli import main; sys.exit(main())"
GOROUTINE = "goroutine %d [select]:\nmain.main()\n\t/src/m.go:7 +0x15\n\n"
# The program, with three workers for any dump. They are spawned, so they get none of these changes.
WITH_WORKERS = """
import os, sys
from symbolize_app.cli import main
from symbolize_app.dump import parse, scan
from symbolize_app.pipeline import logs, outputs
from symbolize_app.profile.writer import FrameAdder
os.sched_getaffinity = lambda pid: range(3)
scan._WORK_PER_WORKER = outputs._BYTES_PER_WORKER = logs._BYTES_PER_WORKER = 1
%s
sys.exit(main())
"""
# A worker's failure is made up for in the main process, which would hide it from a test.
ONLY_IN_WORKERS = "parse._read = FrameAdder.finished = None"


def with_workers(change=""):
    return [sys.executable, "-c", WITH_WORKERS % change]


@pytest.fixture
def dump(tmp_path):
    folder = dumps.sample_dump(tmp_path / "in", "dump")
    good = next(folder.glob("profiles/*.gz")).read_bytes()
    (folder / "profiles/cut.memprof.pprof.gz").write_bytes(good[: len(good) // 2])
    (folder / "profiles/link.memprof.pprof.gz").symlink_to("/absent")
    (folder / "profiles/stacks.txt").write_text("".join(GOROUTINE % n for n in range(1, 9)))
    return folder


@contextmanager
def started(program, dump, out, **options):
    """Checks in the end that nothing of its process group is left, and no partial file."""
    command = list(map(str, [*program, dump, "--out", out, *LOCAL]))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, env=environment(), start_new_session=True, **pipes, **options
    ) as process:
        try:
            yield process
            with pytest.raises(ProcessLookupError):
                os.killpg(process.pid, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert not list(out.rglob("*.partial"))


def results(program, dump, out, meanwhile=lambda process: None):
    with started(program, dump, out) as process:
        meanwhile(process)
        printed, said = process.communicate()
    assert (process.returncode, said) == (1, "")
    return printed, dumps.files_under(out)


def workers_of(process):
    found = []
    with suppress(OSError):  # a thread or a child ended meanwhile
        for thread in Path(f"/proc/{process.pid}/task").iterdir():
            children = map(int, (thread / "children").read_text().split())
            found += [
                pid for pid in children if b"serve" in Path(f"/proc/{pid}/cmdline").read_bytes()
            ]
    return found


@pytest.mark.parametrize("form", ["folder", "zip", "gztar"])
def test_several_workers_give_the_same_bytes_as_none(form, dump, tmp_path):
    if form != "folder":
        dump = shutil.make_archive(tmp_path / "dump", form, dump.parent, dump.name)
    alone = results(PROGRAM, dump, tmp_path / "alone")  # this also fills the cache
    assert len(alone[1]) == 6
    alone = results(PROGRAM, dump, tmp_path / "again")
    assert results(with_workers(ONLY_IN_WORKERS), dump, tmp_path / "several") == alone


def test_workers_search_a_log_and_find_the_same_crashes(tmp_path):
    noise = "2026-03-01T11:00:00Z INFO served GET /index in 3 ms\n" * 9000
    crashes = (f"{noise}panic: slot {word}\n\n{GOROUTINE % 1}" for word in "abcdefgh")
    log = tmp_path / "server.log"
    log.write_text("".join(crashes))
    # This breaks `with_hits` in the main process alone.
    only_in_workers = "import symbolize_app.backtraces.cursor as cursor; cursor.sorted = None"

    def found(program):
        command = [*program, "backtraces", log, "--offline", "--json"]
        return json.loads(subprocess.check_output(command, env=environment()))["backtraces"]

    alone = found(PROGRAM)
    assert sum(crash["count"] for crash in alone) == 8
    assert found(with_workers(only_in_workers)) == alone


def test_a_small_dump_starts_no_worker(dump, tmp_path):
    no_workers = "from symbolize_app.util import workers; workers._Worker = None\n"
    program = [sys.executable, "-c", no_workers + RUN]
    assert len(results(program, dump, tmp_path / "out")[1]) == 6


@needs_proc
def test_killed_workers_change_nothing(dump, tmp_path):
    killed = set()

    def kill_workers(process):
        while (
            process.poll() is None
            and not (tmp_path / "killed/profiles/symbolize-report.html").exists()
        ):
            for pid in set(workers_of(process)) - killed:
                killed.add(pid)
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)

    results(PROGRAM, dump, tmp_path / "cold")
    expected = results(PROGRAM, dump, tmp_path / "alone")
    assert results(with_workers(), dump, tmp_path / "killed", kill_workers) == expected
    assert killed


@pytest.mark.parametrize(
    "send", ["killpg(0", "kill(os.getpid()"], ids=["Ctrl-C", "the parent alone"]
)
@pytest.mark.parametrize("step", ["scan.ScannedFile", "os.fsync"], ids=["reading", "writing"])
def test_an_interrupt_leaves_no_process_and_no_half_written_file(step, send, dump, tmp_path):
    results(PROGRAM, dump, tmp_path / "cold")  # so that the first file to be synced is an output
    change = (
        "import signal, time; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{step} = lambda *args: (os.{send}, signal.SIGINT), time.sleep(60))"
    )
    with started(with_workers(change), dump, tmp_path / "out") as process:
        said = process.communicate()[1]
    assert (process.returncode, said) == (
        130,
        "symbolize: interrupted; run it again to go on from here\n",
    )
    assert dumps.files_under(tmp_path / "out") == {}


@needs_proc
def test_a_memory_cap_fails_only_the_file_that_is_too_large(dump, tmp_path):
    message = profiles.named_profile({"f": 1})
    message.string_table.append(b"x" * (250 << 20))
    (dump / "profiles/large.memprof.pprof").write_bytes(message.SerializeToString())

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)

    with started(with_workers(), dump, tmp_path / "out", preexec_fn=cap) as process:
        printed, said = process.communicate()
    assert (process.returncode, said) == (1, "")
    assert "too large for this machine's memory" in printed
    written = list((tmp_path / "out").rglob("*.gz"))
    assert len(written) == 5 and all(profiles.read(file).sample for file in written)


@pytest.mark.parametrize(
    ("options", "read", "expected"),
    [
        (("--kind", "heap"), ["heap"] * 2, {"1": 1, "2": 2}),
        (("--kind", "heap", "--node", "2"), ["heap"], {"2": 2}),
        (("--kind", "goroutine", "--node", "1"), ["goroutine"], {"1": 1}),
        ((), ["cpu", "heap"] * 2, {"1": 1, "2": 2}),
    ],
)
def test_a_question_parses_only_what_it_asks_about(options, read, expected, tmp_path):
    for node in (1, 2):
        own = tmp_path / f"nodes/{node}"
        profiles.write(own / "heap.pprof", profiles.named_profile({"f": node}))
        profiles.write(own / "cpu.pprof", profiles.named_profile({"f": 9}, ("cpu", "nanoseconds")))
        (own / "stacks.txt").write_text(GOROUTINE % 1)
    spy = (
        "import sys; from symbolize_app.profile import formats; read = formats.read\n"
        "formats.read = lambda file: print('read', (r := read(file)).kind, file=sys.stderr) or r\n"
        + RUN
    )
    command = [sys.executable, "-c", spy, "top", tmp_path, "--offline", *options]
    said = subprocess.run(command, env=environment(), capture_output=True, text=True).stderr
    assert re.findall(r"^read (\w+)", said, re.MULTILINE) == read
    assert totals(answer("top", tmp_path, *options)) == expected
    assert options or "--kind also takes cpu, goroutine" in said


def test_the_goroutines_are_read_after_all_if_no_other_kind_can_be_shown(tmp_path):
    own = dumps.one_pod(tmp_path, build_id="ab" * 20).parent
    (own / "a.goroutines.txt").write_text(GOROUTINE % 1)
    profiles.write(own / "gone.heap.symbolized.pprof.gz", profiles.named_profile({"f": 1}))
    found = answer("top", tmp_path)
    assert (found["kind"], found["total"]) == ("goroutine", 1)
    assert "no heap profile can be used" in found["stderr"]
    lines = found["stderr"].splitlines()
    assert "left out 1 output" in found["stderr"] and len(lines) == len(set(lines))


def test_a_slow_step_shows_its_progress(dump, tmp_path):
    change = (
        "import time; from symbolize_app.util import progress; progress._QUIET_SECONDS = 0.01\n"
        "make = scan.ScannedFile\n"
        "scan.ScannedFile = lambda *args, **named: time.sleep(0.1) or make(*args, **named)"
    )
    command = [*with_workers(change), dump, "--offline", "--out", tmp_path / "out"]
    said = subprocess.run(command, env=environment(), capture_output=True, text=True).stderr
    assert re.search(r"^reading the profiles: \d of 7 done$", said, re.MULTILINE)


def test_an_output_that_cannot_be_written_fails_alone(dump, tmp_path):
    blocked = dumps.output_of(sorted(dump.glob("profiles/cluster*.gz"))[0])
    (tmp_path / "out/profiles" / blocked.name).mkdir(parents=True)
    printed, written = results(with_workers(), dump, tmp_path / "out")
    assert (printed.count('"FAILED"'), len(written)) == (2, 5)
    assert b"cannot write its output" in written["profiles/symbolize-report.html"]
