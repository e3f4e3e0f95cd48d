"""After `make demo`, each command under the README's "What next" works as it is written."""

import re
import shlex
import signal
import subprocess

import pytest

from tests.support import apps, services
from tests.support.apps import execute
from tests.support.servers import get
from tests.support.tools import ROOT, path_with

README = (ROOT / "README.md").read_text()
WHAT_NEXT = README.partition("\n## What next\n")[2].partition("\n## ")[0]
COMMANDS = [shlex.split(line, comments=True) for line in re.findall(r"(?m)^    (.+)", WHAT_NEXT)]
LEAK = services.DUMPS["rust-leak"].incident
# What a command must print, by its first argument, to show that it had names to work with.
EXPECTED = {"top": "Row", "diff": "Row", "--symbols": "12 profiles: 12 OK", "doctor": "builtin"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """What it printed, and the folder that it tells the user to go to."""
    folder = tmp_path_factory.mktemp("demo")
    apps.app()
    environment = {"HOME": folder, "PATH": path_with(folder / "bin")}
    result = execute(apps.BASE_PYTHON, ROOT / "tools/demo.py", "work", cwd=folder, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    (_, target) = shlex.split(re.search(r"(?m)^    cd .+", result.stdout)[0])
    return result.stdout, folder / target


@pytest.fixture
def only_python(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with(tmp_path / "bin", python3=apps.BASE_PYTHON))
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_it_names_every_profile_and_shows_the_leak(demo):
    (node,), (place,) = LEAK.nodes, LEAK.places
    findings = demo[0].partition("\n1 finding\n")[2]
    assert "12 profiles: 12 OK" in findings
    assert node in findings
    assert f"{place.file}:{place.line}" in findings


def without_named_shares(screen):
    """They are higher on a machine that has the debug file of the pods' libc."""
    return re.sub(r"(?m) +[\d.]+%$", "", screen)


def test_it_prints_the_finding_that_the_readme_shows(demo):
    for page in (README, (ROOT / "docs/guide.md").read_text()):
        shown = page.split("```text\n")[1].partition("```")[0]
        assert without_named_shares(shown) in without_named_shares(demo[0])
    assert LEAK.places[0].function in README


def test_its_node_table_has_limits_and_restarts(demo):
    header, *rows = demo[0][demo[0].index("NODE ") :].split("\n\n")[0].splitlines()
    assert "LIMIT" in header and "RESTARTS" in header
    assert sum("256.0 MiB" in row or "512.0 MiB" in row for row in rows) == 6


def test_the_readme_has_commands_to_try():
    assert {command[1] for command in COMMANDS} >= {*EXPECTED, "ticket", "--http"}


@pytest.mark.parametrize("command", [c for c in COMMANDS if "--http" not in c], ids=shlex.join)
def test_what_next(command, demo, only_python):
    result = execute(*command, cwd=demo[1])
    assert result.returncode == 0, result.stdout + result.stderr
    assert EXPECTED.get(command[1], "clusterd") in result.stdout


@pytest.mark.parametrize("command", [c for c in COMMANDS if "--http" in c], ids=shlex.join)
def test_what_next_serves(command, demo, only_python):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background ignores SIGINT, and so would this child.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=demo[1], **options) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            page = get(re.search(r"http://127\.0\.0\.1:\S+", line)[0])
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert LEAK.places[0].function.encode() in page
