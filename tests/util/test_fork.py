"""In a process of its own, as the test runner has threads and would never fork."""

import os
import sys
import textwrap

import pytest

from tests.support import profiles
from tests.support.apps import execute
from tests.support.cli import symbolize
from tests.support.clusters import answer
from tests.support.services import DUMPS
from tests.support.tools import ROOT

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def printed(script):
    head = "import os, time\nfrom symbolize_app.util.fork import in_child\nparent = os.getpid()\n"
    result = execute(sys.executable, "-c", head + textwrap.dedent(script), cwd=ROOT)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_the_step_runs_in_a_child_only_where_that_is_worth_it():
    assert printed("""
        for is_worth_it in (True, False):
            with in_child(os.getpid, is_worth_it) as result:
                print(result() != parent)
    """) == ["True", "False"]


@pytest.mark.parametrize("failure", ["os.kill(os.getpid(), 9)", "1 / 0"])
def test_a_failed_childs_step_runs_here(failure):
    assert printed(f"""
        with in_child(lambda: "here" if os.getpid() == parent else {failure}) as result:
            print(result())
    """) == ["here"]


def test_an_error_in_the_block_ends_the_child():
    assert printed("""
        try:
            with in_child(lambda: time.sleep(3600)):
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            try:
                os.wait()
            except ChildProcessError:
                print("ended")
    """) == ["ended"]


@pytest.fixture
def large(tmp_path):
    """Enough samples for a child, from real profiles."""
    source = next(DUMPS["go-healthy-1"].copy_to(tmp_path / "real").rglob("heap.pprof"))
    profile = profiles.read(source)
    profile.sample.extend(list(profile.sample) * (2000 // len(profile.sample)))
    for node in "123":
        (tmp_path / "dump/nodes" / node).mkdir(parents=True)
        profiles.write(tmp_path / "dump/nodes" / node / "heap.pprof", profile)
    return tmp_path / "dump"


def test_a_large_dumps_outputs_and_ticket_are_whole(large, tmp_path):
    total = answer("top", large)["total"]
    assert symbolize(large, "--out", tmp_path / "out").returncode == 0
    assert symbolize("ticket", large, "-o", tmp_path / "ticket.zip").returncode == 0
    for written in ("out", "ticket.zip"):
        assert answer("top", tmp_path / written)["total"] == total


def test_a_childs_failure_to_write_is_reported(large):
    (large / "nodes/2/heap.symbolized.pprof.gz").mkdir()
    result = symbolize(large)
    assert result.returncode == 1
    assert "2 OK, 1 FAILED" in result.stdout and "cannot write its output" in result.stdout
    (report,) = large.rglob("symbolize-report.html")
    assert "cannot write its output" in report.read_text()


def test_a_childs_report_is_the_one_made_without_it(large, tmp_path):
    symbolize(large, "--out", tmp_path / "forked")
    (tmp_path / "sitecustomize.py").write_text("import os\ndel os.fork\n")
    symbolize(large, "--out", tmp_path / "alone", env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    forked, alone = (each.read_text() for each in tmp_path.rglob("symbolize-report.html"))
    assert forked == alone and '<script type="text/plain"' in forked
