"""Add this program, a manifest and a README to a dump's profiles/ folder.

The zipapp copies itself, so it needs no pip and no network.

example:
  symbolize pack dump.zip --server https://debuginfo.example.com
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from symbolize_app.cli.arguments import add_dump_arguments
from symbolize_app.cli.options import progress_for
from symbolize_app.dump.manifest import ListedError
from symbolize_app.dump.pack.pack import Packed, Packing, pack_dump
from symbolize_app.report.text import printable
from symbolize_app.util.units import plural

add_arguments = add_dump_arguments


def run(args: argparse.Namespace) -> int:
    progress = progress_for(args)
    packed = pack_as_asked(args.dump, args)
    profiles, binaries = packed.manifest.profiles, packed.manifest.binaries
    for profile in profiles:
        if profile.error:
            progress.warn(f"{profile.path}: {profile.error}")
    if not profiles:
        progress.warn(f"{args.dump} holds no profile")
    held = f"{plural(len(profiles), 'profile')} of {plural(len(binaries), 'binary', 'binaries')}"
    print(printable(f"Packed {packed.dump}: {held}. To name them, run {packed.app}"))
    return 0


def pack_as_asked(
    dump: Path, args: argparse.Namespace, errors: Sequence[ListedError] = ()
) -> Packed:
    """Packs the dump as `-o` and the options of `add_packing_options` say."""
    asked = Packing(
        out=args.out,
        servers=args.server,
        binaries=args.binary,
        sysroot=args.sysroot,
        own=args.own and args.own.pattern,
        peers=args.peers and args.peers.pattern,
        app=args.app,
        errors=errors,
    )
    return pack_dump(dump, asked, progress_for(args))
