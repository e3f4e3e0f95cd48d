"""Files that were put together from parts, judged by the real tools."""

import json
import shutil
import subprocess

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail, Frame
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.debuginfo.locator import Search
from symbolize_app.symbolizer.engines.pprof import PprofEngine
from tests.support.fetching import Recorder, find, locator, nginx, publish, wanted
from tests.support.fixtures import SMALL, binary
from tests.support.servers import debuginfod
from tests.support.tools import require

NAMES = [*SMALL, "heap"]


@pytest.fixture(scope="module")
def ranges(tmp_path_factory):
    root = tmp_path_factory.mktemp("www")
    for build in map(binary, NAMES):
        publish(root / "debug", build.build_id, debuginfo=build.debug)
        publish(root / "unstripped", build.build_id, executable=build.path)
    with nginx(root) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    root = tmp_path_factory.mktemp("scanned")
    for build in map(binary, SMALL):
        shutil.copy(build.debug, root)
    with debuginfod(root) as url:
        yield url


def output_of(tool, *arguments, addresses=()):
    command = [require(tool), *arguments, *map(hex, addresses)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    # lld's own output draws a warning about its address ranges.
    assert all("address range table" in line for line in result.stderr.splitlines())
    return result.stdout


def llvm_chains(path, addresses, tool="llvm-symbolizer-19"):
    flags = ["--no-demangle", "--output-style=JSON", f"--obj={path}"]
    return {
        int(reply["Address"], 16): tuple(
            Frame(symbol["FunctionName"], symbol["FileName"], symbol["Line"])
            for symbol in reply["Symbol"]
        )
        for reply in json.loads(output_of(tool, *flags, addresses=addresses))
    }


def symbols_at(path, addresses):
    with open_elf(path) as elf:
        return list(map(read_symbols(elf).at, addresses))


def segments(layout):
    return [
        (segment.elf_address, segment.memory_size, segment.executable)
        for segment in layout.segments
    ]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("folder", ["debug", "unstripped"])
def test_a_copy_by_range_gives_the_same_frames(ranges, folder, name):
    built = binary(name)
    found = find(built, f"{ranges}/{folder}")
    assert found.detail is Detail.INLINES
    assert llvm_chains(found.path, built.call_sites) == built.expected
    with open_elf(found.path) as copy, open_elf(built.path) as original:
        assert (copy.build_id, copy.has_code) == (built.build_id, False)
        assert segments(copy.layout) == segments(built.layout)
        assert not copy.section(".debug_loclists") and not copy.section(".debug_loc")
        allocated = [
            [
                (at, s.name, s.elf_address, s.size)
                for at, s in enumerate(elf.sections)
                if s.flags & 2
            ]
            for elf in (copy, original)
        ]
        assert allocated[0] == allocated[1]


@pytest.mark.parametrize("name", ["cpp-ld", "rust-lld"])
def test_older_tools_and_pprof_read_a_copy_as_they_read_the_original(ranges, name):
    built = binary(name)
    found, sites = find(built, f"{ranges}/unstripped"), built.call_sites
    assert llvm_chains(found.path, sites, "llvm-symbolizer") == llvm_chains(
        built.path, sites, "llvm-symbolizer"
    )
    assert output_of("addr2line", "-fie", found.path, addresses=sites) == output_of(
        "addr2line", "-fie", built.path, addresses=sites
    )
    require("pprof")
    assert PprofEngine().resolve(found, sites).chains == built.expected


@pytest.mark.parametrize("name", ["cpp-ld", "cpp-aarch64", "rust-lld", "rust-nopie"])
@pytest.mark.parametrize("route", ["ranges", "sections"])
def test_quick_fetches_a_symbol_table_that_every_tool_reads(request, route, name):
    built, progress = binary(name), Recorder()
    url = request.getfixturevalue(route) + ("/debug" if route == "ranges" else "")
    found, sites = find(built, url, detail=Detail.NAMES, progress=progress), built.call_sites
    assert not progress.warnings
    with open_elf(found.path) as elf:
        assert (elf.detail, elf.has_code) == (Detail.NAMES, False)
        assert (elf.layout.machine, segments(elf.layout)) == (
            built.layout.machine,
            segments(built.layout),
        )
    symbols = symbols_at(built.path, sites)
    assert all(symbols) and symbols_at(found.path, sites) == symbols
    names = [symbol.name for symbol in symbols]
    for tool in ("llvm-symbolizer", "llvm-symbolizer-19"):
        chains = llvm_chains(found.path, sites, tool)
        assert [chains[site][0].linkage_name for site in sites] == names
    if name == "rust-lld":
        lines = output_of("addr2line", "-fe", found.path, addresses=sites).splitlines()
        assert lines[::2] == names
        require("pprof")
        chains = PprofEngine().resolve(found, sites).chains
        assert [chains[site][0].linkage_name for site in sites] == names


def test_a_full_run_after_a_quick_one_gets_the_whole_file_from_debuginfod(sections):
    built = binary("cpp-lld")
    assert find(built, sections, detail=Detail.NAMES).detail is Detail.NAMES
    assert find(built, sections).path.read_bytes() == built.debug.read_bytes()


def test_bytes_fall_with_what_is_asked_for(ranges):
    built, counts = binary("heap"), []
    for detail in (Detail.NAMES, Detail.INLINES, Detail.INLINES, Detail.NAMES):
        with locator(f"{ranges}/unstripped") as run:
            assert Search(run, wanted(built), detail).debug_file().detail is detail
            assert Search(run, wanted(built), Detail.INLINES).layouts()[0] == built.layout
            counts.append(Search(run, wanted(built), Detail.INLINES).bytes_downloaded)
    size = built.path.stat().st_size
    assert 0 < counts[0] < size * 0.3 < counts[1] < size * 0.8
    assert counts[2:] == [0, 0]
