"""Installs a program, runs each of its cases, and stores the dumps with their truths."""

from __future__ import annotations

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.cases import OPTIONS, Truth
from benchmarks.servers.plans import HEALTHY, STEPS, Plan
from benchmarks.servers.server import Incident, NativeServer, Server
from benchmarks.servers.site import Site
from benchmarks.tools import BenchmarkError, fresh, output, say
from symbolize_app.profile.model import OUTPUT_MARK
from symbolize_app.profile.profile_pb2 import Profile

PAUSE_SECONDS = 3  # between snapshots, and for a load to settle
MOST_LOAD_SECONDS = 30
BUSY_CLIENTS = 2  # With one, the server would idle between its requests.


def take_cases(name: str, program: type[Server], folder: Path, app: Path) -> None:
    """Takes the cases of the program that `folder` lacks. `app` names the native profiles."""
    prefix = folder / "programs" / name
    if not (prefix / program.executable).exists():
        _install(program, prefix)
    cases: dict[str, tuple[Plan, Incident | None]] = {
        f"{name}-healthy-{plan.name}": (plan, None) for plan in HEALTHY
    }
    for cause, incident in vars(program).items():
        if isinstance(incident, Incident):
            for plan in incident.plans:
                cases[f"{name}-{cause.replace('_', '-')}-{plan.name}"] = plan, incident

    for case, (plan, incident) in cases.items():
        if (folder / case / "truth.json").exists():
            continue
        say(f"Taking {case}")
        names = [f"{name}-{index + 1}" for index in range(len(plan.loads))]
        truth = _truth(program, names, plan, incident)
        with tempfile.TemporaryDirectory() as scratch:
            dump = Path(scratch, "dump")
            with ExitStack() as cleanup:
                site = Site(Path(scratch), cleanup)
                _run([program(node, prefix, site, cleanup) for node in names], plan, incident, dump)
            if issubclass(program, NativeServer):
                libraries = (file for file in prefix.glob("lib/*.so*") if not file.is_symlink())
                _name_profiles(app, dump, prefix / program.executable, *libraries)
            shutil.move(dump, fresh(folder / case))
        (folder / case / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


def _install(program: type[Server], prefix: Path) -> None:
    say(f"Installing {program.packages} from {program.source}")
    packages = program.packages.split()
    if program.source == "conda-forge":
        output("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *packages)
        return
    # Debian's packages are only unpacked, as installing one would start its service.
    output("apt-get", "download", *packages, cwd=fresh(prefix))
    for archive in prefix.glob("*.deb"):
        output("dpkg", "--extract", archive, prefix)


def _truth(program: type[Server], names: list[str], plan: Plan, incident: Incident | None) -> Truth:
    truth = Truth(software=f"{program.packages} from {program.source}", process_count=len(names))
    if incident is None:
        return {**truth, "did": plan.description, "kind": "healthy"}
    truth.update({"did": f"{incident.step.__doc__} {plan.description}", "place": incident.place})
    if plan.takes == "heap":
        return {**truth, "kind": "single"}
    return {**truth, "kind": "incident", "nodes": [names[index] for index in plan.faulty]}


def _run(nodes: list[Server], plan: Plan, incident: Incident | None, dump: Path) -> None:
    kinds = _kinds(nodes[0], plan)
    for node in nodes:
        if isinstance(node, NativeServer):
            node.profiles_heap = "heap" in kinds
        node.start()
    for node in nodes:
        node.wait_until_ready()
        node.prepare()
    steps = [partial(incident.step, nodes[index]) for index in plan.faulty] if incident else []

    def store(node: Server, suffix: str) -> None:
        folder = dump if plan.takes == "heap" else dump / "nodes" / node.name
        folder.mkdir(parents=True, exist_ok=True)
        for kind in kinds:
            (folder / f"{kind}{suffix}.pprof").write_bytes(node.profile(kind))
        if plan.takes != "heap":
            shutil.copy(node.log, folder)

    def snapshot(suffix: str = "") -> None:
        list(pool.map(partial(store, suffix=suffix), nodes))

    done = threading.Event()
    with ThreadPoolExecutor((2 + BUSY_CLIENTS) * len(nodes)) as pool, ExitStack() as ending:
        ending.callback(done.set)
        loops = [
            pool.submit(_repeat, node.work, 1 / (node.rate * load), done)
            for node, load in zip(nodes, plan.loads)
            if load
        ]
        if plan.takes == "busy":
            loops += [pool.submit(_repeat, step, 0, done) for step in steps * BUSY_CLIENTS]
            steps = []
        for _ in range(STEPS):
            for step in steps:
                step()
            if plan.takes == "series":
                time.sleep(PAUSE_SECONDS)
                snapshot(time.strftime("-%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
        if plan.takes != "series":
            time.sleep(PAUSE_SECONDS)
            snapshot()
    for loop in loops:
        loop.result()  # This raises the error of a client that failed.


def _kinds(node: Server, plan: Plan) -> list[str]:
    if plan.takes == "heap":
        return ["heap"]
    is_native = isinstance(node, NativeServer)
    if is_native and plan.takes == "busy":
        return ["cpu"]  # A request that allocates much would keep jemalloc writing profiles.
    held = ["heap"] if is_native else ["heap", "goroutine"]
    return held if plan.takes == "series" else ["cpu", *held]


def _repeat(call: Callable[[], None], interval: float, done: threading.Event) -> None:
    due = time.monotonic()
    deadline = due + MOST_LOAD_SECONDS
    while not done.wait(due - time.monotonic()) and time.monotonic() < deadline:
        call()
        due += interval


def _name_profiles(app: Path, dump: Path, *binaries: Path) -> None:
    """Replaces each profile with its symbolized output, so that the case needs no binaries."""
    out = dump.with_name("named")
    command = [sys.executable, str(app), str(dump), *OPTIONS, f"--out={out}", f"--cache={out}.d"]
    # Some have neither a build ID nor frame pointers, so no profile can show that they ran.
    command += [f"--map={path.name}={path}" for path in binaries]
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        raise BenchmarkError(f"the profiles were not named: {done.stderr[-500:]}")
    for profile in json.loads(done.stdout)["profiles"]:
        if not profile["output"]:
            raise BenchmarkError(f"{profile['path']} was not named: {profile['reason']}")
        named = Profile.FromString(gzip.decompress((out / profile["output"]).read_bytes()))
        # A run passes over our outputs, which it knows by a mark in their strings.
        named.string_table[:] = [
            b"" if text == OUTPUT_MARK else text for text in named.string_table
        ]
        del named.comment[:]
        (dump / profile["path"]).write_bytes(gzip.compress(named.SerializeToString()))
