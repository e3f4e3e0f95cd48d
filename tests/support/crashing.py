"""Programs that crash for real, and what the command line makes of their logs."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support import programs
from tests.support.cli import symbolize
from tests.support.tools import require_header

SOURCE = r"""
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
volatile int sink;
static void on_signal(int number) {
  void *frames[64];
  int count = backtrace(frames, 64);
  fprintf(stderr, "fatal signal %d for user alice\n", number);
  backtrace_symbols_fd(frames, count, 2);
  _exit(1);
}
__attribute__((noinline)) int *lookup(int key) { sink = key; return (int *)(long)(sink - key); }
static inline __attribute__((always_inline)) void store(int key) {
  int *slot = lookup(key);
  *(volatile int *)slot = 7; /* FAULT */
}
__attribute__((noinline)) void insert(int key) { BEFORE; store(key); sink++; }
__attribute__((noinline)) void handle(int key) { insert(key + sink); sink++; }
__attribute__((noinline)) void serve(int key) { handle(key * 3); sink++; }
int main(int argc, char **argv) { SETUP; serve(argc); sink++; }
"""
FAULT_LINE = next(n for n, line in enumerate(SOURCE.split("\n"), 1) if "FAULT" in line)
OWN = ["store", "insert", "handle", "serve", "main"]
WITH_GLIBC = "signal(SIGSEGV, on_signal)"


class Crashed(NamedTuple):
    unstripped: Path
    stripped: Path
    log: str


def build(folder, *flags, setup=WITH_GLIBC, before="", head="", compiler="gcc", env=None):
    """`head` is one line, so that the line numbers stay."""
    for header in re.findall(r"#include <(.+?)>", head):
        require_header(header)
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / ("srv.cc" if "++" in compiler else "srv.c")
    source.write_text(head + SOURCE.replace("SETUP", setup).replace("BEFORE", before))
    programs.tool(compiler, "-O2", "-g", "-Wl,--build-id", "-o", folder / "srv", source, *flags)
    return crash(folder / "srv", env)


def crash(program, env=None):
    stripped = programs.stripped_copy(program, program.parent / "stripped" / program.name)
    done = subprocess.run(
        [stripped], capture_output=True, text=True, env={**os.environ, **(env or {})}
    )
    assert done.returncode
    return Crashed(program, stripped, done.stderr)


def backtraces(*arguments):
    """Those of `symbolize backtraces --json`, and its exit code."""
    result = symbolize("backtraces", *arguments, "--json", "--engine", "builtin")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)["backtraces"], result.returncode


def named(folder, log, *options):
    """The one backtrace of that text, and the exit code."""
    (folder / "srv.log").write_text(log)
    (trace,), code = backtraces(folder / "srv.log", *options)
    return trace, code


def own_names(trace, binary="srv"):
    frames = [each for each in trace["stack"] if each["binary"] == binary and not each["handler"]]
    return [each["name"] for each in frames if each["name"] != "_start"]
