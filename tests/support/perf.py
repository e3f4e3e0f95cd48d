"""perf.data from the real perf, and records written by hand for what it will not produce."""

import re
import struct
import subprocess

from tests.support.fixtures import FIXTURES
from tests.support.tools import missing, require

USER, KERNEL = 2**64 - 512, 2**64 - 128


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


def pipe(*records):
    """Of one cpu-clock event with call chains, whose records all have a time."""
    attribute = struct.pack("<IIQQQQQ16x", 1, 64, 0, 1000, 0b100111, 0, 1 << 18)
    return b"PERFILE2" + struct.pack("<Q", 16) + _record(64, 0, attribute) + b"".join(records)


def sample(time, pid, *chain):
    return _record(9, 2, struct.pack(f"<QIIQQ{len(chain)}Q", 0, pid, pid, time, len(chain), *chain))


def mmap(time, pid, start, size, path, inode=1):
    body = struct.pack("<IIQQQ8xQ16x32s", pid, pid, start, size, 0, inode, path.encode())
    return _record(10, 2, body + _trailer(time, pid))


def fork(time, pid, parent):
    return _record(7, 0, struct.pack("<4IQ", pid, parent, pid, parent, time) + _trailer(time, pid))


def execute(time, pid):
    return _record(3, 1 << 13, struct.pack("<II8s", pid, pid, b"new") + _trailer(time, pid))


def lost(count):
    return _record(2, 0, struct.pack("<QQ", 0, count) + _trailer(1, 0))


def build_id(path, digits):
    return _record(67, 2, struct.pack("<4x24s32s", bytes.fromhex(digits), path.encode()))


def end_of_round():
    return _record(68, 0, b"")


def _trailer(time, pid):
    return struct.pack("<IIQ", pid, pid, time)


def _record(kind, misc, body):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body
