"""Small dumps, and the cluster commands run in this process, which is much quicker."""

import contextlib
import io
import json
import subprocess
from collections import Counter
from typing import NamedTuple

from symbolize_app.cli import main
from symbolize_app.profile.model import Strings, text
from tests.support.profiles import named_profile, write
from tests.support.tools import require

CPU = ("samples", "count")


class Result(NamedTuple):
    code: int
    out: str
    err: str


def ask(*args):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main([*map(str, args), "--offline"])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.getvalue(), err.getvalue())


def answer(*args):
    result = ask(*args, "--json")
    assert result.out, result.err
    return json.loads(result.out)


def pods(folder, heaps):
    """A Materialize-shaped dump from {pod: stacks, a profile, or the file's bytes}."""
    (folder / "profiles").mkdir(parents=True, exist_ok=True)
    for pod, heap in heaps.items():
        put(folder / "profiles" / f"{pod}.memprof.pprof.gz", heap)
    return folder


def files(folder, contents):
    for path, content in contents.items():
        put(folder / path, content)
    return folder


def put(path, content):
    if isinstance(content, (str, bytes)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
    return write(path, named_profile(content) if isinstance(content, dict) else content)


def labelled(samples, sample_type=("inuse_space", "bytes")):
    """From (stack, weight, [(key, value)...]) with distinct stacks. An int is a numeric label."""
    profile = named_profile({stack: weight for stack, weight, _ in samples}, sample_type)
    strings = Strings(profile)
    for sample, (_, _, labels) in zip(profile.sample, samples):
        for key, value in labels:
            kind = {"num": value} if isinstance(value, int) else {"str": strings.index(value)}
            sample.label.add(key=strings.index(key), **kind)
    return profile


def loaded(profile, path="/bin/server", build_id="ab" * 20, start=0x10000):
    """Puts the profile's location N at `start` + 16 N of one binary."""
    strings = Strings(profile)
    number = len(profile.mapping) + 1
    profile.mapping.add(
        id=number,
        memory_start=start,
        memory_limit=start + 0x100000,
        filename=strings.index(path),
        build_id=strings.index(build_id),
    )
    for location in profile.location:
        location.mapping_id, location.address = number, start + 16 * location.id
    return profile


def totals(report):
    return {node["node"]: node["total"] for node in report["nodes"]}


def flat(report):
    return {row["name"]: row["flat"] for row in report["functions"] if row["flat"]}


def labels_of(profile, sample):
    return [(text(profile, e.key), text(profile, e.str) if e.str else e.num) for e in sample.label]


def weight_by_node_and_stack(profile):
    names = {each.id: text(profile, each.name) for each in profile.function}
    calls = {e.id: [names[line.function_id] for line in e.line] for e in profile.location}
    weights = Counter()
    for sample in profile.sample:
        stack = [name for location in sample.location_id for name in calls[location]]
        node = dict(labels_of(profile, sample))["node"]
        weights[node, ";".join(reversed(stack))] += sample.value[0]
    return weights


def pprof_top(*args):
    """Real pprof's {function: (flat, cumulative)}, in bytes or as counts."""
    options = ["-top", "-symbolize=none", "-nodefraction=0", "-edgefraction=0", "-unit=B"]
    command = [require("pprof"), *options, *map(str, args)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = {}
    for line in lines.partition("cum%\n")[2].splitlines():
        own, _, _, cumulative, _, name = line.split(maxsplit=5)
        name = name.removesuffix(" (inline)").removesuffix(" (partial-inline)")
        rows[name] = tuple(int(each.rstrip("Bns")) for each in (own, cumulative))
    return {name: weights for name, weights in rows.items() if any(weights)}
