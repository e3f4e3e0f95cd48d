"""--source, which the main command, top and ticket share."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from symbolize_app.cli.options import progress_for
from symbolize_app.pipeline.run import Run

if TYPE_CHECKING:
    from symbolize_app.report.source import Checkout


def add_checkout(parser: argparse.ArgumentParser, where: str) -> None:
    meaning = f"show the text of the hot lines {where}, from this checkout"
    parser.add_argument("--source", metavar="DIR", type=_folder, help=meaning)


def checkout_for(args: argparse.Namespace, run: Run) -> Checkout | None:
    """None without --source. Warns where the folder has none of the profiles' files."""
    if not args.source:
        return None
    from symbolize_app.report.source import Checkout

    checkout = Checkout(args.source, run)
    if checkout.is_unrelated:
        progress_for(args).warn(
            f"no file under {args.source} fits a source path of the profiles; "
            "`top --by file` lists those"
        )
    return checkout


def _folder(written: str) -> Path:
    if not os.access(written, os.R_OK) or not Path(written).is_dir():
        raise argparse.ArgumentTypeError(
            f"{written} is not a folder that can be read; name the program's checkout"
        )
    return Path(written)
