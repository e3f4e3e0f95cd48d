"""Seeded dumps, shaped like Materialize's, over a real program's call sites."""

from __future__ import annotations

import gzip
import itertools
import random
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

from benchmarks.programs import Program
from benchmarks.tools import fresh, output
from symbolize_app.profile.model import Profile, Strings

SEED = 1
STACKS_PER_POD = 3000
DEPTHS = (20, 60)
OWN_FRAMES = (1, 10)  # at the leaf of each stack; the rest is one of the shared trunks
TRUNKS = 300
GROWING_NODE = "1"
_FIRST_SNAPSHOT = datetime(2026, 1, 1, tzinfo=timezone.utc)
_AFTER_CALL = re.compile(r":\t(?:call|bl|blr)\s.*\n(?:\n.*:\n)? *([0-9a-f]+):\t")


def all_call_sites(executable: Path) -> list[int]:
    """The ELF address of the last byte of every call in `.text`, as profilers record it."""
    listing = output("objdump", "-d", "--no-show-raw-insn", "-j", ".text", executable)
    return [int(return_address, 16) - 1 for return_address in _AFTER_CALL.findall(listing)]


def choose(call_sites: Sequence[int], count: int, seed: int) -> list[int]:
    return sorted(random.Random(seed).sample(call_sites, min(count, len(call_sites))))


def write_dump(folder: Path, program: Program, addresses: Sequence[int], pods: int) -> Path:
    """One heap profile per pod. A pod's bytes do not depend on how many pods there are."""
    profiles = fresh(folder / "profiles")
    trunks = _trunks(len(addresses))
    for pod in range(pods):
        profile = _heap_profile(program, addresses, trunks, random.Random(SEED + 1 + pod))
        path = profiles / f"cluster-u1-replica-u1-gen-0-{pod}.memprof.pprof.gz"
        path.write_bytes(gzip.compress(profile.SerializeToString(), 6, mtime=0))
    return folder


def write_snapshot_dump(
    folder: Path, program: Program, addresses: Sequence[int], nodes: int, snapshots: int
) -> Path:
    """CockroachDB's layout: each node's heap snapshots, ten minutes apart, and no current profile.

    All have the same stacks, whose weights vary by a fifth. `GROWING_NODE`'s first stack grows.
    """
    fresh(folder)
    profile = _heap_profile(program, addresses, _trunks(len(addresses)), random.Random(SEED))
    usual = [sample.value[0] for sample in profile.sample]
    for node in range(1, nodes + 1):
        chance, series = random.Random(SEED + node), fresh(folder / f"nodes/{node}/heapprof")
        for number in range(snapshots):
            for sample, weight in zip(profile.sample, usual):
                sample.value[0] = int(weight * chance.uniform(0.8, 1.2))
            if str(node) == GROWING_NODE:
                profile.sample[0].value[0] += sum(usual) * number // (2 * snapshots)
            time = _FIRST_SNAPSHOT + timedelta(minutes=10 * number)
            profile.time_nanos = int(time.timestamp()) * 10**9
            path = series / f"memprof.{time:%Y-%m-%dT%H_%M_%S}.000.{number}.pprof"
            path.write_bytes(gzip.compress(profile.SerializeToString(), 1, mtime=0))
    return folder


def _trunks(locations: int) -> list[list[int]]:
    """A call tree that all pods share: each path, root first, leaves an earlier one somewhere."""
    chance = random.Random(SEED)
    trunks: list[list[int]] = []
    for _ in range(TRUNKS):
        shared = chance.choice(trunks)[: chance.randrange(1, DEPTHS[1])] if trunks else []
        trunks.append(shared + chance.choices(range(1, locations + 1), k=DEPTHS[1] - len(shared)))
    return trunks


def _stacks(locations: int, trunks: list[list[int]], chance: random.Random) -> Iterator[list[int]]:
    """Location IDs, leaf first. Leaves are dealt from a deck, so that every address is used."""
    deck = itertools.cycle(chance.sample(range(1, locations + 1), locations))
    for _ in range(STACKS_PER_POD):
        depth, own = chance.randint(*DEPTHS), chance.randint(*OWN_FRAMES)
        yield [*itertools.islice(deck, own), *reversed(chance.choice(trunks)[: depth - own])]


def _heap_profile(
    program: Program, addresses: Sequence[int], trunks: list[list[int]], chance: random.Random
) -> Profile:
    profile = Profile()
    strings = Strings(profile)
    profile.sample_type.add(type=strings.index("inuse_space"), unit=strings.index("bytes"))
    profile.mapping.add(
        id=1,
        memory_limit=2**64 - 1,
        filename=strings.index(f"/usr/local/bin/{program.name}"),
        build_id=strings.index(program.build_id),
    )
    for location_id, address in enumerate(addresses, 1):
        profile.location.add(id=location_id, mapping_id=1, address=address)
    for stack in _stacks(len(addresses), trunks, chance):
        # jemalloc samples once in 512 KiB, and a few stacks hold most of a heap.
        weight = int(chance.paretovariate(1.2) * 512 * 1024)
        profile.sample.add(location_id=stack, value=[weight])
    return profile
