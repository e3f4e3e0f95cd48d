"""Decides which nodes do the same work, and so may be compared.

`--peers` decides first, and then the names of Materialize's pods. For the rest, names that differ
only in a number are one role, goroutines that start in the same functions join two names, and
nodes that run different programs are never peers.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from symbolize_app.dump.layouts.names import is_instance, without_instance
from symbolize_app.util.ordering import grouped
from symbolize_app.util.units import plural

EntryPoints = Callable[[str], frozenset[str]]  # gives the functions a node's goroutines start in

_FEWEST_ENTRY_POINTS = 8  # any two small Go servers start the same few goroutines
_MOST_COMPARED = 32  # names; each costs the reading of a goroutine profile
# Peers in real etcd, Prometheus and SeaweedFS clusters shared 78% or more of their entry points,
# and 93% or more of the smaller set. SeaweedFS's three roles shared at most 50% and 71%.
_SHARE_OF_BOTH, _SHARE_OF_SMALLER = 0.75, 0.85
# The last number tells the processes of one replica apart. Services, named before it, have none.
_REPLICA = re.compile(
    r"(?P<replica>(?P<cluster>(?:.*-)?cluster-\w+)-replica-\w+(?P<generation>-gen-\d+|))"
    r"(?:-(?P<ordinal>\d{1,9}))?"
)


def assign(
    programs: Mapping[str, str],
    folders: Mapping[str, str],
    entry_points: EntryPoints,
    peers: re.Pattern[str] | None = None,
) -> dict[str, str]:
    """Returns each node's role: the name of its group of nodes that do the same work, as `web`.

    The role is "" if all nodes are peers. `programs` has each node's executable, or "" if unknown,
    and `folders` has the folder above its own. `entry_points` gives the functions that a node's
    goroutines start in. If `peers` matches a name, the match or its first group is the role.
    """
    asked = {
        node: (match[1] or "" if peers.groups else match[0])
        for node in programs
        if peers and (match := peers.search(node))
    }
    others = [node for node in programs if node not in asked]
    roles = _replica_roles(others)
    by_name = grouped(
        (node for node in others if node not in roles),
        lambda node: "/".join(filter(None, (folders.get(node), without_instance(node)))),
    )
    joined = _joined(by_name, entry_points)
    is_only_role = len(joined) == 1 and not (roles or asked)
    for name, nodes in joined.items():
        role = nodes[0] if len(nodes) == 1 and not is_instance(nodes[0]) else name
        role = "" if is_only_role else role + " (others)" * (role in asked.values())
        roles.update(dict.fromkeys(nodes, role))
    return {**_split_by_program(roles, programs), **asked}


def _replica_roles(nodes: list[str]) -> dict[str, str]:
    """Returns the role of each pod of a Materialize replica.

    The replicas of a cluster compute the same dataflows, and each divides them among its pods. So
    the pods of two replicas are peers only if the replicas have as many.
    """
    pods = [match for match in map(_REPLICA.fullmatch, nodes) if match]
    sizes: dict[str, int] = defaultdict(int)
    for pod in pods:
        sizes[pod["replica"]] = max(sizes[pod["replica"]], int(pod["ordinal"] or 0) + 1)
    alike = grouped(pods, lambda pod: (pod["cluster"], pod["generation"], sizes[pod["replica"]]))
    found = {}
    for (cluster, generation, size), peers in alike.items():
        replicas = {pod["replica"] for pod in peers}
        shared = f"{cluster}{generation} ({plural(size, 'pod')} in each replica)"
        role = shared if len(replicas) > 1 else replicas.pop()
        found.update({pod.string: role for pod in peers})
    return found


def _joined(by_name: dict[str, list[str]], entry_points: EntryPoints) -> dict[str, list[str]]:
    """Merges groups of differently named nodes if their goroutines show the same work."""
    # Beside volume-1 and volume-2, `filer` names a role. Beside `beta` alone, `alpha` does not.
    numbered = sum(len(nodes) > 1 or is_instance(nodes[0]) for nodes in by_name.values())
    names_are_roles = any(len(nodes) > 1 for nodes in by_name.values()) or numbered == len(by_name)
    is_compared = 1 < len(by_name) <= _MOST_COMPARED
    starts = {
        name: next(filter(None, map(entry_points, nodes[:3] if is_compared else ())), frozenset())
        for name, nodes in by_name.items()
    }

    def are_peers(first: frozenset[str], second: frozenset[str]) -> bool:
        smaller = min(len(first), len(second))
        if smaller < _FEWEST_ENTRY_POINTS:
            return not names_are_roles
        if names_are_roles:
            return len(first & second) >= _SHARE_OF_BOTH * len(first | second)
        return len(first & second) >= _SHARE_OF_SMALLER * smaller

    if not is_compared and names_are_roles:
        return by_name
    joined: dict[str, list[str]] = {}
    for name in sorted(by_name, key=lambda name: (-len(by_name[name]), not starts[name], name)):
        role = next((role for role in joined if are_peers(starts[role], starts[name])), name)
        joined.setdefault(role, []).extend(by_name[name])
    return joined


def _split_by_program(roles: dict[str, str], programs: Mapping[str, str]) -> dict[str, str]:
    """Splits each group of peers by executable. An unknown one counts as the group's commonest."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for node, role in roles.items():
        seen[role].update(filter(None, [programs[node]]))
    for node, role in roles.items():
        if len(seen[role]) > 1:
            program = programs[node] or seen[role].most_common(1)[0][0]
            roles[node] = f"{role} ({program})" if role else program
    return roles
