"""How often a close rebuild gets names: `python -m benchmarks.rebuilds [SEED]`.

Each seeded program runs under jemalloc's heap profiler and gperftools' CPU profiler, which record
no build ID. The profiles are then symbolized with the build that ran and with each rebuild, once
with the unstripped executable and once with the debug file alone.
"""

from __future__ import annotations

import contextlib
import gzip
import io
import random
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.tools import fresh, output, say
from symbolize_app.cli import main as symbolize
from symbolize_app.profile.model import Profile, text

FILES = ("executable", "debug file")
_PROGRAMS, _EDITS = 5, 8  # for each compiler, and for each program
_FUNCTIONS = 24
_TWINS = 6  # the last functions come in pairs that differ only in a constant
_Frames = dict[tuple[str, int], list[tuple[str, int]]]  # by profile and address, innermost first


class Language(NamedTuple):
    """How each piece of a program is written."""

    file: str
    prelude: str
    function: str
    work: tuple[str, ...]
    spin: str
    by_pointer: str
    main: str


_C_PRELUDE = """void *volatile kept; volatile long total;
static inline void grab(int n) {{ kept = {}; total++; }}
"""
C = Language(
    "server.c",
    "#include <stdlib.h>\n" + _C_PRELUDE.format("malloc(n)"),
    "__attribute__((noinline)) void {name}(int n) {{\n{body}}}\n",
    ("total += {k};", "total ^= total >> 3;", "if (total % {k} == 1) total = n;", "grab(n + {k});"),
    "for (int i = 0; i < 6000000; i++) total += i ^ {k};",
    "{{ void (*volatile next)(int) = {name}; next(n); }}",
    "int main(int n, char **arguments) {{\n{body}return 0; }}\n",
)
CPP = C._replace(
    file="server.cc",
    prelude=_C_PRELUDE.format("new char[n]")
    + "struct Task { virtual void run(int) = 0; };\n"
    + "template <void F(int)> struct Call : Task { void run(int n) { F(n); total++; } };\n",
    by_pointer="{{ Call<{name}> call; Task *volatile task = &call; task->run(n); }}",
)
RUST = Language(
    "server.rs",
    "#![allow(unused)]\nuse std::hint::black_box;\n"
    "#[inline(always)] fn grab(n: usize) { std::mem::forget(black_box(vec![1u8; n])); }\n",
    "#[inline(never)] fn {name}(n: usize) {{\n{body}}}\n",
    ("black_box(n + {k});", "black_box(n >> 3);", "black_box(n % {k});", "grab(n + {k});"),
    "for i in 0..10000000 {{ black_box(i ^ {k}); }}",
    "black_box({name} as fn(usize))(n);",
    "fn main() {{ let n = std::env::args().count();\n{body}}}\n",
)


class Compiler(NamedTuple):
    language: Language
    command: tuple[str, ...]


COMPILERS = {
    "C, gcc": Compiler(C, ("gcc", "-O2", "-fno-toplevel-reorder")),
    "C, clang": Compiler(C, ("clang-19", "-O2")),
    "C++, gcc": Compiler(CPP, ("g++", "-O2")),
    "C++, clang": Compiler(CPP, ("clang++-19", "-O2")),
    "Rust": Compiler(RUST, ("rustc", "-O", "-Ccodegen-units=1")),
}
_Program = list[tuple[str, list[str]]]  # each function's name and lines, with `main` last


def program(language: Language, chance: random.Random) -> _Program:
    """Functions that allocate or spin, each called once, and one in five through a pointer."""

    def fill(lines: list[str]) -> list[str]:
        return [line.format(k=chance.randrange(200, 999)) for line in lines]

    def shape() -> list[str]:
        last = language.spin if chance.random() < 0.4 else language.work[-1]
        return [*chance.choices(language.work, k=chance.randrange(4)), last]

    shapes = [shape() for _ in range(_FUNCTIONS - _TWINS // 2)]
    shapes += shapes[-_TWINS // 2 :]
    functions = [(f"f{number}", fill(lines)) for number, lines in enumerate(shapes)]
    main = [language.work[0].format(k=1)]
    for number, (name, _) in enumerate(functions):
        is_twin = number >= _FUNCTIONS - _TWINS
        callers = [lines for _, lines in functions[: min(number, _FUNCTIONS // 2)]]
        caller = chance.choice([main, main, *callers])
        is_direct = is_twin or chance.random() < 0.8
        call = f"{name}(n);" if is_direct else language.by_pointer.format(name=name)
        caller.insert(chance.randrange(len(caller) + 1), call)
    return [*functions, ("main", main)]


def edited(language: Language, original: _Program, number: int, chance: random.Random) -> _Program:
    """The edits take turns: a line added, twins swapped, any two swapped, a function moved."""
    *functions, main = original
    first, second = chance.sample(range(_FUNCTIONS), 2)
    if number % 4 == 0:
        name, lines = functions[first]
        at, added = chance.randrange(len(lines) + 1), chance.choice(language.work).format(k=77)
        functions[first] = name, [*lines[:at], added, *lines[at:]]
    elif number % 4 == 3:
        functions.insert(second, functions.pop(first))
    else:
        if number % 4 == 1:
            first = _FUNCTIONS - 1 - chance.randrange(_TWINS // 2)
            second = first - _TWINS // 2
        functions[first], functions[second] = functions[second], functions[first]
    return [*functions, main]


def build(label: str, functions: _Program, folder: Path) -> Path:
    """Makes `executable/server` and `debug file/server.debug` in the folder."""
    language, command = COMPILERS[label]
    source = language.prelude
    if language is not RUST:
        source += "".join(f"void {name}(int); " for name, _ in functions[:-1]) + "\n"
    for name, lines in functions:
        template = language.main if name == "main" else language.function
        source += template.format(name=name, body="".join(f"  {line}\n" for line in lines))
    executable, debug_file = fresh(folder / FILES[0]) / "server", fresh(folder / FILES[1])
    (folder / language.file).write_text(source)
    output(*command, "-g", "-o", executable, language.file, cwd=folder)
    output("objcopy", "--only-keep-debug", executable, debug_file / "server.debug")
    return executable


def record(executable: Path, dump: Path) -> None:
    heap = f"prof:true,lg_prof_sample:0,prof_final:true,prof_prefix:{fresh(dump)}/jeprof"
    output(executable, env={"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": heap})
    cpu = {"CPUPROFILE": str(dump / "cpu.prof"), "CPUPROFILE_FREQUENCY": "4000"}
    output(executable, env={"LD_PRELOAD": "libprofiler.so.0", **cpu})


def shown(dump: Path, *options: str | Path) -> _Frames:
    """Runs the main command, and returns the frames that it gave the program's addresses."""
    out, cache = fresh(dump.with_name("out")), fresh(dump.with_name("cache"))
    arguments = [dump, *options, "--out", out, "--cache", cache, "--engine=builtin", "--offline"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        symbolize([*map(str, arguments), "--no-report"])
    frames = {}
    for path in out.rglob("*.symbolized.pprof.gz"):
        profile = Profile.FromString(gzip.decompress(path.read_bytes()))
        names = {function.id: text(profile, function.name) for function in profile.function}
        own = {m.id for m in profile.mapping if text(profile, m.filename).endswith("/server")}
        for location in profile.location:
            if location.mapping_id in own and location.line:
                lines = [(names[line.function_id], line.line) for line in location.line]
                frames[path.name, location.address] = lines
    return frames


def compare(frames: _Frames, truth: _Frames) -> Counter[str]:
    """An address that has only its outermost function, with no line, is right if that is."""
    counts = Counter({"addresses": len(truth), "named": len(frames)})
    for key, lines in frames.items():
        true = truth.get(key, [])
        if len(lines) == 1 and not lines[0][1]:
            true = [(name, 0) for name, _ in true[-1:]]
        if [name for name, _ in lines] != [name for name, _ in true]:
            counts["wrong function"] += 1
            say(f"{key[0]}, {key[1]:#x}: {lines} in place of {true}")
        elif lines != true:
            counts["wrong line"] += 1
    return counts


def measure(label: str, seed: int, edits: int, folder: Path) -> dict[tuple[str, str], Counter[str]]:
    """Returns the counts for one program, by "right" or "rebuild" and by the file given."""
    language, chance = COMPILERS[label].language, random.Random(f"{label} {seed}")
    original, dump = program(language, chance), folder / "dump"
    executable = build(label, original, folder / "right")
    record(executable, dump)
    truth = shown(dump, "--map", f"server={executable}")
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for number in range(-1, edits):
        which = "right" if number < 0 else "rebuild"
        if number >= 0:
            build(label, edited(language, original, number, chance), folder / which)
        for file in FILES:
            frames = shown(dump, "--symbols", folder / which / file)
            counts[which, file] += compare(frames, truth)
            counts[which, file].update(builds=1, accepted=bool(frames))
    return counts


def main(first_seed: int = 100) -> None:
    for label in COMPILERS:
        totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for seed in range(first_seed, first_seed + _PROGRAMS):
            with tempfile.TemporaryDirectory() as folder:
                for key, counts in measure(label, seed, _EDITS, Path(folder)).items():
                    totals[key] += counts
        for (which, file), counts in totals.items():
            columns = "builds", "accepted", "addresses", "named", "wrong function", "wrong line"
            figures = ", ".join(f"{counts[column]} {column}" for column in columns)
            print(f"{label}; {which}, {file}: {figures}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
