"""Inputs that are many and not large, at a usual size and at ten times that."""

from __future__ import annotations

import gzip
import hashlib
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import measure
from benchmarks.bench import Bench
from benchmarks.findings import SECONDS, TIMES
from benchmarks.tools import fresh, say
from symbolize_app.dump import paths
from symbolize_app.dump.manifest import ListedProfile, Manifest
from symbolize_app.profile.model import Profile, Strings
from symbolize_app.util.limits import MIB
from symbolize_app.util.units import format_size

GROWTH = 10
MOST_SLOWDOWN = 12  # linear time gives up to 10, and quadratic time up to 100
MANIFEST_BYTES = 63 * MIB
MOST_MEMORY_PER_MANIFEST_BYTE = 10


class Case(NamedTuple):
    things: str
    usual: int
    make: Callable[[Path, int], list[str | Path]]  # writes that many, and gives the arguments
    counted_in: str  # the list in the JSON that must have one item for each


def measure_part(bench: Bench) -> None:
    cases = (
        Case("snapshots in one folder", 300, _snapshots, "profiles"),
        Case("files named by a shell glob", 100, _named_files, "profiles"),
        Case("profiles in a manifest, under `top`", 1000, _listed_profiles, "nodes"),
        Case("unnamed mappings", 50, _unnamed_mappings, "binaries"),
    )
    table = bench.findings.table("Many small inputs", "What", "Count", "Time", "Peak memory")
    for case in cases:
        say(case.things)
        seconds, right = [], True
        for count in (case.usual, GROWTH * case.usual):
            cost, found = _run(bench, case.make(fresh(bench.scratch / "many"), count))
            right = right and len(found[case.counted_in]) == count
            seconds.append(cost.seconds)
            cells = SECONDS.format(cost.seconds), format_size(cost.peak_bytes)
            table.add(case.things, f"{count:,}", *cells)
        label = f"{GROWTH * case.usual:,} {case.things}, against {case.usual:,}"
        bench.findings.at_most(label, MOST_SLOWDOWN, seconds[1] / seconds[0], TIMES, right)
    _measure_manifests(bench)


def _measure_manifests(bench: Bench) -> None:
    """The files that it lists lie outside the one that is named, so they get no rows."""
    listed = ListedProfile("nodes/1/heap.pprof", "1", "heap", 1, "0" * 64, ("ab" * 20,))
    row_bytes = len(Manifest(profiles=(listed,) * 2).to_bytes()) - len(
        Manifest(profiles=(listed,)).to_bytes()
    )
    manifests = {
        "of profiles": Manifest(profiles=(listed,) * (MANIFEST_BYTES // row_bytes)).to_bytes(),
        "of empty objects": b'{"schema":1,"x":[' + b"{}," * (MANIFEST_BYTES // 3) + b"0]}",
    }
    for what, data in manifests.items():
        folder = fresh(bench.scratch / "many")
        file = _write(folder / paths.PROFILES / "a.pprof", _profile())
        (folder / paths.MANIFEST).write_bytes(data)
        cost, found = _run(bench, ["top", file])
        label = f"Memory for a 63 MiB manifest {what}, against its size"
        ratio = cost.peak_bytes / len(data)
        bench.findings.at_most(
            label, MOST_MEMORY_PER_MANIFEST_BYTE, ratio, TIMES, found["total"] == 1
        )


def _run(bench: Bench, arguments: list[str | Path]) -> tuple[measure.Cost, Any]:
    options: list[str | Path] = ["--json", "--offline", "--cache", bench.scratch / "cache"]
    cost, printed = measure.run([*bench.app, *arguments, *options], bench.env, exit_codes=(0, 1))
    return cost, json.loads(printed)


def _snapshots(folder: Path, count: int) -> list[str | Path]:
    for minute in range(count):
        time = f"2026-01-{1 + minute // 1440:02}T{minute // 60 % 24:02}_{minute % 60:02}_00.000"
        _write(folder / f"nodes/1/heapprof/memprof.{time}.{minute}.pprof", _profile(1 + minute))
    return [folder]


def _named_files(folder: Path, count: int) -> list[str | Path]:
    return [_write(folder / f"pod-{number}.pprof", _profile()) for number in range(count)]


def _listed_profiles(folder: Path, count: int) -> list[str | Path]:
    listed = []
    with zipfile.ZipFile(folder / "dump.zip", "w") as archive:
        for node in map(str, range(count)):
            path, data = f"nodes/{node}/heap.pprof", _profile(1_000_000 + int(node))
            archive.writestr(path, data)
            digest = hashlib.sha256(data).hexdigest()
            listed.append(ListedProfile(path, node, "heap", len(data), digest, ()))
        archive.writestr(paths.MANIFEST, Manifest(profiles=tuple(listed)).to_bytes())
    return ["top", folder / "dump.zip"]


def _unnamed_mappings(folder: Path, count: int) -> list[str | Path]:
    """With one named sample, or the profile would fail and nothing would be written."""
    profile = Profile.FromString(gzip.decompress(_profile()))
    index = Strings(profile).index
    for number in range(1, count + 1):
        start, path, build_id = number << 20, index(f"/opt/lib{number}.so"), index(f"{number:040x}")
        profile.mapping.add(
            id=number,
            memory_start=start,
            memory_limit=start + MIB,
            filename=path,
            build_id=build_id,
        )
        for offset in range(10):
            location = profile.location.add(mapping_id=number, address=start + offset)
            location.id = len(profile.location)
            profile.sample.add(location_id=[location.id, 1], value=[1])
    return [_write(folder / "heap.pprof", profile.SerializeToString())]


def _profile(weight: int = 1) -> bytes:
    profile = Profile()
    index = Strings(profile).index
    profile.sample_type.add(type=index("inuse_space"), unit=index("bytes"))
    profile.function.add(id=1, name=index("main"))
    profile.location.add(id=1).line.add(function_id=1)
    profile.sample.add(location_id=[1], value=[weight])
    return gzip.compress(profile.SerializeToString(), mtime=0)


def _write(file: Path, data: bytes) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file
