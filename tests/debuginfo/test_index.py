"""An index from each kind of source, through the command line."""

import hashlib
import shutil
import subprocess
import sys
import tarfile
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.index.format import Block
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.locator import Search
from symbolize_app.debuginfo.sources import server as server_source
from symbolize_app.symbolizer.module import Module, Query
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.problems import describe
from tests.support import apps, dwarf, profiles, programs
from tests.support.cli import record_of, symbolize
from tests.support.fetching import Recorder, answer, cached, cut, locator, nginx, publish
from tests.support.fixtures import Binary, binary
from tests.support.indexes import altered, code_addresses, index_of, indexed, with_index
from tests.support.servers import debuginfod
from tests.support.tools import ROOT

CPP, HEAP = binary("cpp-lld"), binary("heap")
SECTION = "section/.symbolize_index"
RELEASED = "6c7ec19"


def ask(symbolizer, module, addresses):
    return symbolizer.symbolize_all([Query(module, list(addresses))])[0]


@pytest.fixture(scope="module")
def heap(tmp_path_factory):
    """An executable with its DWARF, much larger than its index."""
    return indexed(HEAP.path, tmp_path_factory.mktemp("indexed") / "heap")


def run(tmp_path, built, *options, form="D", addresses=None, profile=None):
    """The binary's row of the record, once the frames have proved right."""
    addresses = addresses or built.call_sites
    bare = profile or profiles.bare_profile(built, form, addresses)
    out = tmp_path / "out"
    shutil.rmtree(out, ignore_errors=True)
    record = record_of(profiles.write(tmp_path / "a.pprof", bare), "--out", out, *options)
    assert record["exit_code"] == 0, record
    (output,) = out.rglob("*.symbolized.pprof.gz")
    assert profiles.chains(profiles.read(output)) == [built.expected[at] for at in addresses]
    return record["binaries"][0]


def assert_only_the_index_came(row, path):
    assert (row["engine"], row["detail"], row["reason"]) == ("index", "inlines", None)
    size = len(index_of(path))
    assert size < row["bytes_downloaded"] < size + 100_000 < path.stat().st_size / 2
    assert [file.name[:6] for file in cached()] == ["index-"]


def test_from_a_local_file_unless_an_engine_is_named(tmp_path):
    symbols = ("--symbols", indexed(CPP.debug, tmp_path / "symbols" / "server.debug"))
    assert run(tmp_path, CPP, *symbols)["engine"] == "index"
    assert run(tmp_path, CPP, *symbols, "--engine", "builtin")["engine"] == "builtin"


@pytest.mark.parametrize("form", profiles.FORMS)
def test_from_nginx_by_range_in_every_form_of_address(tmp_path, heap, form):
    with nginx(publish(tmp_path / "www", HEAP.build_id, debuginfo=heap)) as port:
        row = run(tmp_path, HEAP, "--server", f"http://127.0.0.1:{port}", form=form)
    assert_only_the_index_came(row, heap)


def test_from_debuginfod_by_section(tmp_path, heap):
    with debuginfod(heap.parent) as url:
        row = run(tmp_path, HEAP, "--server", url, form="B")
        assert_only_the_index_came(row, heap)
        assert run(tmp_path, HEAP, "--server", url, "--engine=builtin")["engine"] == "builtin"


def test_the_cached_index_serves_other_addresses_and_quick_but_no_named_engine(
    tmp_path, heap, server
):
    server.offer(HEAP, debuginfo=heap)
    source = ("--server", server.url)
    run(tmp_path, HEAP, *source, addresses=HEAP.call_sites[0::3])
    server.requests.clear()
    run(tmp_path, HEAP, *source, addresses=HEAP.call_sites[1::3])
    run(tmp_path, HEAP, *source, "--quick", addresses=HEAP.call_sites[2::3])
    assert not server.requests
    assert "index, results" in symbolize("cache").stdout
    row = run(tmp_path, HEAP, *source, "--engine", "builtin")
    assert row["engine"] == "builtin" and row["bytes_downloaded"] > len(index_of(heap))


def test_the_index_of_a_dumps_server_serves_no_other_dump(heap, server):
    def frames(*servers):
        with Symbolizer(Options(), Recorder()) as symbolizer:
            module = Module("heap", HEAP.build_id, servers=servers)
            return ask(symbolizer, module, HEAP.call_sites)

    server.offer(HEAP, debuginfo=heap)
    assert frames(server.url).binary.engine == "index"
    assert frames().binary.detail is Detail.NONE


@pytest.mark.parametrize("reply", [answer(404), answer(503), answer(200, b"<html>")])
def test_a_server_without_one_costs_one_more_request(tmp_path, server, reply):
    server.ranges, server.script[2] = False, reply
    server.offer(HEAP, debuginfo=HEAP.path)
    assert run(tmp_path, HEAP, "--server", server.url)["engine"] != "index"
    assert server.asked == ["debuginfo", SECTION]


def test_by_range_it_costs_none(server):
    server.offer(HEAP, debuginfo=HEAP.path)
    asked = []
    for may_use_index in (False, True):
        symbolize("cache", "clear")
        server.requests.clear()
        with locator(server.url) as found:
            Search(
                found, Wanted(HEAP.build_id, "heap", may_use_index=may_use_index), Detail.INLINES
            ).debug_file()
        asked.append([request.headers["Range"] for request in server.requests])
    assert asked[0] == asked[1]


def test_a_cut_section_is_asked_for_again(tmp_path, heap, server):
    server.ranges, server.script[2] = False, cut(20_000)
    server.offer(HEAP, **{"debuginfo": heap, SECTION: index_of(heap)})
    assert run(tmp_path, HEAP, "--server", server.url)["engine"] == "index"
    assert server.asked == ["debuginfo", SECTION] * 2


def test_a_server_that_takes_one_request_at_a_time(tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # so that it stays with the first connection

    monkeypatch.setattr(server_source, "_INDEX_SECONDS", 0.2)
    monkeypatch.chdir(publish(tmp_path, HEAP.build_id, debuginfo=HEAP.path))
    with HTTPServer(("127.0.0.1", 0), Handler) as single:
        Thread(target=single.handle_request, daemon=True).start()
        with locator(f"http://127.0.0.1:{single.server_port}") as found:
            file = Search(
                found, Wanted(HEAP.build_id, "heap", may_use_index=True), Detail.INLINES
            ).debug_file()
            assert file.path.read_bytes() == HEAP.path.read_bytes()


FAULTS = {
    "is damaged": lambda index: index[:-9] + bytes([index[-9] ^ 1]) + index[-8:],
    "it is damaged": lambda index: altered(index, {"ranges": [Block.of(0, b"sound checksum")]}),
    "another build": lambda index: altered(index, build_id="ab" * 20),
    "needs a newer symbolize": lambda index: index[:8] + b"\2" + index[9:],
    "since corrected": lambda index: altered(index, resolver=1),
    "over the limit": lambda index: altered(index, {"files": [Block(0, 1 << 40, b"")]}),
}


@pytest.mark.parametrize("source", ["local", "range", "section"])
@pytest.mark.parametrize("words", FAULTS)
def test_a_bad_index_is_passed_over_for_the_dwarf(tmp_path, heap, server, words, source):
    index = FAULTS[words](index_of(heap))
    bad = with_index(HEAP.path, tmp_path / "symbols" / "heap", index)
    server.ranges = source == "range"
    server.offer(HEAP, **{"debuginfo": bad, SECTION: index})
    where = {"symbols": (bad,)} if source == "local" else {"servers": (server.url,)}
    assert words in passed_over(where)


def test_an_index_over_the_limit_is_not_downloaded(heap, server, monkeypatch):
    monkeypatch.setattr("symbolize_app.binary.index.format.check_size.__defaults__", (1000,))
    server.offer(HEAP, debuginfo=heap)
    assert "over the limit of 1.0 kB" in passed_over({"servers": (server.url,)})
    assert not cached("index-*")


def passed_over(where):
    """Why the index was, once the frames have come from the DWARF."""
    addresses = HEAP.call_sites[::20]
    with pytest.MonkeyPatch.context() as patch, Symbolizer(Options(**where), Recorder()) as run:
        patch.setenv("PATH", "")  # so that builtin answers
        frames, found, *_ = ask(run, Module("heap", HEAP.build_id), addresses)
    lines = [[line.line for line in frame.lines] for frame in frames]
    assert lines == [[frame.line for frame in HEAP.expected[at]] for at in addresses]
    assert (found.engine, found.detail) == ("builtin", Detail.INLINES)
    (said,) = map(describe, found.problems)
    assert said.startswith("passed over the index of heap: ")
    return said


def test_a_file_that_dwz_has_processed_needs_no_supplement(tmp_path):
    path, addresses = dwarf.debug_file("dwz"), dwarf.function_addresses(dwarf.debug_file("dwz"))
    supplement = dwarf.debug_file("dwz-supplement")
    copy = indexed(path, tmp_path / "symbols" / "server.debug", supplement)
    with Symbolizer(Options(maps=(("server", copy),)), Recorder()) as symbolizer:
        frames, found, *_ = ask(symbolizer, Module("server", ""), addresses)
    expected = dwarf.resolve(path, addresses, supplement).chains
    assert (found.engine, found.problems) == ("index", [])
    assert [len(frame.lines) for frame in frames] == [len(expected[at]) for at in addresses]


def test_its_call_sites_tell_a_rebuild_where_only_the_debug_file_is_at_hand(tmp_path):
    flags = ("-Wl,--build-id=none",)
    ran = programs.server(tmp_path / "ran" / "server", *flags)
    other = programs.rebuild(tmp_path / "other" / "server", *flags)
    profile = programs.heap_profile(ran, tmp_path / "profile")
    rows = []
    for program in (ran, other):
        folder = tmp_path / "symbols" / program.parent.name
        debug = programs.debug_copy(
            indexed(program, program.with_name("indexed")), folder / "server"
        )
        record = record_of(profile, "--symbols", debug, "--out", tmp_path / "out")
        rows += [row for row in record["binaries"] if row["name"] == "server"]
    assert (rows[0]["engine"], rows[0]["status"]) == ("index", "OK")
    assert "it has no call at" in rows[1]["reason"]


def test_its_symbols_tell_a_rebuild_where_it_is_all_that_is_at_hand(tmp_path):
    debug = indexed(CPP.debug, tmp_path / "indexed")
    alone = tmp_path / "symbols" / "server"
    alone.parent.mkdir()
    programs.tool("objcopy", "--strip-all", debug, alone)
    symbol_at = dwarf.symbols_of(debug).at
    between = [at for at in code_addresses(debug, 0) if not symbol_at(at)][-500::10]
    with Symbolizer(Options(symbols=(alone,)), Recorder()) as symbolizer:
        found = ask(symbolizer, Module("server", ""), [*CPP.call_sites[:5], *between])
    assert "lie outside its functions" in describe(found.frames[0])


def test_the_checksums_of_source_files_come_with_it(tmp_path, server):
    source = b"int main(void) { return 0; }\n"
    (tmp_path / "main.c").write_bytes(source)
    programs.tool("clang-19", "-gdwarf-5", "-Wl,--build-id", "-o", "app", "main.c", cwd=tmp_path)
    with open_elf(tmp_path / "app") as elf:
        built = Binary(tmp_path / "app", elf.build_id, elf.layout, {})
    server.offer(built, debuginfo=indexed(built.path, tmp_path / "indexed"))
    with Symbolizer(Options(servers=(server.url,)), Recorder()) as symbolizer:
        ask(symbolizer, Module("app", built.build_id), programs.functions(built.path)["main"][:1])
        found = symbolizer.source_md5s()
    assert found == {str(tmp_path / "main.c"): {hashlib.md5(source).digest()}}
    assert not cached("debuginfo-*.elf")


def test_a_large_download_without_an_index_tells_what_the_publisher_can_do(
    heap, server, monkeypatch
):
    def hints(file, may_use_index=True):
        symbolize("cache", "clear")
        server.offer(HEAP, debuginfo=file)
        with locator(server.url, progress=(progress := Recorder())) as found:
            Search(
                found, Wanted(HEAP.build_id, "heap", may_use_index=may_use_index), Detail.INLINES
            ).debug_file()
        return sum("`symbolize index`" in str(step) for step in progress.steps)

    assert hints(HEAP.path) == 0
    monkeypatch.setattr(server_source, "_WORTH_AN_INDEX_BYTES", 1000)
    assert (hints(HEAP.path), hints(heap), hints(heap, may_use_index=False)) == (1, 0, 0)


def test_the_released_zipapp_reads_an_indexed_file_and_shares_the_cache(tmp_path, heap, server):
    archive, source = tmp_path / "released.tar", tmp_path / "released"
    command = [shutil.which("git") or pytest.skip("needs git"), "archive", "-o", archive, RELEASED]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"needs commit {RELEASED}")
    with tarfile.open(archive) as tar:
        tar.extractall(source, filter="data")
    app = tmp_path / "released.pyz"
    built = apps.execute(sys.executable, source / "build.py", "--app-only", "-o", app)
    assert built.returncode == 0, built.stderr

    server.offer(HEAP, debuginfo=heap)
    assert run(tmp_path, HEAP, "--server", server.url)["engine"] == "index"
    stored = cached("index-*.elf")
    for number, where in enumerate(
        [("--server", server.url), ("--symbols", heap, "--cache", tmp_path / "own")]
    ):
        out = tmp_path / f"released-{number}"
        options = [*where, "--engine=builtin", "--no-report", "--out", out]
        result = apps.execute(apps.BASE_PYTHON, app, tmp_path / "a.pprof", *options)
        assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
        (output,) = out.rglob("*.symbolized.pprof.gz")
        assert profiles.chains(profiles.read(output)) == list(
            map(HEAP.expected.get, HEAP.call_sites)
        )
    assert apps.execute(apps.BASE_PYTHON, app, "cache", "prune").returncode == 0
    assert cached("index-*.elf") == stored != []
