"""The built file: the same bytes from anywhere, and it runs on whatever Python is there."""

import json
import os
import shutil
import zipfile

import pytest

from symbolize_app.dump.pack.zipapp import pins
from tests.support import apps, dumps, profiles
from tests.support.apps import BASE_PYTHON, execute
from tests.support.fixtures import binary
from tests.support.tools import ROOT, path_with

HEAP = ("--symbols", binary("heap").path, "--json")


@pytest.fixture
def packed(tmp_path):
    dump = dumps.sample_dump(tmp_path)
    (dump / "profiles" / "symbolize.pyz").write_bytes(apps.app().read_bytes())  # not executable
    dumps.write_manifest(dump)
    return dump / "profiles" / "symbolize.pyz"


def assert_does_the_job(*command, **environment):
    result = execute(*command, *HEAP, cwd="/", env={"PATH": "", **environment})
    assert result.returncode == 0, result.stdout + result.stderr
    assert "warning" not in result.stderr.lower()
    assert json.loads(result.stdout)["binaries"][0]["detail"] == "inlines"


def test_another_folder_builds_the_same_bytes(tmp_path):
    clone = tmp_path / "another folder"
    for name in ("symbolize_app", "templates"):
        shutil.copytree(ROOT / name, clone / name, copy_function=shutil.copyfile)
    shutil.copy(ROOT / "build.py", clone)
    expected = apps.app().read_bytes()
    shutil.copytree(apps.APP_FOLDER / "wheels", clone / ".work/app/wheels")
    build = (BASE_PYTHON, "-S", clone / "build.py", "--app-only", "-o", tmp_path / "built.pyz")

    assert "building" in execute(*build, umask=0o077).stderr
    assert (tmp_path / "built.pyz").read_bytes() == expected
    assert execute(*build).stderr == ""  # built once


def test_it_is_small_and_carries_each_licence():
    assert apps.app().stat().st_size < 5_000_000
    with zipfile.ZipFile(apps.app()) as archive:
        names = archive.namelist()
    licensed = {name.split("/")[2] for name in names if name.startswith("site-packages/licences/")}
    assert licensed == {pin.project for pin in pins()}


@pytest.mark.parametrize(
    ("system", "machine"),
    [("darwin", "arm64"), ("darwin", "x86_64"), ("linux", "aarch64"), ("linux", "x86_64")],
)
def test_each_platform_finds_native_code_for_its_processor(system, machine, tmp_path):
    with zipfile.ZipFile(apps.app()) as archive:
        archive.extractall(tmp_path)
    pretend = (
        f"import os, sys, types; sys.platform = {system!r}; sys.version_info = (3, 9);"
        f"os.uname = lambda: types.SimpleNamespace(machine={machine!r});"
        "import backports, google._upb as upb; print(*backports.__path__, *upb.__path__, sep='\\n')"
    )
    folders = execute(BASE_PYTHON, "-S", "-c", pretend, cwd=tmp_path / "site-packages").stdout
    libraries = [f for folder in folders.splitlines() for f in (tmp_path / folder).rglob("*.so")]
    processor = {"arm64": b"\x0c\0\0\1", "aarch64": b"\3\0\xb7\0"}.get(machine)
    processor = processor or {"darwin": b"\7\0\0\1", "linux": b"\3\0\x3e\0"}[system]
    headers = [file.read_bytes()[:48] for file in libraries]
    assert [processor in header or processor[::-1] in header for header in headers] == [True, True]


def test_it_packs_with_no_pip_and_no_network(tmp_path):
    dump_zip = dumps.zip_of(dumps.sample_dump(tmp_path), tmp_path / "dump.zip")
    bare = {"PATH": "", "PIP_NO_INDEX": "1"}
    assert execute(BASE_PYTHON, "-S", apps.app(), "pack", dump_zip, env=bare).returncode == 0
    with zipfile.ZipFile(dump_zip) as archive:
        assert archive.read(f"{dumps.TOP}/profiles/symbolize.pyz") == apps.app().read_bytes()


@pytest.mark.parametrize("which", ["oldest", "newest"])
def test_every_python_writes_the_same_outputs(which, packed, tmp_path):
    dump = packed.parents[1]
    thunk = "_ZThn8_N4shop4CartD1Ev"  # only the vendored demangler reads it
    assert_does_the_job(BASE_PYTHON, packed, "--out", tmp_path / "here")
    assert_does_the_job(apps.python(which), "-S", packed, "--cache", tmp_path / "new cache")
    outputs = list((tmp_path / "here").rglob("*.gz"))
    assert len(outputs) == 4
    for file in outputs:
        assert profiles.read(file) == profiles.read(dump / "profiles" / file.name)
    for command in (["top"], ["merge", "-o", tmp_path / "m.gz"], ["ticket"], ["diff", dump, dump]):
        assert execute(apps.python(which), packed, *command, *HEAP[:2], cwd=dump).returncode == 0

    (site,) = (tmp_path.parent / os.environ["HOME"]).glob(".shiv/*/site-packages")
    ask = f"import symbolize_app.symbolizer.demangle as d; print(d.display_name({thunk!r}))"
    assert "shop::Cart::~Cart" in execute(apps.python(which), "-S", "-c", ask, cwd=site).stdout


def test_python_3_9_takes_the_vendored_zstd_and_protobuf(packed):
    rows = [
        row.split() for row in execute(apps.python("oldest"), packed, "doctor").stdout.split("\n")
    ]
    assert ["zstd", "ready", "backports.zstd"] in rows
    assert ["protobuf", "ready", "native"] in rows


def test_an_unknown_platform_falls_back_on_pure_python(packed):
    pretend = (
        "import os, runpy, sys, types; os.uname = lambda: types.SimpleNamespace(machine='s390x');"
        "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    assert_does_the_job(BASE_PYTHON, "-S", "-c", pretend, packed)


def test_an_older_python_gets_one_line(packed):
    pretend = (
        "import runpy, sys; sys.version_info = (3, 8, 18);"
        f"runpy.run_path({str(packed)!r}, run_name='__main__')"
    )
    result = execute(BASE_PYTHON, "-c", pretend)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "needs Python 3.9 or later, and this is 3.8" in result.stderr


def test_an_unwritable_home(packed, tmp_path):
    (tmp_path / "home").touch()  # not even root can make a folder in a file
    (tmp_path / "tmp").mkdir()
    homeless = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": "", "SYMBOLIZE_CACHE": ""}
    assert_does_the_job(BASE_PYTHON, packed, TMPDIR=tmp_path / "tmp", **homeless)
    assert list((tmp_path / "tmp").glob("symbolize-app-*/*/site-packages"))


def test_beside_another_protobuf(packed, tmp_path):
    host = tmp_path / "host"
    for name in ("google/_upb/_message", "google/protobuf/__init__", "urllib3", "filelock"):
        (host / name).parent.mkdir(parents=True, exist_ok=True)
        (host / f"{name}.py").write_text("raise SystemExit('the host package was imported')")
    (host / "sitecustomize.py").write_text("import google")  # as old protobufs' .pth files do
    assert_does_the_job(BASE_PYTHON, packed, PYTHONPATH=host)


def test_a_module_in_the_dump_is_never_imported(packed, tmp_path):
    for folder in packed.parents[:2]:
        for name in ("json", "zipfile", "_bootstrap", "filelock"):
            (folder / f"{name}.py").write_text("raise SystemExit('the dump chose code')")
    packed.chmod(0o755)
    path = path_with(tmp_path / "bin", python3=BASE_PYTHON)
    assert execute("./symbolize.pyz", *HEAP, cwd=packed.parent, env={"PATH": path}).returncode == 0


def test_files_that_are_missing_from_its_unpacked_folder_come_back(packed, tmp_path):
    assert execute(BASE_PYTHON, packed, "--version", env={"SHIV_ROOT": tmp_path}).returncode == 0
    (site,) = tmp_path.glob("symbolize.pyz_*/site-packages")
    (site / "_symbolize_start.py").unlink()
    (site / "symbolize_app/templates/report/page.html").write_text("")
    shutil.rmtree(site / "google")
    assert_does_the_job(BASE_PYTHON, packed, SHIV_ROOT=tmp_path)
    assert (packed.parent / "symbolize-report.html").stat().st_size > 10_000


@pytest.mark.parametrize("command", [[], ["top"], ["ticket"], ["doctor"], ["pack", "."]])
def test_it_needs_nothing_that_windows_lacks(command, packed):
    """As near to Windows as Linux gets: the standard library without its Unix-only names."""
    pretend = """
import os, runpy, signal, sys
sys.path.append(sys.argv[1] + "/site-packages")
import asyncio, platformdirs, shutil, subprocess, tempfile  # these have their own code for Windows
sys.path.pop()
for name in "getuid geteuid getgid uname killpg setsid fork sched_getaffinity pread".split():
    delattr(os, name)
del signal.SIGKILL, signal.SIGHUP
sys.modules.update(dict.fromkeys(["resource", "pwd", "grp", "termios"]))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    symbols = () if command[:1] in (["doctor"], ["pack"]) else HEAP[:2]
    arguments = (BASE_PYTHON, "-c", pretend, packed, *command, *symbols)
    result = execute(*arguments, cwd=packed.parents[1], env={"PATH": ""})
    assert result.returncode == 0, result.stderr
