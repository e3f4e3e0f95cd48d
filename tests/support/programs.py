"""Small C programs that a test builds, runs under real profilers, and knows the truth about."""

import re
import subprocess
from pathlib import Path

from symbolize_app.profile.model import Strings
from tests.support import profiles
from tests.support.cli import record_of
from tests.support.tools import missing, require, require_linker

ALLOCATING = (
    "__attribute__((noinline)) void {}(int n) {{ sink = malloc(n * {} + 64); sink = 0; }}\n"
)


def tool(name, *arguments, **options):
    command = [require(name), *map(str, arguments)]
    require_linker(command)
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def compile_c(path, source, *flags, compiler="gcc"):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = ["-O2", "-g", "-Wl,--build-id", "-o", path]
    tool(compiler, *options, "-x", "c", "-", "-x", "none", *flags, input=source)
    return path


def server(path, *flags, count=30, before="", after="", insert_at=0, compiler="gcc"):
    """`main` calls step0, step1 and so on, and each allocates. `before` precedes one of them."""
    steps = [ALLOCATING.format(f"step{number}", number + 2) for number in range(count)]
    steps.insert(insert_at, before)
    calls = "".join(f"step{number}(argc);" for number in range(count))
    source = "#define _GNU_SOURCE\n#include <stdlib.h>\nvoid *volatile sink;\n" + "".join(steps)
    source += f"int main(int argc, char **argv) {{ {calls} return 0; }}\n{after}"
    return compile_c(path, source, "-fno-toplevel-reorder", *flags, compiler=compiler)


def rebuild(path, *flags, insert_at=0):
    """`server` with one more function, and code of as many pages."""
    added = "void added(int n) { sink = malloc(n); sink = calloc(n, 3); sink = 0; }\n"
    return server(path, *flags, before=added, insert_at=insert_at)


def steps(count=30):
    return {f"step{number}" for number in range(count)}


def debug_copy(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", path, target)
    return target


def stripped_copy(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    tool("strip", path, "-o", target)
    return target


def functions(path):
    """The address and size of each, by name, as binutils reads them."""
    rows = re.findall(r"^(\w+) (\w+) [Tt] (\S+)$", tool("nm", "-S", path), re.MULTILINE)
    return {name: (int(address, 16), int(size, 16)) for address, size, name in rows}


def _run_with(library, program, **environment):
    result = subprocess.run(
        [program], env={"LD_PRELOAD": library, **environment}, capture_output=True, check=True
    )
    if b"cannot be preloaded" in result.stderr:
        missing(library)


def heap_profile(program, folder):
    """jemalloc's, with every allocation in it and no build IDs."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = f"prof:true,lg_prof_sample:0,prof_final:true,prof_prefix:{folder}/jeprof"
    _run_with("libjemalloc.so.2", program, MALLOC_CONF=settings)
    return next(folder.glob("jeprof.*.heap")).rename(folder / "server.heap")


def cpu_profile(program, path):
    """gperftools', which has no build IDs either."""
    _run_with("libprofiler.so.0", program, CPUPROFILE=str(path), CPUPROFILE_FREQUENCY="1000")
    return path


def mapped_profile(path, mapping, build_id, addresses):
    """A pprof file with one sample at each address, in the mapping (start, limit, offset)."""
    profile, _ = profiles.empty_profile()
    index = Strings(profile).index
    start, limit, offset = mapping
    profile.mapping.add(id=1, memory_start=start, memory_limit=limit, file_offset=offset)
    profile.mapping[0].filename, profile.mapping[0].build_id = index("/opt/server"), index(build_id)
    for number, address in enumerate(addresses, 1):
        profile.location.add(id=number, mapping_id=1, address=address)
        profile.sample.add(location_id=[number], value=[1])
    return profiles.write(path, profile)


class Named:
    """A run with the builtin engine, and what it wrote."""

    def __init__(self, profile, *options, out):
        self.record = record_of(profile, "--engine", "builtin", "--out", out, *options)
        self.said = str(self.record)
        self.outermost = {}  # by address
        for path in Path(out).rglob("*.symbolized.pprof.gz"):
            output = profiles.read(path)
            locations = sorted(output.location, key=lambda each: each.id)
            for location, chain in zip(locations, profiles.chains(output)):
                if chain:
                    self.outermost[location.address] = chain[-1].linkage_name
        self.names = set(self.outermost.values())

    def reason(self, name):
        (binary,) = (each for each in self.record["binaries"] if each["name"] == name)
        return binary["reason"] or ""
