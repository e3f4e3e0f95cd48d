"""What the layouts read: a path on the first line, then the text of mz-debug's tracing.log."""

from __future__ import annotations

import io
from functools import partial

from symbolize_app.dump import paths
from symbolize_app.dump.layouts import tools
from symbolize_app.dump.layouts.rule import Placer
from symbolize_app.dump.members import Member
from symbolize_app.util.utf8 import decode


def run(data: bytes) -> None:
    name, _, text = data.partition(b"\n")
    path = decode(name)
    member = Member(path, partial(io.BytesIO, text))
    placer = Placer({path: member, f"{path}2": member}, "dump")
    assert 0 <= placer.placements[path].time_nanos < 1 << 63
    assert placer.place_logs([path]).keys() == {path}
    assert paths.output_paths([path]) != [path] or path.endswith(paths.OUTPUT_SUFFIX)
    members = {file: Member(file, partial(io.BytesIO, text)) for file in (path, "tracing.log")}
    tools.missing(members, [path])


def seeds() -> list[bytes]:
    return [
        b"profiles/m-cluster-u1-replica-u1-gen-0-1.memprof.pprof.gz\n"
        b"WARN Failed to spawn port forwarder for CPU profiling of pod a-0: timed out\n",
        b"nodes/1/heapprof/memprof.2026-01-02T03_04_05.000.9.pprof\n",
        b"nodes/1/cpu.pprof.err.txt\nrefused",
        b"a/web-2026-01-02T03:04:05+02:00.pprof\n",
        b"jeprof.7.1.i1.heap\n",
    ]
