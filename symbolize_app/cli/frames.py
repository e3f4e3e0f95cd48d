"""Holds the commands that name frames outside any profile: `backtraces` and `addr`."""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from symbolize_app.analysis.crashes import distinct_traces
from symbolize_app.binary.elf import BadElf
from symbolize_app.binary.frames import Resolved
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.cli import options
from symbolize_app.cli.arguments import add_option
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.debuginfo.sources.given import read_given
from symbolize_app.dump.discover import discover
from symbolize_app.pipeline import backtraces_of
from symbolize_app.profile.table import line_place
from symbolize_app.report.json import SCHEMA, Json, as_json, place_json
from symbolize_app.report.json.backtraces import backtraces_json
from symbolize_app.report.text import printable
from symbolize_app.report.text.backtraces import backtraces_text, place_text
from symbolize_app.symbolizer.module import Module
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util.problems import Problem, UsageError, describe
from symbolize_app.util.streams import has_piped_input
from symbolize_app.util.units import plural
from symbolize_app.util.utf8 import decode

_MOST_OF_OTHERS = 10
_ADDRESS = re.compile(r"(?:\(?\+)?(?:0[xX])?([0-9a-fA-F]{1,16})\)?")  # glibc writes `(+0x4a21e)`
_SEPARATORS = re.compile(r"[\s,;\ufeff]+")


def backtraces(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """The crashes and stalls in logs, with their frames named. Logs are never changed.

    A backtrace without a build ID is named only by a binary whose code it clearly fits: one of the
    dump's profiles or manifest, or of --symbols. `>` marks the first frame of own code.

    examples:
      symbolize backtraces dump.zip
      kubectl logs --previous my-pod | symbolize backtraces - --symbols ./server
    """
    options.add_paths(
        parser, "a log, a folder, a dump or - (default: stdin if it is piped, else this dump)"
    )
    add = partial(add_option, parser)
    add("--all", f"print every stall and non-fatal backtrace, and not {_MOST_OF_OTHERS} of each")
    add("--json", "print all of them as JSON")
    args = options.parse(parser, argv)

    progress = TerminalProgress(args)
    targets = options.targets(args.paths or (["-"] if has_piped_input() else []))
    with (
        discover(targets, progress.warn, progress=progress) as inputs,
        Symbolizer(options.options_from(args), progress) as symbolizer,
    ):
        dump = backtraces_of(inputs, symbolizer, progress, args.own)
    logs = dump.logs
    for problem in logs.problems:
        progress.warn(problem)
    if args.json:
        print(as_json(backtraces_json(dump)))
    if not logs.searched:
        where = ", ".join(str(target.absolute()) for target in targets)
        raise UsageError(f"no log found in {where}; name the file itself, whatever it is called")
    if not logs.backtraces:
        raise UsageError(f"no backtrace found in {plural(logs.searched, 'log')}")
    if not args.json:
        traces = distinct_traces(dump)
        print("\n".join(backtraces_text(traces, None if args.all else _MOST_OF_OTHERS)).rstrip())
    return int(bool(logs.problems) or any(backtrace.problems for backtrace in logs.backtraces))


def addr(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """The frames at ELF addresses of one binary, with inlined calls and lines.

    An address is hexadecimal and looked up as it is, so take 1 off a return address or pass
    --return-addresses. Without an ADDRESS, they are read from stdin.

    examples:
      symbolize addr ./server 0x4a21e 0x51b07
      symbolize addr 4edbf81e7411ae185c3dbf664499b1c305c841d0 --server URL < addresses.txt
    """
    add = partial(add_option, parser)
    add("binary FILE|BUILD_ID", "a binary or debug file, or a GNU build ID")
    add("wanted ADDRESS", "as 0x4a21e or 4a21e", nargs="*")
    add("--return-addresses", "name the call just before each address")
    add("--json", "print JSON")
    args = options.parse(parser, argv)

    progress, settings = TerminalProgress(args), options.options_from(args)
    file = Path(args.binary)
    if file.exists():
        module = Module(file.name, _build_id_of(file))
        settings = replace(settings, maps=(*settings.maps, (file.name, file)))
    elif build_id := gnu_build_id(args.binary):
        module = Module("", build_id)
    else:
        raise UsageError(f"{args.binary} is neither a file nor a build ID in hexadecimal")
    given = _addresses(args.wanted)
    asked = [ElfAddress(max(address - args.return_addresses, 0)) for address in given]
    with Symbolizer(settings, progress) as symbolizer:
        module = replace(module, servers=options.manifest_servers(progress))
        if not (matches := symbolizer.matcher.possible(module)):
            raise UsageError(f"{args.binary} is not a binary whose addresses can be named")
        found = symbolizer.resolve(matches[0], set(asked))
    answers = [(address, found[at]) for address, at in zip(given, asked)]
    if args.json:
        rows = [_json(*pair) for pair in answers]
        print(as_json({"schema": SCHEMA, "build_id": module.build_id or None, "addresses": rows}))
    else:
        width = max(len(hex(address)) for address in given)
        print("\n".join(line for pair in answers for line in _lines(*pair, width)))
    reasons = dict.fromkeys(answer for _, answer in answers if isinstance(answer, Problem))
    for reason in reasons:
        progress.warn(reason)
    return int(bool(reasons))


def _build_id_of(file: Path) -> str:
    if not file.is_file():
        raise UsageError(
            f"{file} is not a file; for a folder, give a build ID and --symbols {file}"
        )
    try:
        return read_given(file).build_id or ""
    except BadElf as error:
        raise UsageError(f"{file}: {error}") from None


def _addresses(arguments: list[str]) -> list[int]:
    from_stdin = arguments in ([], ["-"])
    text = decode(sys.stdin.buffer.read()) if from_stdin else " ".join(arguments)
    addresses = []
    for word in filter(None, _SEPARATORS.split(text)):
        if not (match := _ADDRESS.fullmatch(word)):
            raise UsageError(
                f"{word[:40]!r} is not a hexadecimal address; `symbolize backtraces` reads logs"
            )
        addresses.append(int(match[1], 16))
    if not addresses:
        raise UsageError("no address was given, as an argument or on stdin")
    return addresses


def _lines(address: int, answer: Resolved | Problem, width: int) -> list[str]:
    lines = () if isinstance(answer, Problem) else answer.lines
    texts = [place_text(line_place(line), n < len(lines)) for n, line in enumerate(lines, 1)]
    return [
        f"{'' if position else hex(address):<{width}}  {printable(text)}"
        for position, text in enumerate(texts or ["??"])
    ]


def _json(address: int, answer: Resolved | Problem) -> Json:
    if isinstance(answer, Problem):
        return {"address": hex(address), "frames": [], "reason": describe(answer)}
    frames = [place_json(line_place(line)) for line in answer.lines]
    return {"address": hex(address), "frames": frames, "reason": None}
