"""Pod objects, `docker inspect`, CockroachDB's status.json and Prometheus text."""

from __future__ import annotations

import io
import json
from dataclasses import asdict
from functools import partial

import yaml

from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Node, State
from symbolize_app.dump.state import may_hold_state, with_states
from symbolize_app.dump.state.producers import as_metrics, from_stored, read_metrics
from tools.pods import container, pod


def run(data: bytes) -> None:
    """Any file gives sane facts or a problem, and the facts read the same once stored."""
    path = "web-0/status.txt"
    may_hold_state(path, data[:4096])
    files = {path: Member(path, partial(io.BytesIO, data))}
    nodes, _ = with_states({"web-0": Node("web-0")}, files, {"web-0/heap.pprof": "web-0"})
    for node in nodes.values():
        state = node.state
        assert all(
            0 < size < 1 << 60 for size in (state.rss, state.memory_limit) if size is not None
        )
        assert from_stored(json.loads(json.dumps(asdict(state)))) == state
        stored = State(state.version, state.started, rss=state.rss)
        assert read_metrics(as_metrics(stored)) == stored


def seeds() -> list[bytes]:
    dead = pod("web-1", container(ended="OOMKilled", restarts=7, is_looping=True))
    docker = {"Name": "/web-0", "State": {"ExitCode": 137}, "HostConfig": {"Memory": 1 << 30}}
    status = {
        "build_info": {"tag": "v24.1.0"},
        "started_at": 17 * 10**17,
        "metrics": {"sys.rss": 1e9},
    }
    texts = [
        yaml.safe_dump({"apiVersion": "v1", "items": [pod("web-0"), dead], "kind": "List"}),
        "kind: Pod\nmetadata: &a {name: web-0}\nspec:\n  containers: [*a]\n",
        *map(json.dumps, (dead, [docker], status)),
        '# TYPE a gauge\nprocess_resident_memory_bytes 4.1e+07\na_build_info{version="1.2"} 1\n',
    ]
    return [text.encode() for text in texts]
