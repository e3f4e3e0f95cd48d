import os
import signal
import subprocess
import sys
import zipapp
from contextlib import suppress

import pytest

from symbolize_app.util.workers import map_in_order, worker_count
from tests.support.tools import ROOT, require

JOBS = """
import os, time

def where(task):
    print("stray output")
    return task, os.getpid()

def stall_after_the_first(task):
    time.sleep(60 if task else 0)
    return task, os.getpid()

def die_in_a_worker(parent):
    return parent if os.getpid() == parent else os._exit(1)

def announce_and_wait(path):
    with open(path, "w") as pipe:
        pipe.write(str(os.getpid()))
    time.sleep(60)
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """A module that only a `sys.path` changed at run time leads to, as in the zipapp."""
    (tmp_path / "jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("jobs")
    del sys.modules["jobs"]


def is_running(pid):
    state = subprocess.run(
        [require("ps"), "-o", "stat=", "-p", str(pid)], capture_output=True
    ).stdout
    return state.strip()[:1] not in (b"", b"Z")


def test_tasks_run_in_other_processes_that_are_gone_afterwards(jobs):
    results = dict(map_in_order(jobs.where, range(20), 2))
    assert list(results) == list(range(20))
    assert len(set(results.values()) - {os.getpid()}) == 2
    assert not any(map(is_running, set(results.values())))


def test_tasks_are_drawn_only_as_workers_come_free(jobs):
    tasks = iter(range(100))
    results = map_in_order(jobs.stall_after_the_first, tasks, 2)
    _, pid = next(results)
    results.close()
    assert next(tasks) < 10
    assert not is_running(pid)


def test_the_current_folder_is_not_imported_from(jobs, tmp_path, monkeypatch):
    dump = tmp_path / "dump"
    dump.mkdir()
    (dump / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(dump)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    assert os.getpid() not in dict(map_in_order(jobs.where, range(4), 2)).values()


@pytest.mark.parametrize("executable", [None, "/absent/python", "false"])
def test_where_no_worker_starts_the_work_is_done_here(executable, jobs, monkeypatch):
    monkeypatch.setattr(sys, "executable", executable)
    assert dict(map_in_order(jobs.where, range(9), 2)) == dict.fromkeys(range(9), os.getpid())


def test_a_dead_workers_tasks_are_done_here(jobs):
    tasks = [os.getpid()] * 9
    assert list(map_in_order(jobs.die_in_a_worker, tasks, 2)) == tasks


def test_where_no_thread_starts_the_work_is_done_here(jobs, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    assert list(dict(map_in_order(jobs.where, range(9), 2))) == list(range(9))


def test_an_error_is_raised_in_the_caller():
    with pytest.raises(ValueError, match="nine"):
        list(map_in_order(int, ["1", "nine"], 2))


def test_small_jobs_get_no_workers(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)  # as on macOS
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    assert [worker_count(size, 10) for size in (0, 19, 20, 35, 1000)] == [0, 0, 2, 3, 4]


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["Ctrl-C", "the parent alone"])
def test_an_interrupt_ends_a_zipapps_workers(send, jobs, tmp_path):
    source, pipe = tmp_path / "app", tmp_path / "pipe"
    source.mkdir()
    os.mkfifo(pipe)
    (source / "__main__.py").write_text(
        "import signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"sys.path += [{str(ROOT)!r}, {str(tmp_path)!r}]\n"
        "import jobs, symbolize_app.util.workers as workers\n"
        f"list(workers.map_in_order(jobs.announce_and_wait, [{str(pipe)!r}], 2))\n"
    )
    zipapp.create_archive(source, tmp_path / "any name")
    command = [sys.executable, "-S", tmp_path / "any name"]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE) as parent:
        try:
            worker = int(pipe.read_text())
            assert worker != parent.pid
            send(parent.pid, signal.SIGINT)
            assert parent.communicate(timeout=30)[1].endswith(b"KeyboardInterrupt\n")
            assert not is_running(worker)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
