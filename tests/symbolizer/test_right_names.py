"""Inputs that once gave a wrong name, a wrong sum or a wrong reason, through the command line."""

import json
import shutil

import pytest

from benchmarks import rebuilds
from symbolize_app.binary.elf import open_elf
from tests.support import compiled, perf, profiles, programs
from tests.support.cli import record_of, symbolize
from tests.support.indexes import indexed
from tests.support.programs import debug_copy, functions, heap_profile, mapped_profile, tool
from tests.support.questions import answer, flat
from tests.support.tools import require

HEAD = "#include <stdlib.h>\nvoid *volatile sink;\n"
KEEP = "__attribute__((noinline))"


def code_mapping(path):
    """The mapping that the kernel would make, and the build ID."""
    with open_elf(path) as elf:
        (code,) = elf.layout.code
        end = code.elf_address + code.memory_size + 0xFFF & -0x1000
        return (code.elf_address & -0x1000, end, code.file_offset & -0x1000), elf.build_id


@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5", "-flto"])
def test_the_debug_file_of_a_patch_release_is_refused(name, tmp_path, dwarf):
    ran = programs.server(tmp_path / "ran" / "server", dwarf)
    heap = heap_profile(ran, tmp_path / "dump")
    run = name(heap, "--symbols", debug_copy(ran, tmp_path / "right" / "server.debug"))
    assert run.names >= {*programs.steps(), "main"} and run.record["exit_code"] == 0

    patched = programs.rebuild(tmp_path / "new" / "server", dwarf, insert_at=20)
    run = name(heap, "--symbols", debug_copy(patched, tmp_path / "patch" / "server.debug"))
    assert not run.names and "is another build" in run.reason("server")


@pytest.mark.parametrize("given", ["executable", "debug file", "indexed debug file"])
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_a_rebuild_that_swaps_two_functions_of_one_size_is_refused(name, tmp_path, compiler, given):
    def build(folder, *names):
        source = HEAD + "".join(programs.ALLOCATING.format(n, 3 + 2 * (n == "save")) for n in names)
        source += "int main(int n, char **v) { load(n); save(n); return 0; }"
        order = ["-fno-toplevel-reorder"] * (compiler == "gcc")
        source = "void load(int), save(int);\n" + source
        path = programs.compile_c(tmp_path / folder / "server", source, *order, compiler=compiler)
        if given == "executable":
            return path, path
        whole = indexed(path, path.with_name("indexed")) if "indexed" in given else path
        return path, debug_copy(whole, path.with_name("server.debug"))

    (ran, right), (swapped, other) = build("old", "load", "save"), build("new", "save", "load")
    assert functions(ran)["load"] == functions(swapped)["save"]
    heap = heap_profile(ran, tmp_path / "dump")
    assert name(heap, "--symbols", right).names >= {"load", "save"}
    run = name(heap, "--symbols", other)
    assert not run.names and "cannot lead to the next frame" in run.reason("server")


def test_like_functions_that_only_pointers_reach_stay_bare_as_they_could_be_swapped(name, tmp_path):
    def build(folder, *names):
        source = HEAD + "".join(programs.ALLOCATING.format(n, 3 + 2 * (n == "save")) for n in names)
        source += "void (*volatile first)(int) = load, (*volatile second)(int) = save;\n"
        source += "int main(int n, char **v) { first(n); second(n); return 0; }"
        return programs.compile_c(tmp_path / folder / "server", source, "-fno-toplevel-reorder")

    ran, swapped = build("old", "load", "save"), build("new", "save", "load")
    assert functions(ran)["load"] == functions(swapped)["save"]
    heap = heap_profile(ran, tmp_path / "dump")
    assert name(heap, "--symbols", swapped).names.isdisjoint({"load", "save"})
    assert name(heap, "--map", f"server={ran}").names >= {"load", "save"}


def test_a_call_that_clang_does_not_list_gets_its_function_and_no_line(tmp_path):
    source = f"{HEAD}{KEEP} void grow(int n) {{ sink = new char[n << 22]; sink = 0; }}\n"
    source += "int main(int n, char **) { grow(n); sink = malloc(n << 21); return 0; }"
    compiled.run(tmp_path, "clang++-19 -O2 -g -Wl,--build-id a.cc -o server", a_cc=source)
    heap = heap_profile(tmp_path / "server", tmp_path / "dump")
    debug = debug_copy(tmp_path / "server", tmp_path / "debug" / "server.debug")
    record_of(heap, "--symbols", debug, "--engine=builtin", "--out", tmp_path / "out")
    chains = profiles.chains(profiles.read(next((tmp_path / "out").rglob("*.gz"))))
    lines = {(frame.linkage_name, frame.line) for chain in chains for frame in chain}
    assert lines >= {("_Z4growi", 0), ("main", 4)}


REPLACED = """volatile long s;
%s
KEEP void step(int i) { s += i; }
KEEP void parse(void) { for (int i = 0; i < 100000; i++) step(i); s++; }
KEEP void handle(void) { parse(); s++; }
KEEP void serve(void) { handle(); s++; }
int main() { for (int i = 0; i < 400; i++) serve(); }
""".replace("KEEP", KEEP)
ADDED = "void added(void) { for (int i = 0; i < 100000; i++) s += i * s; s++; s++; }"


def test_a_binary_that_is_replaced_during_perf_record(tmp_path):
    old = programs.compile_c(tmp_path / "v1" / "server", REPLACED % "", "-O0")
    new = programs.compile_c(tmp_path / "v2" / "server", REPLACED % ADDED, "-O0")
    running = shutil.copy(old, tmp_path / "server")
    script = f"{running}; rm {running}; cp {new} {running}"
    file = perf.record(tmp_path / "perf.data", ["sh", "-c", script], "-g")

    rows = record_of(file, "--symbols", new)["binaries"]
    (row,) = (row for row in rows if row["name"] == "server")
    assert row["status"] == "FAILED" and "with its build ID is another build" in row["reason"]
    weights = flat(answer("top", file, "--symbols", old, "--symbols", new))
    assert "added" not in weights and weights["step"] + weights["parse"] > 0


LAMBDAS = f"""{HEAD}#include <functional>
template <class F> static inline void apply(F f) {{ f(); }}
{KEEP} void call(std::function<void()> f) {{ f(); }}
{KEEP} void load(int n) {{
  apply([n] {{
    sink = malloc(n << 21);
    sink = malloc(n << 21);
  }});
  apply([n] {{ sink = malloc(n << 21); }});
  sink = 0;
}}
{KEEP} void save(int n) {{ apply([n] {{ sink = malloc(n << 23); }}); sink = 0; }}
int main(int n, char **) {{
  load(n), save(n);
  call([n] {{ sink = malloc(n << 24); }});
  call([n] {{ sink = malloc(n << 25); }});
}}
"""


def test_each_of_gccs_lambdas_in_a_file_is_one_row(tmp_path):
    compiled.run(tmp_path, "g++ -O2 -g -Wl,--build-id a.cc -o server", a_cc=LAMBDAS)
    heap = heap_profile(tmp_path / "server", tmp_path / "dump")
    for _ in ("cold", "from the cache"):
        # The last two could have changed places, so only --map tells them apart.
        weights = flat(answer("top", heap, "--map", f"server={tmp_path / 'server'}"))
        assert {name: weight >> 20 for name, weight in weights.items() if weight >> 20} == {
            f"operator() [a.cc:{line}]": mib
            for line, mib in {7: 4, 11: 2, 14: 8, 17: 16, 18: 32}.items()
        }


def test_quick_after_a_full_run_on_another_dump_has_one_level_of_detail(tmp_path):
    program = programs.server(tmp_path / "server", "-no-pie")
    start, _ = functions(program)["step3"]

    def findings(dump, leaves, *options):
        for node, leaf in enumerate(leaves):
            path = tmp_path / dump / f"nodes/{node}/heap.pprof"
            profile = profiles.read(mapped_profile(path, *code_mapping(program), [leaf]))
            profile.sample[0].value[0] = 300 << 20
            profiles.write(path, profile)
        arguments = [tmp_path / dump, "--symbols", program, "--engine=builtin", "--json", *options]
        return json.loads(symbolize("findings", *arguments).stdout)["findings"]

    assert findings("monday", [start] * 4) == []
    assert findings("tuesday", [start, start, start + 1, start], "--quick") == []


@pytest.mark.parametrize("options", [[], ["--quick"]])
def test_a_go_debug_file_without_text_is_named(name, tmp_path, options):
    source = "package main\n\n//go:noinline\nfunc fill() { println() }\n\nfunc main() { fill() }\n"
    compiled.run(tmp_path, "go build -ldflags=-w -o server main.go", main_go=source)
    program, debug = tmp_path / "server", tmp_path / "server.debug"
    tool("objcopy", "-R", ".text", "-R", ".rodata", program, debug)
    truth = {functions(program)[each][0] + 4: each for each in ("main.fill", "main.main")}
    profile = mapped_profile(tmp_path / "cpu.pprof", *code_mapping(program), truth)
    assert name(profile, "--symbols", debug, *options).outermost == truth


def test_a_32_bit_debug_file_gets_the_true_reason(name, tmp_path):
    build_id = "0123456789abcdef0123456789abcdef01234567"
    flags = ["--target=armv7-linux-gnueabihf", "-shared", "-nostdlib", "-fuse-ld=lld"]
    flags.append(f"-Wl,--build-id=0x{build_id}")
    programs.compile_c(tmp_path / "symbols" / "app.so", "int f;", *flags, compiler="clang-19")
    profile = mapped_profile(tmp_path / "cpu.pprof", (0x10000, 0x11000, 0), build_id, [0x10100])
    reason = name(profile, "--symbols", tmp_path / "symbols").reason("server")
    assert "cannot be used: a 32-bit ELF file" in reason and "no debug file" not in reason


@pytest.mark.parametrize("label", rebuilds.COMPILERS)
def test_seeded_close_rebuilds_show_no_wrong_function(label, tmp_path):
    require(rebuilds.COMPILERS[label].command[0])
    heap_profile(require("true"), tmp_path / "probe")  # these skip without the profilers
    programs.cpu_profile(require("true"), tmp_path / "probe" / "cpu")
    counts = rebuilds.measure(label, 0, 4, tmp_path)
    assert not any(count["wrong function"] for count in counts.values())
    right = counts["right", "executable"]
    assert right["named"] >= 0.7 * right["addresses"] > 0
    assert counts["right", "debug file"]["accepted"] == (label != "Rust")
