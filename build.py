#!/usr/bin/env python3
"""Packs symbolize.pyz into a debug dump. See `python3 build.py --help`."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("build.py needs Python 3.9 or later")
    from symbolize_app.cli.build import main

    sys.exit(main())
