"""Help, `doctor`, and wrong usage."""

import pytest

from symbolize_app import __version__
from symbolize_app.cli.dispatch import COMMANDS
from tests.support import apps, dumps
from tests.support.cli import symbolize
from tests.support.tools import path_with


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_an_example(command):
    result = symbolize(*command.split(), "--help")
    assert result.returncode == 0
    assert f"  symbolize {command}" in result.stdout.lower().partition("example")[2]


def test_a_mistyped_command_gets_the_right_one():
    result = symbolize("finding")
    assert result.returncode == 2 and "did you mean findings?" in result.stderr


@pytest.mark.parametrize("command", ["findings", "index"])
def test_a_commands_name_is_the_command_beside_a_path_of_that_name(command, tmp_path):
    (tmp_path / command).mkdir()
    (tmp_path / command / "cpu.folded").write_text("main;work 3\n")
    assert f"usage: symbolize {command}" in symbolize(command, "--help", cwd=tmp_path).stdout
    symbolize(command, cwd=tmp_path)
    assert [path.name for path in (tmp_path / command).iterdir()] == ["cpu.folded"]
    assert "1 profile: 1 OK" in symbolize(f"./{command}", cwd=tmp_path).stdout


def test_version():
    assert symbolize("--version").stdout == f"symbolize {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no such file or folder"),
        ([], "no profile found"),
        (["--port", "1"], "goes with --http"),
        (["--rebuild", "--offline"], "never build"),
        (["--engine", "gdb"], "invalid choice"),
    ],
)
def test_wrong_usage_exits_2(arguments, message, tmp_path):
    result = symbolize(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_only_skipped_files_exit_2(tmp_path):
    (tmp_path / "heap.pprof").touch()
    result = symbolize(tmp_path)
    assert (result.returncode, result.stdout.count("SKIPPED")) == (2, 2)


def test_doctor_says_how_to_get_what_is_missing(tmp_path):
    (tmp_path / "profiles").mkdir()
    dumps.write_manifest(tmp_path, servers=("http://127.0.0.1:1",))
    result = symbolize("doctor", cwd=tmp_path, env={"PATH": path_with(tmp_path / "bin")})
    rows = [line.split() for line in result.stdout.splitlines()]
    assert [row[:2] for row in rows if row[:1] in (["pprof"], ["docker"], ["builtin"])] == [
        ["pprof", "missing"],
        ["docker", "missing"],
        ["builtin", "ready"],
    ]
    for text in ("go install", "http://127.0.0.1:1 (named by the dump)", "symbolize-cache"):
        assert text in result.stdout


def test_doctor_finds_pprof(tmp_path):
    path = path_with(tmp_path / "bin", **apps.tools_for("pprof"))
    assert (
        f"{path}/pprof with {path}/llvm-symbolizer"
        in symbolize("doctor", env={"PATH": path}).stdout
    )
