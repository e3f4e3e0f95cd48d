"""Fuzzes our parsers with atheris. A finding is saved, and its path and traceback are printed.

    python tools/fuzz.py                       every target in turn
    python tools/fuzz.py pprof --seconds 600
    python tools/fuzz.py pprof --replay .work/fuzz/pprof/crash-...

A target is a module in tools/fuzz_targets/ with `run(data: bytes) -> None`, which raises only
for a bug, and `seeds() -> Iterable[bytes]`, a few small valid inputs.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib
import multiprocessing
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

TOOLS = Path(__file__).resolve().parent
sys.path.insert(0, str(TOOLS.parent))

TARGETS = sorted(
    module.name
    for module in pkgutil.iter_modules([str(TOOLS / "fuzz_targets")])
    if not module.name.startswith("_")
)
SECONDS_PER_INPUT = 10
MEMORY_MB = 2048


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", nargs="?", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=30, help="for each target (default: 30)")
    parser.add_argument("--work", type=Path, default=TOOLS.parent / ".work" / "fuzz")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one input, unfuzzed")
    args = parser.parse_args()
    if args.replay:
        if not args.target:
            parser.error("--replay needs a target")
        _load(args.target).run(args.replay.read_bytes())
        return 0
    names = [args.target] if args.target else TARGETS
    failed = [name for name in names if not _survives(name, args.work / name, args.seconds)]
    for name in failed:
        print(f"{name} failed; see above, and {args.work / name}", file=sys.stderr)
    return 1 if failed else 0


def _survives(name: str, folder: Path, seconds: int) -> bool:
    """libFuzzer ends the process that it runs in, so each target gets its own."""
    process = multiprocessing.get_context("spawn").Process(
        target=_fuzz, args=(name, folder, seconds)
    )
    process.start()
    process.join()
    return process.exitcode == 0


def _fuzz(name: str, folder: Path, seconds: int) -> None:
    import atheris

    with atheris.instrument_imports(include=["symbolize_app"]):
        target = _load(name)
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = list(target.seeds())
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    options = [
        f"-max_total_time={max(seconds, 1)}",  # 0 would mean no end
        f"-max_len={2 * max(map(len, seeds))}",  # an input's time grows with its length
        f"-timeout={SECONDS_PER_INPUT}",
        f"-rss_limit_mb={MEMORY_MB}",
        f"-artifact_prefix={folder}/",
        "-verbosity=0",
        "-print_final_stats=1",
    ]
    print(f"== {name}", file=sys.stderr)
    atheris.Setup([name, *options, str(corpus)], target.run)
    atheris.Fuzz()


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"tools.fuzz_targets.{name}")


if __name__ == "__main__":
    sys.exit(main())
