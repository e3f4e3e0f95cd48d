"""List, prune or clear the cache of debug files and results.

`prune` removes what was used least recently until the cache fits $SYMBOLIZE_CACHE_SIZE (20GB
by default), as every run does when it ends. What a running command uses is never removed.

examples:
  symbolize cache
  SYMBOLIZE_CACHE_SIZE=5GB symbolize cache prune
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

from symbolize_app.debuginfo.cache import TRUSTED_SCOPE, Cache, upkeep
from symbolize_app.debuginfo.cache.upkeep import CachedBuild
from symbolize_app.report.json import SCHEMA, as_json
from symbolize_app.report.text import printable, table
from symbolize_app.util.units import format_size, plural


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    actions = ("list", "prune", "clear")
    add("action", nargs="?", choices=actions, default="list", help="default: list")
    cache_help = "the cache folder (default: $SYMBOLIZE_CACHE, else the user's)"
    add("--cache", type=Path, metavar="DIR", help=cache_help)
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    cache = Cache(args.cache)
    actions = {"prune": upkeep.prune, "clear": upkeep.clear}
    removal = actions[args.action](cache) if args.action in actions else upkeep.Removal([], [])
    removed, in_use = _shown(removal.removed), _shown(removal.in_use)
    entries = _shown(upkeep.entries(cache))
    if args.json:
        print(as_json(_to_json(cache, entries, removed)))
        return 0
    if args.action != "list":
        print(f"Removed {_amount(removed)}.")
    elif entries:
        print(*_table(entries), "", sep="\n")
    if in_use:
        print(f"Kept {_amount(in_use)} in use by a running command.")
    folder = printable(str(cache.folder))
    print(f"{folder} holds {_amount(entries)}; its limit is {format_size(cache.limit)}.")
    return 0


def _shown(entries: Sequence[CachedBuild]) -> list[CachedBuild]:
    return [entry for entry in entries if entry.holds]


def _amount(entries: Sequence[CachedBuild]) -> str:
    return f"{plural(len(entries), 'build')} ({format_size(sum(entry.size for entry in entries))})"


def _table(entries: Sequence[CachedBuild]) -> list[str]:
    rows = [("BUILD ID", "BINARY", "SIZE", "LAST USED", "HOLDS", "SOURCE")]
    for entry in entries:
        whose = "" if entry.scope == TRUSTED_SCOPE else " (named by a dump)"
        rows.append(
            (
                entry.build_id,
                entry.name or "-",
                format_size(entry.size),
                f"{datetime.fromtimestamp(entry.last_used):%Y-%m-%d %H:%M}",
                ", ".join(entry.holds),
                (entry.source or "-") + whose,
            )
        )
    return table(rows, right={2})


def _to_json(
    cache: Cache, entries: Sequence[CachedBuild], removed: Sequence[CachedBuild]
) -> dict[str, object]:
    return {
        "schema": SCHEMA,
        "folder": str(cache.folder),
        "limit_bytes": cache.limit,
        "entries": [_entry_json(entry) for entry in entries],
        "removed": [_entry_json(entry) for entry in removed],
        "errors": [],
    }


def _entry_json(entry: CachedBuild) -> dict[str, object]:
    last_used = datetime.fromtimestamp(entry.last_used, timezone.utc)
    return {
        "build_id": entry.build_id,
        "name": entry.name,
        "source": entry.source,
        "trusted": entry.scope == TRUSTED_SCOPE,
        "holds": entry.holds,
        "bytes": entry.size,
        "last_used": f"{last_used:%Y-%m-%dT%H:%M:%SZ}",
    }
