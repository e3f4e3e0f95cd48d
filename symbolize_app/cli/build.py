"""Pack a dump: add profiles/symbolize.pyz, a manifest and a README to a folder or a zip.

examples:
  python3 build.py dump.zip --server https://debuginfo.example.com
  python3 build.py --app-only -o symbolize.pyz
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from symbolize_app.cli.arguments import add_dump_arguments, add_option
from symbolize_app.dump.pack.zipapp import EXECUTABLE, built_app
from symbolize_app.util.files import cause, write_atomically
from symbolize_app.util.problems import SymbolizeError
from symbolize_app.util.resources import PACKAGE


def main() -> int:
    """Builds the zipapp and has it do the packing, because a fresh clone has no dependencies."""
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_dump_arguments(parser, optional=True)
    add_option(parser, "--app-only", "only build the zipapp, to -o")
    args = parser.parse_args()
    if args.app_only == bool(args.dump):
        parser.error("name a DUMP, or give --app-only")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            kept = PACKAGE.parent / ".work" / "app"
            folder = kept if os.access(PACKAGE.parent, os.W_OK) else Path(scratch)
            say = (lambda _: None) if args.quiet else partial(print, file=sys.stderr)
            app = args.app or built_app(folder, say)
            if not app.is_file():
                parser.error(f"--app {app}: no such file")
            if not args.app_only:
                command = [sys.executable, str(app), "pack", *sys.argv[1:]]
                if folder == kept and os.name == "posix":
                    os.execv(command[0], command)  # so that a signal for build.py reaches `pack`
                return subprocess.call(command)
            out = args.out or Path("symbolize.pyz")
            write_atomically(out, app.read_bytes(), EXECUTABLE)
    except SymbolizeError as error:
        sys.exit(f"build.py: {error}")
    except OSError as error:
        sys.exit(f"build.py: {error.filename}: {cause(error)}")
    except KeyboardInterrupt:
        return 130
    sys.stdout.write(f"{out}\n")
    return 0
