"""What a run makes of a dump's files: its nodes and their peers."""

import argparse
from collections import defaultdict

from symbolize_app.cli import options


def run_of(*paths, flags=()):
    arguments = ["--offline", "--engine=builtin", "-q", *flags]
    args = options.parse(argparse.ArgumentParser(), arguments)
    with options.open_run(args, list(map(str, paths))) as (_, run):
        return run


def peers_in(run):
    """Returns the nodes of each role, with the names joined by spaces."""
    roles = defaultdict(list)
    for node in run.nodes.values():
        roles[node.role].append(node.name)
    return sorted(map(" ".join, roles.values()))
