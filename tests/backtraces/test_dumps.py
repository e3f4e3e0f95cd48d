"""Backtraces in a dump: the main command, findings, the ticket, servers and `addr`."""

import gzip
import json
import re
import subprocess
import zipfile

import pytest

from benchmarks.programs import Program
from benchmarks.server import serving
from symbolize_app.binary.elf import open_elf
from tests.support import crashing, programs
from tests.support.cli import PROGRAM, environment, record_of, symbolize
from tests.support.crashing import FAULT_LINE, OWN, backtraces, own_names
from tests.support.tools import require
from tools.fuzz_targets._backtraces import LOGS

SECRET = "2026-03-01T12:00:05Z INFO password=hunter2\n"
GOROUTINES = "goroutine 9 [select]:\nmain.current()\n\t/src/main.go:7 +0x1d\n\n"


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """With 2 MB that are not code, which no backtrace should fetch."""
    head = "const char padding[2000000] = {1};"
    return crashing.build(tmp_path_factory.mktemp("srv"), head=head)


def build_id_of(program):
    with open_elf(program) as elf:
        return elf.build_id


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def without_paths(log):
    addresses = re.findall(r"\[(0x\w+)\]", log)
    return "*** SIGSEGV received ***\n" + "".join(f"    @ {each} (unknown)\n" for each in addresses)


def dump_of(folder, crashed, log):
    """CockroachDB's layout, with a profile that gives the build ID."""
    with open_elf(crashed.unstripped) as elf:
        code = elf.layout.code[0]
    start, size = 0x500000000000 + code.elf_address, code.memory_size + 0xFFF & -0x1000
    main = start - code.elf_address + programs.functions(crashed.unstripped)["main"][0]
    for node in "12":
        mapping, build_id = (start, start + size, code.file_offset), build_id_of(crashed.unstripped)
        profile = folder / f"debug/nodes/{node}/heap.pprof"
        programs.mapped_profile(profile, mapping, build_id, [main])
    write(folder / "debug/nodes/1/logs/stderr.log", SECRET + log)
    later = f"2026-03-02T12:00:05Z {log}"
    write(folder / "debug/nodes/2/logs/stderr.1.log.gz", SECRET + log + SECRET + later)
    return folder / "debug"


def test_a_crash_is_the_first_finding_everywhere(tmp_path, crashed):
    dump = dump_of(tmp_path, crashed, crashed.log)
    before = {each: each.read_bytes() for each in dump.rglob("logs/*")}
    options = ["--symbols", crashed.unstripped, "--engine", "builtin"]
    result = symbolize(dump, *options)
    assert result.returncode == 0
    assert "1. Nodes 1 and 2 crashed 3 times in store (" in result.stdout
    assert "last at 2026-03-02T12:00:05Z: fatal signal 11 for user alice" in " ".join(
        result.stdout.split()
    )
    page = next(dump.rglob("*.html")).read_text()
    assert "crashed 3 times" in page and "hunter2" not in page
    assert {each: each.read_bytes() for each in dump.rglob("logs/*")} == before

    first = json.loads(symbolize("findings", dump, *options, "--json").stdout)["findings"][0]
    assert (first["type"], sorted(first["nodes"]), first["count"]) == ("crash", ["1", "2"], 3)
    assert (first["function"], first["line"]) == ("store", FAULT_LINE)
    assert [each["name"] for each in first["stack"]][:5] == OWN
    for command in ([], ["findings"], ["ticket", "-o", tmp_path / "t.zip"]):
        assert "crashed" not in symbolize(*command, dump, *options, "--no-logs").stdout


@pytest.mark.parametrize("redact", [[], ["--redact"], ["--with-text"]])
def test_a_ticket_has_the_frames_and_one_line_of_a_log(tmp_path, crashed, redact):
    write(tmp_path / "dump/acme-db.log", SECRET + crashed.log + SECRET + LOGS["go"] + SECRET)
    cut = write(tmp_path / "dump/acme-web.log.gz", SECRET * 999)
    cut.write_bytes(cut.read_bytes()[:-20])
    options = ["-o", tmp_path / "t.zip", "--symbols", crashed.unstripped, *redact]
    assert symbolize("ticket", tmp_path / "dump", *options).returncode == 0
    with zipfile.ZipFile(tmp_path / "t.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    everything = b"".join(
        name.encode() + (gzip.decompress(data) if name.endswith(".gz") else data)
        for name, data in files.items()
    )
    assert b"insert" in files["SUMMARY.md"] and b"hunter2" not in everything
    for text in (b"user alice", b"out of slots"):
        assert (text in everything) == (redact == ["--with-text"])
    for text in (b"acme-db", b"acme-web"):
        assert (text in everything) == (redact != ["--redact"])


def test_a_trace_that_cannot_be_named_changes_no_exit_code(tmp_path, crashed):
    dump = dump_of(tmp_path, crashed, LOGS["abseil"])
    record = record_of(dump, "--symbols", crashed.unstripped)
    assert (record["exit_code"], record["findings"][0]["function"]) == (0, None)
    write(tmp_path / "only-logs/srv.log", crashed.log)
    record = record_of(tmp_path / "only-logs")
    assert (record["exit_code"], record["findings"][0]["type"]) == (0, "crash")
    write(tmp_path / "only-logs/srv.log", SECRET)
    assert symbolize(tmp_path / "only-logs").returncode == 0


@pytest.mark.parametrize("ranges", [True, False])
def test_a_server_is_asked_for_the_code_alone_and_once(tmp_path, crashed, ranges):
    require("nginx", "/usr/sbin/nginx")
    dump = dump_of(tmp_path, crashed, without_paths(crashed.log))
    debug = programs.debug_copy(crashed.unstripped, tmp_path / "srv.debug")
    program = Program("srv", build_id_of(debug), crashed.stripped, debug)
    with serving(program, ranges) as server:
        (trace,), _ = backtraces(dump, "--server", server.url)
        assert own_names(trace, "server") == OWN
        assert (server.take_bytes_sent() < 200_000) == ranges
        assert backtraces(dump, "--server", server.url, "--offline")[0] == [trace]


def test_the_manifest_names_the_binary_and_its_server(tmp_path, crashed):
    require("nginx", "/usr/sbin/nginx")
    build_id = build_id_of(crashed.unstripped)
    write(tmp_path / "dump/logs/srv.log", crashed.log)
    with serving(Program("srv", build_id, crashed.stripped, crashed.unstripped)) as server:
        binaries = [{"build_id": build_id, "path": "/opt/srv"}]
        manifest = {"schema": 1, "servers": [server.url], "profiles": [], "binaries": binaries}
        write(tmp_path / "dump/profiles/manifest.json", json.dumps(manifest))
        assert own_names(backtraces(tmp_path / "dump")[0][0]) == OWN
        address = hex(programs.functions(crashed.unstripped)["serve"][0])
        assert "serve at" in symbolize("addr", build_id, address, cwd=tmp_path / "dump").stdout


def test_stalls_become_a_profile_in_milliseconds(tmp_path, crashed):
    functions, build_id = programs.functions(crashed.unstripped), build_id_of(crashed.unstripped)

    def stall(milliseconds, leaf):
        addresses = [functions["on_signal"][0], functions[leaf][0] - 1, functions["main"][0]]
        listed = "{:#x} /lib64/libc.so.6+0x3dbaf {:#x} {:#x}".format(*addresses)
        heading = f"Reactor stalled for {milliseconds} ms on shard 1."
        return f"{heading} Backtrace: {listed} (BuildId: {build_id})\n"

    log = write(
        tmp_path / "dump/scylla.log", stall(70, "handle") + stall(30, "serve") + stall(5, "handle")
    )
    top = json.loads(symbolize("top", log, "--symbols", crashed.unstripped, "--json").stdout)
    flat = {each["name"]: each["flat"] for each in top["functions"] if each["flat"]}
    assert flat == {"handle": 75_000_000, "serve": 30_000_000}
    record = record_of(log.parent, "--symbols", crashed.unstripped)
    assert [(each["variant"], each["status"]) for each in record["profiles"]] == [("stall", "OK")]
    assert record["findings"] == []


def test_a_go_dump_in_a_log_never_displaces_a_profile_or_joins_its_series(tmp_path):
    write(tmp_path / "debug/nodes/1/stacks.txt", GOROUTINES)
    write(tmp_path / "debug/nodes/2/heap.pprof.err.txt", "connection refused")
    for node in "12":
        write(tmp_path / f"debug/nodes/{node}/logs/stderr.log", SECRET + LOGS["go"])
    top = json.loads(symbolize("top", tmp_path / "debug", "--json").stdout)
    leaves = {each["name"] for each in top["functions"] if each["flat"]}
    assert "main.current" in leaves and top["total"] == 1 + 2

    record = record_of(tmp_path / "debug")
    assert [each["path"] for each in record["profiles"] if each["output"]] == ["nodes/1/stacks.txt"]
    summary = symbolize("ticket", tmp_path / "debug", "-o", tmp_path / "t.zip").stdout
    assert re.search(r"^1 +1 ", summary, re.MULTILINE)
    assert "grew" not in summary


def test_a_panic_in_a_file_that_is_named_like_a_profile(tmp_path):
    require("pprof")
    file = write(tmp_path / "stacks.txt", LOGS["go"])
    record = record_of(tmp_path)
    assert [(each["kind"], each["status"]) for each in record["profiles"]] == [("goroutine", "OK")]
    assert record["findings"][0]["function"] == "main.(*Pool).reserve"
    assert "main.stuck" in symbolize(file, "--", "-top").stdout


def test_a_ticket_of_logs_leads_with_the_commonest_crash_and_claims_no_false_place(tmp_path):
    in_library = (
        "fatal signal 11\n/opt/libstore.so(+0x1101)[0x7fecaf049101]\n"
        "/opt/libstore.so(store_put+0x5)[0x7fecaf049115]\n"
    )
    for node in "12":
        write(tmp_path / f"debug/nodes/{node}/logs/srv.log", SECRET + in_library)
    quit_dump = LOGS["go"].replace("panic: out of slots", "SIGQUIT: quit")
    write(tmp_path / "debug/nodes/3/logs/srv.log", f"2026-03-02T12:00:05Z {quit_dump}")
    summary = symbolize("ticket", tmp_path / "debug", "-o", tmp_path / "t.zip").stdout
    assert "`2` crashed 2 times at `0x1100 in libstore.so`, called from `store_put`" in summary
    assert "**2.** Node `3` was killed by a signal from outside, at 2026-03-02" in summary
    assert "$ symbolize" not in summary and "Nothing from" not in summary
    record = record_of(tmp_path / "debug")
    assert ([each["function"] for each in record["findings"]], record["errors"]) == ([None] * 2, [])


def test_a_log_that_is_cut_gives_what_it_has(tmp_path):
    log = write(tmp_path / "srv.log.gz", SECRET * 99 + LOGS["go"])
    log.write_bytes(log.read_bytes()[:-8])
    result = symbolize("backtraces", log)
    assert "> #1 main.(*Pool).reserve at /src/pool.go:9" in result.stdout
    assert "not searched to its end" in result.stderr and result.returncode == 1


def piped(text, *arguments, cwd=None):
    command = [*PROGRAM, *map(str, arguments)]
    return subprocess.run(
        command, input=text, capture_output=True, text=True, env=environment(), cwd=cwd
    )


@pytest.mark.parametrize("path", [[], ["-"]])
def test_stdin(crashed, path):
    result = piped(crashed.log, "backtraces", *path, "--symbols", crashed.unstripped)
    assert re.search(rf"> #2 store at \S+:{FAULT_LINE} \(inlined\)\n +insert at", result.stdout)
    assert "main.current" in piped(GOROUTINES, "backtraces", *path).stdout
    assert "no backtrace found in 1 log" in piped(SECRET, "backtraces", *path).stderr


def test_an_empty_stdin_means_this_dump(tmp_path):
    write(tmp_path / "srv.log", LOGS["go"])
    assert "out of slots" in piped("", "backtraces", cwd=tmp_path).stdout


def test_addr(tmp_path, crashed):
    fault = re.findall(r"srv\(\+(0x\w+)\)", crashed.log)[1]
    result = symbolize("addr", crashed.unstripped, f"+{fault}", "--json")
    (row,) = json.loads(result.stdout)["addresses"]
    assert [each["name"] for each in row["frames"]] == OWN[:2]
    assert (row["frames"][0]["line"], result.returncode) == (FAULT_LINE, 0)

    by_id = [build_id_of(crashed.unstripped), "--symbols", crashed.unstripped.parent]
    result = piped(f"{fault[2:]}\n0x1\n", "addr", *by_id, "--return-addresses")
    assert f":{FAULT_LINE - 1} (inlined)" in result.stdout
    assert (result.stdout.split()[-2:], result.returncode) == (["0x1", "??"], 1)

    bare = crashing.build(tmp_path, "-Wl,--build-id=none").unstripped
    assert "serve at" in symbolize("addr", bare, hex(programs.functions(bare)["serve"][0])).stdout
    for arguments in (["nothing", "1"], [bare, "main"], [__file__, "1"], [tmp_path, "1"]):
        assert symbolize("addr", *arguments).returncode == 2


def test_a_dump_without_logs_imports_no_reader_of_logs(tmp_path):
    write(tmp_path / "stacks.txt", GOROUTINES)
    result = symbolize(tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"symbolize_app\.backtraces\.(\S+)", result.stderr))
    assert imported == {"problems", "trace"}


def test_a_logged_crash_suggests_the_backtraces_command(tmp_path):
    log = write(tmp_path / "stderr.log", f"panic: boom\n\n{GOROUTINES}")
    (finding,) = json.loads(symbolize("findings", "--json", "--offline", log).stdout)["findings"]
    assert " backtraces " in finding["command"]
