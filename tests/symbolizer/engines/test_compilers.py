"""What real compilers and linkers write that could mislead an engine. All engines must agree."""

import pytest

from symbolize_app.binary.dwarf.discarded import under_discarded_code
from symbolize_app.binary.elf import open_elf
from tests.support import dwarf
from tests.support.compiled import ENGINES, calls_to, frames_of, run
from tests.support.tools import require

INLINE = "static inline __attribute__((always_inline)) void"
PRELUDE = f"""
#include <stdlib.h>
void *volatile sink;
{INLINE} dead_helper(int n) {{ sink = calloc(n, 3); }}
{INLINE} grab(int n) {{ sink = malloc(n + 1); }}
"""
LONG_AND_DEAD = "void dead(int n) {" + "".join(f"dead_helper(n + {n});" for n in range(600)) + "}"
MANY_AND_DEAD = "\n".join(f"void dead{n}(int n) {{ dead_helper(n + {n}); }}" for n in range(400))
MAIN = "int main(int n, char **v) { grab(n); grab(n * 3); return 0; }"
GC = "-O2 -g -Wl,--gc-sections,--build-id main.c -o server"


def overlapped_calls(program):
    with open_elf(program) as elf:
        return under_discarded_code(elf, calls_to(program, "malloc"))


@pytest.mark.parametrize(
    ("compiler", "dead", "engines"),
    [
        ("gcc -fuse-ld=gold -ffunction-sections", LONG_AND_DEAD, ENGINES),
        # All of .text is discarded, and main is in .text.startup.
        ("gcc -fuse-ld=gold", MANY_AND_DEAD, ["pprof", "builtin"]),
        ("gcc -fuse-ld=gold -gdwarf-4", MANY_AND_DEAD, ["pprof", "builtin"]),
        ("gcc -fuse-ld=bfd -gdwarf-4 -ffunction-sections", LONG_AND_DEAD, ["pprof"]),
        ("clang-19 -fuse-ld=lld -gdwarf-4 -ffunction-sections", LONG_AND_DEAD, ["pprof"]),
        ("clang-19 -fuse-ld=gold -ffunction-sections", LONG_AND_DEAD, ["pprof", "builtin"]),
    ],
    ids=["gold", "gold, one section", "gold, DWARF 4", "GNU ld", "lld", "clang and gold"],
)
def test_no_frame_comes_from_discarded_code(compiler, dead, engines, tmp_path):
    run(tmp_path, f"{compiler} {GC}", main_c=PRELUDE + MAIN + "\n" + dead)
    calls = calls_to(tmp_path / "server", "malloc")
    assert len(overlapped_calls(tmp_path / "server")) == 2
    for engine in engines:
        chains, row = frames_of(tmp_path / "server", calls, engine)
        assert list(chains.values()) == [["grab", "main"]] * 2
        assert row["engine"] == engine
        lines = dwarf.resolve(tmp_path / "server", calls, engine=engine).chains.values()
        assert [chain[0].line for chain in lines] == [5, 5]


def test_short_discarded_code_leaves_every_address_to_the_engine(tmp_path):
    source = PRELUDE + "void dead(int n) { dead_helper(n); }" + MAIN
    run(tmp_path, f"gcc -fuse-ld=gold -ffunction-sections {GC}", main_c=source)
    assert overlapped_calls(tmp_path / "server") == []


ASSEMBLY = """
.text
.globl typed, untyped
.type typed, @function
typed:   .fill 32, 1, 0x90
label:   .fill 8, 1, 0x90
untyped: .fill 32, 1, 0x90
.section .note.GNU-stack, "", @progbits
"""
AFTER = "static __attribute__((noinline)) int after(int n) { return n * 7; }\n"
AFTER += "int main(int n, char **v) { return after(n); }"


def build_with_assembly(folder):
    run(folder, "gcc -c fast.s", fast_s=ASSEMBLY)
    run(folder, "gcc -O1 -g -Wl,--build-id fast.o main.c -o server", main_c=AFTER)
    rows = map(str.split, run(folder, "nm --defined-only server").splitlines())
    return {name: int(address, 16) for address, _, name in rows}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_function_with_no_size_reaches_to_the_next_symbol(engine, tmp_path):
    at = build_with_assembly(tmp_path)
    addresses = [at["typed"] + 1, at["label"] + 7, at["untyped"] + 31, at["after"]]
    chains, _ = frames_of(tmp_path / "server", addresses, engine)
    assert list(chains.values()) == [["typed"], ["typed"], ["untyped"], ["after"]]


def test_a_function_with_no_size_ends_with_its_section(tmp_path):
    at = build_with_assembly(tmp_path)
    table = dwarf.symbols_of(tmp_path / "server")
    assert table.at(at["_init"] + 4).name == "_init"
    assert table.at(at["_init"] + 0x28) is None  # in the PLT


def test_a_function_with_no_size_is_bare_where_static_functions_were_stripped(tmp_path):
    at = build_with_assembly(tmp_path)
    run(tmp_path, "strip --discard-all server")
    table = dwarf.symbols_of(tmp_path / "server")
    assert (table.at(at["after"]), table.at(at["main"]).name) == (None, "main")


LAMBDA = """
#include <stdlib.h>
extern void *volatile sink;
void NAME(int n) { auto grab = [&](auto more) { sink = malloc(n + more); }; grab(1); sink = 0; }
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_gccs_lambdas_are_told_apart_by_file(engine, tmp_path):
    main = "void *volatile sink; void a(int), b(int); int main(int n, char **) { a(n); b(n); }"
    sources = {f"{name}_cc": LAMBDA.replace("NAME", name) for name in "ab"}
    run(tmp_path, "g++ -O2 -g -Wl,--build-id a.cc b.cc main.cc -o server", main_cc=main, **sources)
    chains, _ = frames_of(tmp_path / "server", calls_to(tmp_path / "server", "malloc"), engine)
    assert list(chains.values()) == [["operator() [a.cc:4]", "a"], ["operator() [b.cc:4]", "b"]]


BRANCHES = PRELUDE + "int main(int n, char **v) { while (n--) if (rand()) grab(n); return 0; }"


@pytest.mark.parametrize(
    ("flags", "shows"),
    [
        ("-mllvm -minimize-addr-in-v5=Form", "llvm-dwarfdump-19 -v server|addrx_offset"),
        ("-fbasic-block-sections=all", "nm server|main.__part.1"),
    ],
    ids=["DW_FORM_LLVM_addrx_offset", "basic-block sections"],
)
def test_clangs_rarer_options(flags, shows, tmp_path):
    run(tmp_path, f"clang-19 {flags} {GC}", main_c=BRANCHES)
    command, text = shows.split("|")
    assert text in run(tmp_path, command)
    program = tmp_path / "server"
    for engine in ENGINES:
        chains, row = frames_of(program, calls_to(program, "malloc"), engine)
        assert (list(chains.values()), row["reason"]) == ([["grab", "main"]], None)
    main = [at for at in dwarf.function_addresses(program) if dwarf.symbols_of(program).at(at)]
    theirs = dwarf.llvm_chains(program, main, require("llvm-symbolizer-19"))
    theirs = {at: chain for at, chain in theirs.items() if chain[0].line}
    assert dwarf.resolve(program, theirs).chains == theirs


NESTED = """
#include <stdlib.h>
void *volatile sink;
static inline void grab(int n) { sink = malloc(n); sink = 0; }
namespace app { struct Outer { struct Inner { static void *make(int n); }; }; }
void *app::Outer::Inner::make(int n) {
    struct Local { static __attribute__((noinline)) void run(int n) { grab(n + 1); } };
    auto lambda = [n]() __attribute__((noinline)) { grab(n + 2); };
    Local::run(n);
    lambda();
    return sink;
}
int main(int n, char **) { grab(n); return !app::Outer::Inner::make(n); }
"""


@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-2", "-flto", "-g1"])
def test_gccs_functions_are_found_at_any_depth(flags, tmp_path):
    run(tmp_path, f"g++ -O2 -g {flags} main.cc -o server", main_cc=NESTED)
    chains = dwarf.resolve(tmp_path / "server", calls_to(tmp_path / "server", "malloc")).chains
    assert [chain[0].linkage_name for chain in chains.values()] == ["grab"] * 3
