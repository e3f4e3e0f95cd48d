"""Runs the command that the arguments name, and turns its errors into messages and exit codes.

A command is a function of its own name. It adds its options to a parser, parses the arguments and
returns an exit code. Its docstring is its help. Only the module that holds it is imported.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import inspect
import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from symbolize_app.report.text import printable
from symbolize_app.util.files import cause
from symbolize_app.util.problems import SymbolizeError

COMMANDS = {  # each with its module and its summary
    "findings": ("diagnose", "what is unusual, the most important first, with its node and line"),
    "top": ("questions", "the heaviest functions, and the nodes that stand out"),
    "merge": ("questions", "one profile for the whole cluster"),
    "diff": ("diff", "what grew and shrank between two profiles, nodes or dumps"),
    "goroutines": ("questions", "goroutine stacks, grouped per node"),
    "backtraces": ("frames", "the crashes and stalls in logs, with their frames named"),
    "addr": ("frames", "the frames at addresses given by hand"),
    "ticket": ("diagnose", "one zip and a summary for a support ticket"),
    "pack": ("vendor", "add this program and a manifest to a dump"),
    "collect": ("vendor", "take profiles from running processes into a packed dump"),
    "index": ("vendor", "add an index to a debug file, which makes it quick to fetch and read"),
    "doctor": ("machine", "what is here, what is missing and how to get it"),
    "cache": ("machine", "list, prune or clear the cache"),
}
_OPEN_FILES = 4096
INTERRUPTED = 130
CLOSED_PIPE = 141  # what a shell reports for SIGPIPE


def dispatch(arguments: list[str]) -> int:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller, as with `2>&-`
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # names need not fit the locale
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(1_000_000)  # we make many tuples and no cycles; the default costs a third
    _allow_more_open_files()
    # So that a closed terminal or a plain `kill` cleans up as Ctrl-C does.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        exit_code = _run(arguments)
        sys.stdout.flush()
    except SymbolizeError as error:
        return _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted; run it again to go on from here", INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return CLOSED_PIPE
    except OSError as error:
        return _fail(f"{error.filename}: {cause(error)}" if error.filename else cause(error), 1)
    except MemoryError:
        return _fail("out of memory; name fewer profiles, or use --quick or --no-report", 1)
    gc.freeze()  # or Python walks every object once more on its way out
    return exit_code


def _run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "symbolize", formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    if arguments and arguments[0] in COMMANDS:
        name, *arguments = arguments
        module, parser.prog = COMMANDS[name][0], f"symbolize {name}"
    else:
        module, name = "diagnose", "symbolize"
        rows = "".join(f"\n  {other:<12}{summary}" for other, (_, summary) in COMMANDS.items())
        parser.epilog = f"other commands, each with its own --help:{rows}"
    command = getattr(importlib.import_module(f"symbolize_app.cli.{module}"), name)
    parser.description = inspect.getdoc(command)
    return int(command(parser, arguments))


def _allow_more_open_files() -> None:
    """Raises the limit, since each cached build in use holds a lock and macOS allows only 256."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


def _fail(message: str, exit_code: int) -> int:
    with suppress(OSError):
        print("symbolize:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return exit_code
