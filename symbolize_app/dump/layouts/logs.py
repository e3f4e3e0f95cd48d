"""Says whose each log is: the node of some profiles, or else a node that has only logs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symbolize_app.dump import layouts, paths
from symbolize_app.dump.layouts import names
from symbolize_app.dump.layouts.names import Leaning, Part
from symbolize_app.dump.layouts.rule import Placer, Who, short_names

# Such a name says which of a process's logs it is, and not whose.
_PLAIN_LOG = re.compile(
    r"(?:^|/)(?:log|server|app|output|console|std(?:err|out)|crash|panic)\b[^/]*$"
)
_HOLDERS = {"pods", "pod", "hosts", "containers"}  # folders of processes' folders


class Owner(NamedTuple):
    node: str
    is_process: bool = True  # false where the log's path does not show that it is one


def place_logs(logs: Sequence[str], profiles: Placer) -> dict[str, Owner]:
    nodes = {placed.node for placed in profiles.placements.values()}
    index = NodeIndex(nodes)

    def with_profiles(path: str, who: Who) -> str | None:
        folders = (who[:length] for length in range(len(who), -1, -1))
        folder = next((folder for folder in folders if folder in profiles.names), None)
        # A lone node's folder may be the whole dump's, with the logs of other nodes too.
        if folder and len(profiles.names) > 1:
            return profiles.names[folder]
        if node := index.find(who):
            return node
        if folder is not None and not any(map(names.is_instance, who[len(folder) :])):
            return profiles.names[folder]
        is_plain = _PLAIN_LOG.search(path) and not any(map(names.is_instance, who[-1:]))
        return min(nodes) if len(nodes) == 1 and is_plain else None

    owners, others = {}, {}
    for path in logs:
        who = _who_of_log(path)
        if node := layouts.log_node_by_tool(path) or with_profiles(path, who):
            owners[path] = Owner(node)
        else:
            others[path] = who
    processes = _processes_of_logs(set(others.values()))
    own_names = short_names(set(processes.values()))
    for path, who in others.items():
        name = own_names[processes[who]] or paths.stem(path)
        owners[path] = Owner(name, names.is_instance(name))
    return owners


class NodeIndex:
    """Finds the node that a name means, where a dump spells one node in several ways."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self._exact = {_words_of(node): node for node in sorted(nodes)}
        shorter = set()
        for whole, node in self._exact.items():
            shorter.add((_words_of(re.split("[.:]", node)[0]), node))
            if names.is_instance(re.split("[-_]", node, maxsplit=1)[-1]):
                shorter.add((whole[1:], node))
        uses = Counter(words for words, _ in shorter)
        self._shorter = {words: node for words, node in shorter if words and uses[words] == 1}

    def named(self, name: str) -> str | None:
        """Finds a node by its name. `web-1` also finds `web-1.prod:6060` or `prod-web-1`."""
        words = _words_of(name)
        is_number = "".join(words).isdecimal()
        return self._exact.get(words) or (None if is_number else self._shorter.get(words))

    def find(self, who: Who) -> str | None:
        """Finds the node that a path names, as `etcd-e1` and `e1.stderr` both name e1."""
        for text in ("/".join(who), *reversed(who)):
            if node := self.named(text) or self._inside(text):
                return node
        return None

    def _inside(self, text: str) -> str | None:
        if not text[:1].isdecimal() and (node := self._exact.get(_words_of(text.split(".")[0]))):
            return node
        words = _words_of(text)[:32]
        for length in range(len(words) - 1, 0, -1):
            for start in range(len(words) - length + 1):
                node = self._exact.get(words[start : start + length])
                goes_on = "".join(words[start + length :][:1]).isdecimal()
                if node and names.is_instance(node) and not goes_on:
                    return node
        return None


def _who_of_log(path: str) -> Who:
    """Numbers that do not plainly say who are those of rotated logs."""
    *folders, own = names.read(paths.stem(path), is_log=True).parts
    if own.leaning is not Leaning.WHO and (own.rest or folders):
        own = Part(own.rest)
    texts = (part.rest if part.leans_to_when else part.text for part in folders)
    return tuple(filter(None, (*texts, own.text)))


def _processes_of_logs(whos: set[Who]) -> dict[Who, Who]:
    """Drops the ends of paths that tell one node's logs apart, as `app` in `web-0/app.log`."""
    shared = set.intersection(*map(set, whos)) if len(whos) > 1 else set()
    folders_with = Counter(who[-1] for who in whos if who[1:])
    node_folders = {who[:-1] for who in whos if who[1:] and folders_with[who[-1]] > 1}
    processes = {}
    for who in whos:
        ends = [
            index + 1
            for index, part in enumerate(who)
            if names.is_instance(part) and (part not in shared or _HOLDERS & set(who[:index]))
        ]
        processes[who] = who[: ends[-1]] if ends else who[:-1] if who[:-1] in node_folders else who
    return processes


def _words_of(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.lower()))
