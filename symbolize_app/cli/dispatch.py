"""Runs the command that the arguments name, and turns its errors into messages and exit codes.

A command module has a docstring (its help, with an example), `add_arguments(parser)` and `run(args)
-> int`. Only the one that is asked for is imported.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from symbolize_app.report.text import printable
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause

COMMANDS = {
    "findings": "what is unusual, the most important first, with its node and line",
    "top": "the heaviest functions, and the nodes that stand out",
    "merge": "one profile for the whole cluster",
    "diff": "what grew and shrank between two profiles, nodes or dumps",
    "goroutines": "goroutine stacks, grouped per node",
    "backtraces": "the crashes and stalls in logs, with their frames named",
    "addr": "the frames at addresses given by hand",
    "ticket": "one zip and a summary for a support ticket",
    "pack": "add this program and a manifest to a dump",
    "collect": "take profiles from running processes into a packed dump",
    "index": "add an index to a debug file, which makes it quick to fetch and read",
    "doctor": "what is here, what is missing and how to get it",
    "cache": "list, prune or clear the cache",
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
    name = arguments[0] if arguments and arguments[0] in COMMANDS else None
    command = importlib.import_module(f"symbolize_app.cli.{name or 'symbolize'}")
    parser = argparse.ArgumentParser(
        prog=f"symbolize {name}" if name else "symbolize",
        description=command.__doc__,
        epilog=None if name else _command_list(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    if name:
        args = parser.parse_intermixed_args(arguments[1:])
    else:
        split = arguments.index("--") if "--" in arguments else len(arguments)
        args = parser.parse_intermixed_args(arguments[:split])
        _refuse_a_mistyped_command(arguments[:1], args.paths[:1])
        args.pprof_arguments = arguments[split + 1 :] if split < len(arguments) else None
    return int(command.run(args))


def _refuse_a_mistyped_command(first_argument: list[str], first_path: list[str]) -> None:
    if first_path and first_path == first_argument and not os.path.lexists(first_path[0]):
        import difflib

        for name in difflib.get_close_matches(first_path[0], COMMANDS, 1, 0.75):
            raise UsageError(f"{first_path[0]}: no such file or command; did you mean {name}?")


def _allow_more_open_files() -> None:
    """Each cached build in use holds a lock, and macOS starts a process with only 256 files."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


def _command_list() -> str:
    rows = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    return f"other commands, each with its own --help:\n{rows}"


def _fail(message: str, exit_code: int) -> int:
    with suppress(OSError):
        print("symbolize:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return exit_code
