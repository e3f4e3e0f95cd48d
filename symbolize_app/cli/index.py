"""Add an index to a debug file, so that symbolize fetches and reads only a small part of it.

Run it once on each release, before the file is uploaded. The file keeps its build ID and its DWARF.

examples:
  symbolize index clusterd.debug
  symbolize index target/release/server -o upload/server
"""

from __future__ import annotations

import argparse
from pathlib import Path

from symbolize_app.binary.elf import INDEX_SECTION, BadElf, open_elf
from symbolize_app.binary.index.section import copy_with_index
from symbolize_app.cli.arguments import add_verbosity
from symbolize_app.cli.progress import TerminalProgress
from symbolize_app.report.text import printable
from symbolize_app.symbolizer.indexing import make_index
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause, replacing_like
from symbolize_app.util.problems import ProblemError
from symbolize_app.util.units import format_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="a debug file, or a binary that is not stripped")
    add("-o", dest="out", metavar="OUT", type=Path, help="write here, and leave FILE as it is")
    dwz_help = "the supplementary file, where it is not at the path that FILE names"
    add("--dwz", metavar="FILE", type=Path, help=dwz_help)
    add_verbosity(parser)


def run(args: argparse.Namespace) -> int:
    file, shown = args.file, args.out or args.file
    out = shown.resolve()  # a .build-id tree has links to the files, and these stay links
    for given in filter(None, (file, args.dwz)):
        if not given.is_file():
            raise UsageError(f"{given}: {'not a file' if given.exists() else 'no such file'}")
    if out.exists() and not out.is_file():
        raise UsageError(f"-o {shown}: not a file; name the file to write")
    progress = TerminalProgress(args.verbose - args.quiet)
    try:
        with open_elf(file) as elf:
            try:  # opened first, so that a folder that cannot be written fails at once
                with replacing_like(out, file) as output:
                    index = make_index(elf, file, args.dwz, progress)
                    copy_with_index(elf, index, output)
            except OSError as error:
                raise SymbolizeError(f"cannot write {shown}: {cause(error)}") from error
    except (BadElf, ProblemError) as error:
        raise SymbolizeError(f"cannot index {file}: {error}") from error
    share = len(index) / out.stat().st_size
    print(
        printable(f"{shown}: {INDEX_SECTION} is {format_size(len(index))}, {share:.1%} of the file")
    )
    return 0
