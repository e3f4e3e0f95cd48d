"""perf.data from the real perf, and what `perf report` makes of it."""

import re
import subprocess

from tests.support.fixtures import FIXTURES
from tests.support.tools import missing, require


def build_programs(folder):
    """Two builds at one fixed address, so that each address is another function in each."""
    programs = [folder / "work", folder / "second"]
    for program, flags in zip(programs, ([], ["-falign-functions=512"])):
        compile_it = [require("gcc"), "-O0", "-g", "-fno-omit-frame-pointer", "-no-pie", "-pthread"]
        subprocess.run([*compile_it, *flags, FIXTURES / "perf/work.c", "-o", program], check=True)
    return programs


def record(file, programs, *options):
    is_pipe = "-" in options
    command = [require("perf"), "record", "-q", "-N", "-e", "cpu-clock", "-F", "999"]
    command += [*options] if is_pipe else [*options, "-o", file]
    result = subprocess.run([*command, "--", *programs], capture_output=True)
    if result.returncode:
        missing(f"leave to run perf record ({result.stderr.decode()[:80]})")
    if is_pipe:
        file.write_bytes(result.stdout)
    return file


def report(file, key):
    """By `sym` or `comm`: the samples and the nanoseconds that `perf report` gives it."""
    command = ["perf", "report", "-i", file, "--stdio", "--no-children", "-g", "none"]
    fields = ["--sort", key, "-F", f"sample,period,{key}"]
    text = subprocess.run([*command, *fields], capture_output=True, text=True, check=True).stdout
    return [
        (name, int(n), int(t)) for n, t, name in re.findall(r"(?m)^ +(\d+) +(\d+) +(.*?) *$", text)
    ]
