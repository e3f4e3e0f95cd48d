"""Real jemalloc and gperftools output, which has no build IDs, named from the binary."""

import os
import shutil
import subprocess
import zipfile
from ctypes.util import find_library

import pytest

from tests.support import profiles
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import FIXTURES
from tests.support.questions import answer
from tests.support.readings import weight_by_stack
from tests.support.tools import missing, require

PROFILERS = {
    "jemalloc": {"MALLOC_CONF": "prof:true,prof_final:true,lg_prof_sample:16,prof_prefix:jemalloc"},
    "tcmalloc": {"HEAPPROFILE": "tcmalloc"},
    "profiler": {"CPUPROFILE": "profiler.prof"},
}
CALLERS = ["work_and_exit", "ends_in_a_call", "main"]
HEAVIEST = {
    "jemalloc": ["fill_cache", *CALLERS],
    "tcmalloc": ["fill_cache", *CALLERS],
    "profiler": ["crunch", *CALLERS],
}


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    """A folder with the program `preloaded`, and its three profiles in `dump`."""
    folder = tmp_path_factory.mktemp("profiled")
    program, source = folder / "preloaded", FIXTURES / "sources" / "preloaded.c"
    flags = ["-g", "-O1", "-fno-toplevel-reorder", "-Wl,--build-id"]
    subprocess.run([require("gcc"), *flags, "-o", program, source], check=True)
    (folder / "dump").mkdir()
    for library, settings in PROFILERS.items():
        preload = find_library(library) or missing(f"lib{library}")
        environment = {**os.environ, **settings, "LD_PRELOAD": preload}
        subprocess.run([program], cwd=folder / "dump", env=environment, check=True)
    return folder


@pytest.fixture
def dump(profiled, tmp_path):
    return shutil.copytree(profiled / "dump", tmp_path / "dump")


def heaviest_stacks(record, dump):
    """The program's own frames in each profile's heaviest stack."""
    ours = {"fill_cache", "crunch", "never_called", *CALLERS}
    found = {}
    for row in record["profiles"]:
        weights = weight_by_stack(profiles.read(dump / row["output"]))
        stack = max(weights, key=weights.get)
        found[row["path"].partition(".")[0]] = [frame for frame in stack if frame in ours]
    return found


def program_in(record):
    return next(row for row in record["binaries"] if row["name"] == "preloaded")


def test_pack_records_the_binary_so_that_the_run_needs_only_debug_info(profiled, dump, tmp_path):
    app, debug = tmp_path / "app.pyz", tmp_path / "any-name"
    zipfile.ZipFile(app, "w").close()
    packed = symbolize("pack", dump, "--binary", profiled / "preloaded", "--app", app)
    assert packed.returncode == 0, packed.stderr
    subprocess.run(
        [require("objcopy"), "--only-keep-debug", profiled / "preloaded", debug], check=True
    )
    record = record_of(dump, "--symbols", debug, "--offline", "--engine", "builtin")
    assert heaviest_stacks(record, dump) == HEAVIEST
    assert program_in(record)["status"] == "OK"


def test_a_match_by_file_name_says_so_and_is_not_remembered(profiled, dump):
    options = ["--offline", "--engine", "builtin"]
    record = record_of(dump, "--symbols", profiled / "preloaded", *options)
    assert heaviest_stacks(record, dump) == HEAVIEST
    assert "matched by file name" in program_in(record)["reason"]
    assert program_in(record_of(dump, *options))["status"] == "FAILED"


@pytest.mark.parametrize("variable", ["SYMBOLIZE_GO_1_18", "SYMBOLIZE_GO_1_20", None])
def test_gos_mutex_text_weighs_what_its_protobuf_does(variable, tmp_path):
    go = (os.environ.get(variable) or missing(f"Go in ${variable}")) if variable else require("go")
    command = [go, "run", FIXTURES / "sources" / "mutex.go"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "GOROOT": ""}, check=True)
    text, protobuf = (answer("top", tmp_path / name) for name in ("mutex.txt", "mutex.pprof"))
    assert text["total"] == pytest.approx(protobuf["total"], rel=0.01) and text["total"] > 0
