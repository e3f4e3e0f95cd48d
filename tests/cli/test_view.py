"""`--http` and arguments after `--`."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import apps, dumps
from tests.support.cli import PROGRAM, environment, symbolize
from tests.support.fixtures import binary
from tests.support.servers import free_port, get, is_listening
from tests.support.tools import path_with, require

LOCAL = ("--symbols", binary("heap").path)
FUNCTION = b"shop::store::SessionCache::remember"


@contextmanager
def serving(*arguments, path):
    """Yields the printed URL. Afterwards, Ctrl-C must leave nothing behind."""
    port = free_port()
    command = [*PROGRAM, "--http", "--port", str(port), *map(str, (*arguments, *LOCAL))]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background ignores SIGINT, and so would this child.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, env=environment({"PATH": path}), **options) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            served = {"url": re.search(r"http://127\.0\.0\.1:\S+", line)[0], "pid": process.pid}
            yield served
        finally:
            process.send_signal(signal.SIGINT)
        served["stderr"] = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "interrupted" not in served["stderr"]
    assert not is_listening(port)


@pytest.mark.parametrize("engine", ["pprof", "docker"])
def test_the_web_ui_answers(engine, tmp_path):
    graphviz = {"dot": require("dot")} if engine == "pprof" else {}
    path = path_with(tmp_path / "bin", **apps.tools_for(engine), **graphviz)
    profile = next(dumps.sample_dump(tmp_path).glob("profiles/*"))
    with serving(profile, path=path) as served:
        assert FUNCTION in get(served["url"])
        assert b"<svg" in get(served["url"].replace("flamegraph", "graph"))
    if engine == "docker":
        assert f"symbolize-{served['pid']}-" not in apps.execute("docker", "ps", "-a").stdout


def test_several_profiles_are_served_merged(tmp_path):
    path = path_with(tmp_path / "bin", **apps.tools_for("pprof"))
    with serving(dumps.sample_dump(tmp_path), path=path) as served:
        assert b"4 of 4 nodes" in get(served["url"])
    assert "merged heap profiles of 4 of 4 nodes" in served["stderr"]


def test_without_pprof_the_report_is_served(tmp_path):
    with serving(dumps.sample_dump(tmp_path), path=path_with(tmp_path / "bin")) as served:
        assert FUNCTION in get(served["url"])
    assert "serving the report" in served["stderr"]


def test_a_taken_port_is_said_before_any_work(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = symbolize(dumps.sample_dump(tmp_path), "--http", "--port", port)
    assert result.returncode == 1
    assert result.stderr == f"symbolize: port {port} is taken; choose another with --port\n"


def test_a_number_that_is_no_port_is_named(tmp_path):
    result = symbolize(tmp_path, "--http", "--port", 70000)
    assert result.returncode == 2
    assert "'70000' is not a port" in result.stderr


@pytest.mark.parametrize("engine", ["pprof", "docker"])
def test_arguments_reach_pprof_unchanged(engine, tmp_path):
    path, dump = path_with(tmp_path / "bin", **apps.tools_for(engine)), dumps.sample_dump(tmp_path)
    profile = os.path.relpath(next(dump.glob("profiles/*")), dump)
    arguments = ("--", "-top", "-focus=Session Cache|SessionCache", "-output=top 1.txt")
    result = symbolize(profile, *LOCAL, *arguments, cwd=dump, env={"PATH": path})
    assert result.returncode == 0, result.stderr
    top = (dump / "top 1.txt").read_bytes()
    assert FUNCTION in top
    assert b"focus=Session Cache|SessionCache" in top
    assert b"Ledger" not in top


def test_arguments_with_no_pprof_say_so(tmp_path):
    path = path_with(tmp_path / "bin")
    result = symbolize(dumps.sample_dump(tmp_path), *LOCAL, "--", "-top", env={"PATH": path})
    assert result.returncode == 1
    assert "nothing here runs pprof" in result.stderr
