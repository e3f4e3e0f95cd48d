"""Which source answers, and how little the others are asked."""

import os
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from symbolize_app.binary.dwarf import supplement
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.locator import Search
from symbolize_app.debuginfo.sources import given
from symbolize_app.symbolizer.engines.pprof import obstacle
from symbolize_app.util.problems import describe
from tests.support import dwarf
from tests.support.cli import environment
from tests.support.fetching import (
    Recorder,
    cached,
    cut,
    find,
    locator,
    publish,
    unavailable,
    wanted,
    why_not,
)
from tests.support.fixtures import binary
from tests.support.programs import Named, mapped_profile
from tests.support.servers import debuginfod
from tests.support.tools import require

CPP, RUST, HEAP = binary("cpp-lld"), binary("rust-lld"), binary("heap")
SPANS = [(CPP.layout.code[0].file_offset + at, 8) for at in (0, 64, 3000)] + [(1 << 40, 8)]
CODE = [CPP.path.read_bytes()[offset : offset + size] for offset, size in SPANS]


def place(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, path)


def in_tree(root, build_id):
    return root / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"


@pytest.fixture
def symbols_only(tmp_path):
    path = tmp_path / "symbols-only"
    subprocess.run([require("objcopy"), "--strip-debug", CPP.path, path], check=True)
    return path


def test_a_symbols_tree_is_searched_by_build_id(tmp_path, server):
    path = place(CPP.debug, in_tree(tmp_path, CPP.build_id))
    place(CPP.stripped, tmp_path / "a-stripped-copy")
    place(RUST.debug, tmp_path / "old" / "cpp-lld")
    (tmp_path / "old" / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "notes.txt").write_text("not ELF")
    progress = Recorder()
    with locator(server.url, symbols=[tmp_path], progress=progress) as run:
        found = Search(run, wanted(CPP), Detail.INLINES).debug_file()
        assert (
            Search(run, wanted(CPP), Detail.INLINES).layouts()[0],
            Search(run, wanted(CPP), Detail.INLINES).code(SPANS),
        ) == (CPP.layout, CODE)
    assert (found.path, found.source) == (path, "--symbols")
    assert not progress.warnings and not server.requests


def test_a_named_file_that_is_not_elf_is_no_source(tmp_path):
    (path := tmp_path / "notes.txt").write_text("not ELF")
    message = why_not(CPP, symbols=[path])
    assert "under --symbols" in message and str(tmp_path) not in message


def test_the_system_debug_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(given, "SYSTEM_DEBUG_FOLDER", tmp_path)
    path = place(CPP.debug, in_tree(tmp_path, CPP.build_id))
    assert find(CPP).path == path


@pytest.mark.parametrize("named", [False, True])
def test_the_elfutils_cache_is_read_and_left_alone(private_home, monkeypatch, named):
    root = private_home / ("elsewhere" if named else ".cache/debuginfod_client")
    if named:
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(root))
    path = place(CPP.path, root / CPP.build_id / "executable")
    path.with_name("debuginfo").touch()  # how elfutils marks a miss
    before = {file: file.stat().st_mtime_ns for file in root.rglob("*")}
    with locator() as run:
        found = Search(run, wanted(CPP), Detail.INLINES).debug_file()
        assert Search(run, wanted(CPP), Detail.INLINES).code(SPANS) == CODE
    assert (found.path, found.source) == (path, "elfutils cache")
    assert {file: file.stat().st_mtime_ns for file in root.rglob("*")} == before


def test_offline_uses_the_cache_and_file_urls_only(tmp_path, server):
    server.offer(CPP, debuginfo=CPP.debug)
    folder = publish(tmp_path / "with space", RUST.build_id, debuginfo=RUST.debug).as_uri()
    assert "run without --offline" in why_not(CPP, server.url, folder, offline=True)
    assert find(RUST, server.url, folder, offline=True).source == "file://"
    assert not server.requests
    path = find(CPP, server.url).path
    assert find(CPP, offline=True).path == path


def test_servers_are_asked_in_order_and_the_executable_last(server, other_server):
    server.offer(CPP, executable=CPP.path)
    other_server.offer(CPP, debuginfo=CPP.debug, executable=CPP.path)
    assert find(CPP, server.url, other_server.url).source == other_server.url
    assert set(server.asked + other_server.asked) == {"debuginfo"}


@pytest.mark.parametrize("ranges", [True, False])
def test_a_lesser_file_hides_no_better_one(server, other_server, symbols_only, ranges):
    server.ranges = other_server.ranges = ranges
    server.offer(CPP, debuginfo=symbols_only)
    other_server.offer(CPP, debuginfo=CPP.debug)
    assert find(CPP, server.url, symbols=[CPP.stripped]).source == server.url
    found = find(CPP, server.url, other_server.url, symbols=[symbols_only])
    assert (found.source, found.detail, found.shortfall) == (other_server.url, Detail.INLINES, ())


def test_a_lesser_file_is_used_when_nothing_is_better(server, symbols_only):
    found = find(CPP, server.url, symbols=[CPP.stripped, symbols_only])
    assert (found.path, found.detail) == (symbols_only, Detail.NAMES)
    assert "may have expired" in describe(*found.shortfall)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_lesser_file_is_fetched_once_and_replaced_when_the_server_has_more(
    server, symbols_only, monkeypatch, ranges
):
    server.ranges = ranges
    server.offer(CPP, debuginfo=symbols_only, executable=CPP.stripped)
    assert "stripped" in describe(*find(CPP, server.url).shortfall)
    asked = server.asked
    find(CPP, server.url)
    assert server.asked == asked and "executable" not in asked

    monkeypatch.setattr(
        "symbolize_app.debuginfo.cache.time", SimpleNamespace(time=lambda: time.time() + 601)
    )
    progress = Recorder()
    assert find(CPP, server.url, progress=progress).detail is Detail.NAMES
    assert len(server.asked) > len(asked) and not progress.transfers

    monkeypatch.setattr(
        "symbolize_app.debuginfo.cache.time", SimpleNamespace(time=lambda: time.time() + 1202)
    )
    server.offer(CPP, debuginfo=CPP.debug)
    assert find(CPP, server.url).detail is Detail.INLINES


def test_a_file_with_no_symbols_at_all_is_called_stripped(server, tmp_path):
    remove = ["--strip-all", "-R", ".dynsym"]
    subprocess.run([require("objcopy"), *remove, CPP.debug, tmp_path / "bare"], check=True)
    server.offer(CPP, debuginfo=tmp_path / "bare", executable=tmp_path / "bare")
    assert "only a stripped file was found" in why_not(CPP, server.url)


def test_program_headers_cost_one_short_read_even_without_range(server):
    server.ranges = False
    server.offer(HEAP, executable=HEAP.path)
    server.script[1] = cut(20_000, stall=True)
    for _ in range(2):
        with locator(server.url) as run:
            assert Search(run, wanted(HEAP), Detail.INLINES).layouts()[0] == HEAP.layout
    assert server.asked == ["executable"] and cached() == []


def test_a_go_program_is_not_downloaded_for_its_headers_or_symbols(tmp_path):
    path = tmp_path / "program"
    build = [require("go"), "build", "-ldflags=-B=gobuildid", "-o", path, dwarf.SOURCES / "main.go"]
    subprocess.run(build, check=True, env={**os.environ, "GOOS": "linux", "CGO_ENABLED": "0"})
    progress = Recorder()
    with open_elf(path) as elf, debuginfod(tmp_path) as url, locator(url, progress=progress) as run:
        program = Wanted(elf.build_id, "program")
        assert (Search(run, program, Detail.INLINES).layouts()[0], cached()) == (elf.layout, [])
        found = Search(run, program, Detail.NAMES).debug_file()
        assert found.path.name.startswith("symbols") and not progress.warnings
        with open_elf(found.path) as slim:
            entry = elf.header.e_entry
            assert read_symbols(slim).at(entry).name == read_symbols(elf).at(entry).name


@pytest.mark.parametrize("quick", [[], ["--quick"]])
def test_a_stripped_go_programs_table_is_fetched_by_range(tmp_path, server, quick):
    path, flags = tmp_path / "program", "-ldflags=-s -w -B=gobuildid"
    build = [require("go"), "build", flags, "-o", path, dwarf.SOURCES / "main.go"]
    subprocess.run(build, check=True, env={**os.environ, "GOOS": "linux", "CGO_ENABLED": "0"})
    with open_elf(path) as elf:
        server.offer(elf, executable=path)
        mapping, entry = (0, 2**64 - 1, 0), elf.header.e_entry
        profile = mapped_profile(tmp_path / "a.pprof", mapping, elf.build_id, [entry])
    run = Named(profile, "--server", server.url, *quick, out=tmp_path / "out")
    assert run.outermost[entry].startswith("_rt0_")
    assert server.sent < 0.8 * path.stat().st_size


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", ["cpp-ld", "cpp-aarch64"])
def test_a_debug_file_never_passes_for_the_executable(server, ranges, name):
    built, server.ranges = binary(name), ranges
    server.offer(built, debuginfo=built.debug, executable=built.debug)
    with locator(server.url) as run:
        Search(run, wanted(built), Detail.INLINES).debug_file()
        with unavailable("a debug file in place of the executable"):
            Search(run, wanted(built), Detail.INLINES).layouts()[0]


def test_a_missing_executable_is_named(server):
    server.offer(CPP, debuginfo=CPP.debug)
    with locator(server.url) as run, unavailable("no executable on"):
        Search(run, wanted(CPP), Detail.INLINES).layouts()[0]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("artifact", ["executable", "debuginfo"])
def test_code_is_read_once(server, ranges, artifact):
    server.ranges = ranges
    server.offer(CPP, **{artifact: CPP.path if artifact == "debuginfo" else CPP.stripped})
    with locator(server.url) as run:
        if artifact == "debuginfo":
            Search(run, wanted(CPP), Detail.INLINES).debug_file()
        assert Search(run, wanted(CPP), Detail.INLINES).code(SPANS) == CODE
    assert any(path.name.startswith("executable") for path in cached()) == (
        artifact == "executable" and not ranges
    )
    with locator(server.url, offline=True) as run:
        assert Search(run, wanted(CPP), Detail.INLINES).code(SPANS) == CODE


def test_without_ranges_more_code_costs_no_more_requests(server):
    server.ranges = False
    server.offer(CPP, executable=CPP.stripped)
    with locator(server.url) as run:
        search = Search(run, wanted(CPP), Detail.INLINES)
        assert search.layouts() == [CPP.layout]
        assert [search.code([span])[0] for span in SPANS] == CODE
    assert len(server.requests) == 2  # one for the first bytes, and one for the whole file


@pytest.fixture(params=[[], ["--dwarf-5"]], ids=[".gnu_debugaltlink", ".debug_sup"])
def dwz(tmp_path, request):
    """The file gcc-5 with its shared DWARF moved to a second file, and that file."""
    for name in ("one", "two"):
        shutil.copy(dwarf.debug_file("gcc-5"), tmp_path / name)
    command = [require("dwz"), *request.param, "-m", "common", "-r", "one", "two"]
    subprocess.run(command, cwd=tmp_path, check=True)
    built = []
    for path in (tmp_path / "one", tmp_path / "common"):
        with open_elf(path) as elf:
            built.append(SimpleNamespace(path=path, build_id=supplement.file_id(elf)))
    return built


def test_the_dwz_file_is_found_and_its_origin_taints_the_answer(dwz, server, other_server):
    main, common = dwz
    assert find(main, symbols=[main.path]).supplement == common.path

    server.offer(main, debuginfo=main.path)
    found = find(main, server.url)
    assert found.supplement is None and f"dwz file {common.build_id}" in describe(*found.shortfall)
    assert found.scope == "trusted"

    other_server.offer(common, debuginfo=common.path)
    found = find(main, manifest_servers=[other_server.url])
    assert found.scope.startswith("server-") and not found.shortfall
    with open_elf(found.supplement) as elf:
        assert supplement.file_id(elf) == common.build_id and elf.section(".debug_str")


@pytest.mark.parametrize("ranges", [True, False])
def test_the_dwz_file_gives_the_names_and_counts_as_its_binarys_bytes(dwz, server, ranges):
    server.ranges, chains = ranges, dwarf.expected("gcc-5")
    for build in dwz:
        server.offer(build, debuginfo=build.path)
    with locator(server.url) as run:
        found = Search(run, wanted(dwz[0]), Detail.INLINES).debug_file()
        assert Search(run, wanted(dwz[0]), Detail.INLINES).bytes_downloaded == server.sent
    answer = dwarf.resolve(found.path, chains, found.supplement)
    assert (answer.chains, answer.loss) == (chains, "")
    assert dwz[1].build_id in dwarf.resolve(found.path, chains).loss
    assert obstacle(found)


def test_a_damaged_dwz_file_is_replaced(dwz, server):
    main, common = dwz
    intact = common.path.read_bytes()
    with open_elf(common.path) as elf:
        at = elf.section(".debug_str").file_offset
    server.ranges = False
    server.offer(main, debuginfo=main.path)
    server.offer(common, debuginfo=intact[:at] + b"damage" + intact[at + 6 :])
    with locator(server.url) as run:
        search = Search(run, wanted(main), Detail.INLINES)
        assert search.debug_file().supplement.read_bytes() != intact
        server.offer(common, debuginfo=intact)
        assert search.replace_damaged()
        assert search.debug_file().supplement.read_bytes() == intact
    assert len(cached()) == 2


def test_a_run_from_the_cache_does_not_load_urllib3(server):
    server.offer(CPP, debuginfo=CPP.debug)
    find(CPP, server.url)
    script = (
        "import sys; from tests.support.fetching import find; from tests.support.fixtures import *;"
        f"find(binary('cpp-lld'), '{server.url}'); sys.exit('urllib3' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)
