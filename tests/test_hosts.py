"""The zipapp on other hosts: the oldest Python, and Debian's arm64 Python under qemu."""

import json

import pytest

from tests.support import apps, dumps, profiles, services
from tests.support.apps import execute
from tests.support.fixtures import binary
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def on_arm64(tmp_path_factory):
    """Runs the zipapp. One unpacked copy serves all tests, as compiling it is slow under qemu."""
    environment = {"PATH": "", "SHIV_ROOT": tmp_path_factory.mktemp("shiv")}
    python = apps.python("arm64")
    assert execute(python, "-c", "import os; print(os.uname().machine)").stdout == "aarch64\n"

    def run(*arguments):
        result = execute(python, apps.app(), *arguments, env=environment)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_it_takes_its_native_code_for_arm64(on_arm64):
    rows = [row.split() for row in on_arm64("doctor").splitlines()]
    assert ["protobuf", "ready", "native"] in rows
    assert ["zstd", "ready"] in [row[:2] for row in rows]


def test_it_names_an_arm64_program(on_arm64, tmp_path):
    program = binary("cpp-aarch64")
    file = dumps.one_pod(tmp_path, "cpp-aarch64", form="real")
    record = json.loads(on_arm64(tmp_path, "--symbols", program.path, "--json"))

    assert [row["status"] for row in record["profiles"]] == ["OK"]
    expected = [program.expected[site] for site in program.call_sites]
    assert profiles.chains(profiles.read(dumps.output_of(file))) == expected
    assert (tmp_path / "profiles" / "symbolize-report.html").exists()


def test_it_answers_as_this_machine_does(on_arm64, tmp_path):
    """From an x86-64 program whose debug sections need zstd."""
    dump = services.DUMPS["rust-leak"].copy_to(tmp_path)
    question = ("top", dump, "--symbols", services.SYMBOLS, "--engine", "builtin")
    there = on_arm64(*question, "--cache", tmp_path / "there")
    assert "clusterd::state::BlobCache::fetch_part" in there
    assert there == execute(apps.BASE_PYTHON, apps.app(), *question).stdout


def test_the_oldest_python_can_parse_every_module(tmp_path):
    """Modules load on demand, so a run would miss newer syntax in most of them."""
    sources = [ROOT / name for name in ("symbolize_app", "templates", "build.py", "tools/demo.py")]
    command = (apps.python("oldest"), "-m", "compileall", "-q", *sources)
    result = execute(*command, env={"PYTHONPYCACHEPREFIX": tmp_path})
    assert result.returncode == 0, result.stdout
    assert list(tmp_path.rglob("elf.*.pyc"))
