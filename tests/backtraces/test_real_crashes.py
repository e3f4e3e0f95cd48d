"""Stripped programs crash, and their frames must be llvm-symbolizer's."""

import json
import re
import subprocess
from itertools import groupby

import pytest

from symbolize_app.binary.elf import open_elf
from tests.support import compiled, crashing, programs
from tests.support.cli import symbolize
from tests.support.crashing import FAULT_LINE, OWN, named, own_names
from tests.support.tools import require, require_header

GLOG = {
    "head": "#include <glog/logging.h>",
    "setup": "google::InstallFailureSignalHandler()",
    "compiler": "g++",
}


@pytest.fixture(scope="module")
def glibc(tmp_path_factory):
    return crashing.build(tmp_path_factory.mktemp("glibc"))


def assert_as_llvm(trace, program):
    frames = [each for each in trace["stack"] if each["binary"] == program.name and each["address"]]
    chains = [list(its) for _, its in groupby(frames, key=lambda each: each["depth"])]
    addresses = [chain[0]["address"] for chain in chains]
    llvm = require("llvm-symbolizer-19", "llvm-symbolizer")
    rows = json.loads(programs.tool(llvm, "--output-style=JSON", f"--obj={program}", *addresses))
    assert len(chains) >= 4
    for chain, row in zip(chains, rows):
        assert [each["line"] or 0 for each in chain] == [each["Line"] for each in row["Symbol"]]
        for ours, theirs in zip(chain, row["Symbol"]):
            if last := re.search(r"\w+$", ours["name"]):  # the two spell generics differently
                assert last[0] in theirs["FunctionName"]


def assert_at_the_fault(trace, crashed):
    assert (trace["type"], trace["function"], trace["line"]) == ("crash", "store", FAULT_LINE)
    assert own_names(trace) == OWN
    assert_as_llvm(trace, crashed.unstripped)


@pytest.mark.parametrize("flag", ["-pie", "-no-pie", "-rdynamic", "-static", "-fuse-ld=lld"])
def test_glibc(tmp_path, flag):
    """The fault follows a call directly, so taking 1 off would name the line before."""
    crashed = crashing.build(tmp_path, flag)
    trace, code = named(tmp_path, crashed.log, "--symbols", crashed.unstripped)
    assert (trace["function"], trace["line"], code) == ("store", FAULT_LINE, 0)
    assert own_names(trace)[:5] == OWN
    assert trace["message"] == "fatal signal 11 for user alice"
    assert_as_llvm(trace, crashed.unstripped)


def test_glog(tmp_path):
    crashed = crashing.build(tmp_path, "-lglog", **GLOG)
    assert_at_the_fault(named(tmp_path, crashed.log, "--symbols", crashed.unstripped)[0], crashed)


def test_a_failed_check_and_the_abort_after_it_are_one_crash(tmp_path):
    crashed = crashing.build(tmp_path, "-lglog", before="CHECK(key < 0)", **GLOG)
    trace, _ = named(tmp_path, crashed.log, "--symbols", crashed.unstripped)
    assert (trace["count"], trace["function"]) == (1, "insert")
    assert trace["message"] == "Check failed: key < 0"


def test_abseil(tmp_path):
    """Debian builds it without frame pointers, so it is given glibc's unwinder."""
    head = (
        "#include <absl/debugging/failure_signal_handler.h>\n"
        "#include <absl/debugging/stacktrace.h>\n#line 1\n"
    )
    setup = (
        "absl::SetStackUnwinder([](void **pcs, int *sizes, int most, int, const void *, int *) {"
        " int n = backtrace(pcs, most); for (int i = 0; sizes && i < n; i++) sizes[i] = 32;"
        " return n; }); absl::InstallFailureSignalHandler({})"
    )
    require_header("absl/debugging/stacktrace.h")
    flags = programs.tool("pkg-config", "--libs", "absl_failure_signal_handler").split()
    crashed = crashing.build(tmp_path, *flags, head=head, setup=setup, compiler="g++")
    assert "PC: @" in crashed.log
    assert_at_the_fault(named(tmp_path, crashed.log, "--symbols", crashed.unstripped)[0], crashed)


@pytest.mark.parametrize("setting", ["symbolize=0", "enable_symbolizer_markup=1"])
def test_a_sanitizer_needs_only_the_debug_file(tmp_path, setting):
    options = {"setup": "", "compiler": "clang-19", "env": {"ASAN_OPTIONS": setting}}
    crashed = crashing.build(tmp_path, "-fsanitize=address", "-fno-omit-frame-pointer", **options)
    debug = programs.debug_copy(crashed.unstripped, tmp_path / "debug" / "any-name")
    trace, code = named(tmp_path, crashed.log, "--symbols", debug)
    assert_at_the_fault(trace, crashed)
    assert (trace["doubts"], code) == ([], 0)


def test_rust(tmp_path):
    source = (
        "#[inline(never)]\nfn reserve(slots: usize) {\n"
        '    if slots > 0 { panic!("out of slots: {slots}") }\n}\n'
        'fn main() { reserve(std::env::args().count()); println!("done") }\n'
    )
    compiled.run(tmp_path, "rustc -O -g --edition 2021 srv.rs", srv_rs=source)
    crashed = crashing.crash(tmp_path / "srv", {"RUST_BACKTRACE": "full"})
    trace, code = named(tmp_path, crashed.log, "--symbols", crashed.unstripped)
    assert (trace["function"], trace["line"], code) == ("srv::reserve", 3, 0)
    assert trace["message"] == "panicked at srv.rs:3: out of slots: 1"
    assert_as_llvm(trace, crashed.unstripped)

    short = crashing.crash(tmp_path / "srv", {"RUST_BACKTRACE": "0"})
    trace, _ = named(tmp_path, short.log)
    assert (trace["file"], trace["line"]) == ("srv.rs", 3)
    assert "RUST_BACKTRACE=full" in trace["reason"]


GO = """package main

import ("os"; "syscall"; "time")

//go:noinline
func stuck(c chan int) { <-c }

//go:noinline
func reserve(slots []int) int { return slots[3] }

func main() {
	for i := 0; i < 25; i++ { go stuck(make(chan int)) }
	time.Sleep(300 * time.Millisecond)
	if os.Getenv("QUIT") == "" { reserve(nil) }
	syscall.Kill(os.Getpid(), syscall.SIGQUIT)
	time.Sleep(time.Minute)
}
"""


def test_gos_dumps_are_crashes_and_goroutine_profiles(tmp_path):
    compiled.run(tmp_path, "go build -o srv main.go", main_go=GO)
    for env in ({"QUIT": "1"}, {"GOTRACEBACK": "system"}, {"GOTRACEBACK": "all"}):
        log = crashing.crash(tmp_path / "srv", env).log
        trace, code = named(tmp_path, f"Hello,\n```\n{log}```\n")
        if "QUIT" in env:
            assert (trace["type"], trace["message"], code) == ("crash", "SIGQUIT: quit", 0)
        else:
            assert (trace["function"], trace["line"]) == ("main.reserve", 9)
            assert trace["message"].startswith("panic: runtime error: index out of range [3]")
        top = json.loads(symbolize("top", tmp_path / "srv.log", "--own-code", "--json").stdout)
        assert {each["name"]: each["flat"] for each in top["functions"]}["main.stuck"] == 25


def test_a_library_is_placed_among_the_others(tmp_path):
    library = crashing.SOURCE.replace("SETUP", crashing.WITH_GLIBC).replace("BEFORE", "")
    programs.compile_c(tmp_path / "libsrv.so", library.replace("main(", "run("), "-shared", "-fPIC")
    main = "int run(int, char **); int main(int c, char **v) { return run(c, v) + 1; }"
    programs.compile_c(tmp_path / "srv", main, tmp_path / "libsrv.so")
    addresses = re.findall(r"\[(0x\w+)\]", crashing.crash(tmp_path / "srv").log)
    log = "*** SIGSEGV received ***\n" + "".join(f"    @ {each} (unknown)\n" for each in addresses)
    trace, _ = named(tmp_path, log, "--symbols", tmp_path / "libsrv.so")
    assert own_names(trace, "libsrv.so") == [*OWN[:-1], "run"]


def test_arm64(tmp_path):
    compiler, qemu = require("aarch64-linux-gnu-gcc"), require("qemu-aarch64-static")
    source = crashing.SOURCE.replace("SETUP", "").replace("BEFORE", "on_signal(0)")
    source = source.replace("static void on_signal", "__attribute__((noipa)) void on_signal")
    program = programs.compile_c(tmp_path / "srv", source, compiler=compiler)
    command = [qemu, "-L", "/usr/aarch64-linux-gnu", program]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    offsets = re.findall(r"srv\(\+(0x\w+)\)", log)[:-1]  # libc's frames lie before `_start`
    rows = (f"  {n}: {0xAAAAC86E0000 + int(e, 16):#x} - <unknown>\n" for n, e in enumerate(offsets))
    trace, _ = named(tmp_path, "".join(rows), "--symbols", program)
    assert own_names(trace) == ["on_signal", *OWN[1:]]


def test_a_rebuild_gives_no_name_and_says_why(tmp_path, glibc):
    rebuild = crashing.build(tmp_path, before="sink += rand() % 7; sink *= rand()")
    trace, code = named(tmp_path, glibc.log, "--symbols", rebuild.unstripped)
    assert (set(own_names(trace)), trace["function"], code) == ({None}, None, 1)
    assert "the log may be older than this build" in trace["reason"]
    both = ["--symbols", rebuild.unstripped, "--symbols", glibc.unstripped]
    assert own_names(named(tmp_path, glibc.log, *both)[0]) == OWN


def test_a_short_trace_needs_map_which_a_rebuild_still_fails(tmp_path, glibc):
    short = "".join(glibc.log.splitlines(keepends=True)[3:5])
    trace, _ = named(tmp_path, short, "--symbols", glibc.unstripped)
    assert set(own_names(trace)) == {None} and "--map srv=FILE" in trace["reason"]
    handler = "".join(glibc.log.splitlines(keepends=True)[1:4])
    trace, _ = named(tmp_path, handler, "--map", f"srv={glibc.unstripped}")
    assert "by --map" in trace["doubts"][0] and trace["stack"][0]["name"] == "on_signal"
    rebuild = crashing.build(tmp_path, before="sink += rand() % 7; sink *= rand()")
    assert set(own_names(named(tmp_path, glibc.log, "--map", f"srv={rebuild.unstripped}")[0])) == {
        None
    }


def test_map_vouches_in_each_of_two_dumps_that_name_different_servers(tmp_path, glibc):
    short = "".join(glibc.log.splitlines(keepends=True)[1:4])
    for dump, nodes in (("monday", "12"), ("tuesday", "1")):
        (tmp_path / dump / "profiles").mkdir(parents=True)
        manifest = {"schema": 1, "servers": [f"http://127.0.0.1:9/{dump}"]}
        (tmp_path / dump / "profiles" / "manifest.json").write_text(json.dumps(manifest))
        for node in nodes:
            (tmp_path / dump / "nodes" / node).mkdir(parents=True)
            (tmp_path / dump / "nodes" / node / "srv.log").write_text(short)
    dumps, mapped = (tmp_path / "monday", tmp_path / "tuesday"), f"srv={glibc.unstripped}"
    traces, _ = crashing.backtraces(*dumps, "--map", mapped, "--offline")
    assert [trace["stack"][0]["name"] for trace in traces] == ["on_signal"]
    assert len(traces[0]["seen"]) == 3


TWIN_CLOSURES = """use std::hint::black_box;
#[inline(never)] fn fail(n: u32) -> u32 { if n > 0 { panic!("no") } n }
fn main() {
    let n = black_box(1);
    let first: Box<dyn FnOnce() -> u32> = Box::new(move || fail(n) + 11);
    let second: Box<dyn FnOnce() -> u32> = Box::new(move || fail(n) + 22);
    black_box(black_box(first)() + black_box(second)());
}
"""


def test_a_closure_that_has_a_twin_gets_its_line_only_with_map(tmp_path):
    compiled.run(tmp_path, "rustc -O -g --edition 2021 srv.rs", srv_rs=TWIN_CLOSURES)
    crashed = crashing.crash(tmp_path / "srv", {"RUST_BACKTRACE": "full"})

    def lines(*options):
        trace, _ = named(tmp_path, crashed.log, *options)
        return {frame["line"] for frame in trace["stack"] if "srv::" in (frame["name"] or "")}

    assert lines("--symbols", crashed.unstripped) == {2, 7}
    assert lines("--map", f"srv={crashed.unstripped}") == {2, 5, 7}


def test_a_reports_short_stacks_share_its_build(tmp_path):
    source = (
        "#include <stdlib.h>\n"
        "__attribute__((noipa)) char *make(void) { char *p = malloc(8); p[0] = 1; return p; }\n"
        "__attribute__((noipa)) int drop(char *p) { free(p); return 1; }\n"
        "__attribute__((noipa)) int use(char *p) { return p[1]; }\n"
        "int main(void) { char *p = make(); drop(p); return use(p) + 1; }\n"
    )
    program = programs.compile_c(tmp_path / "srv", source, "-fsanitize=address")
    (tmp_path / "srv.log").write_text(crashing.crash(program, {"ASAN_OPTIONS": "symbolize=0"}).log)
    traces, code = crashing.backtraces(tmp_path / "srv.log", "--symbols", program)
    assert (sorted(each["function"] for each in traces), code) == (["drop", "make", "use"], 0)


def test_the_advice_names_no_unrelated_binary(tmp_path, glibc):
    others = [programs.debug_copy(glibc.unstripped, tmp_path / "debug" / "one.debug")]
    others.append(programs.compile_c(tmp_path / "debug" / "two", "int main(void) { return 0; }"))
    rows = (f"  {n}: {0x55AA10001000 + 77 * n:#x} - <unknown>\n" for n in range(6))
    trace, _ = named(tmp_path, "".join(rows), "--symbols", others[0].parent)
    assert "fits none of the 2 given" in trace["reason"]
    assert "srv is stripped" in named(tmp_path, glibc.log, "--symbols", glibc.stripped)[0]["reason"]


def test_a_debug_file_alone_is_checked_where_the_log_gives_the_load_address(tmp_path, glibc):
    debug = ["--symbols", programs.debug_copy(glibc.unstripped, tmp_path / "srv.debug")]
    assert_at_the_fault(named(tmp_path, glibc.log, *debug)[0], glibc)
    rebuild = crashing.build(tmp_path / "new", before="sink += rand() % 7; sink *= rand()")
    other = programs.debug_copy(rebuild.unstripped, tmp_path / "new" / "srv.debug")
    assert set(own_names(named(tmp_path, glibc.log, "--symbols", other)[0])) == {None}

    bare = re.sub(r"(?m)^.*\[(0x\w+)\]$", r"    @ \1 (unknown)", glibc.log)
    assert "a stripped one will do" in named(tmp_path, bare, *debug)[0]["reason"]
    assert own_names(named(tmp_path, bare, *debug, "--symbols", glibc.stripped)[0]) == OWN


def test_the_other_forms_name_the_same_frames(tmp_path, glibc):
    """The real addresses, as each producer's source would print them."""
    rows = re.findall(r"(\S+)\(\+0x(\w+)\)\[0x(\w+)\]", glibc.log)
    rows = [(path, int(offset, 16), int(at, 16)) for path, offset, at in rows]
    base = rows[0][2] - rows[0][1]
    with open_elf(glibc.unstripped) as elf:
        build_id, code = elf.build_id, elf.layout.code[0]
    listed = " ".join(f"{f'{p}+' * ('libc.so' in p)}{offset - 1:#x}" for p, offset, _ in rows)
    mongodb = {
        "backtrace": [{"b": f"{at - offset:X}", "o": f"{offset:X}"} for _, offset, at in rows],
        "processInfo": {"somap": [{"b": f"{base:X}", "elfType": 3, "buildId": build_id.upper()}]},
    }
    envoy = "".join(f"#{number}: [{at:#x}]\n" for number, (_, _, at) in enumerate(rows))
    start = base + code.elf_address
    logs = [
        f"Segmentation fault on shard 0. Backtrace: {listed} (BuildId: {build_id})\n",
        f"Segmentation fault on shard 0. Backtrace: {listed}\n",
        json.dumps({"msg": "BACKTRACE", "attr": {"bt": mongodb}}, separators=(",", ":")),
        json.dumps({"msg": "BACKTRACE", "attr": {"bt": mongodb}}),
        envoy,
        f"Address mapping: {start:x}-{start + 0x1000:x} /usr/bin/srv\n{envoy}",
        "".join(f" {n}: (()+{o:#x}) [{at:#x}]\n" for n, (_, o, at) in enumerate(rows, 1)),
    ]
    for log in logs:
        trace, _ = named(tmp_path, log, "--symbols", glibc.unstripped)
        names = [each["name"] for each in trace["stack"] if each["name"] and not each["handler"]]
        assert names == [*OWN, "_start"], log
        # Envoy's unwinder has no interrupted frame, so an address after a call is a caller's.
        assert trace["line"] == FAULT_LINE or envoy in log
