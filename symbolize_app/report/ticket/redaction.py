"""--redact: aliases for node names and label values, the same in every file."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from symbolize_app.analysis import selection, spanning, waits
from symbolize_app.analysis.diff import BASE_TAG
from symbolize_app.analysis.load import in_base_unit
from symbolize_app.analysis.model import Tag, Tags
from symbolize_app.analysis.tags import encode_tags, tag_reader
from symbolize_app.dump import layouts
from symbolize_app.profile.model import Profile, Strings, text
from symbolize_app.profile.nodes import ALL_NODES, NODE_LABEL
from symbolize_app.profile.places import Place
from symbolize_app.report.ticket.rewrite import Rewriter
from symbolize_app.run import NamedProfile, Run

_MEASUREMENTS = {"bytes", waits.WAIT, waits.LONGEST_WAIT}
_MEASURING_UNITS = {"bytes", "nanoseconds", "minutes", "hours"}
_GO_RUNTIME_KEYS = {waits.STATE, waits.CREATED_BY, "locked_to_thread"}
# A label may happen to hold a word that every dump has. It is replaced as a label only.
_LAYOUT_WORDS = {
    *selection.KINDS,
    *("profiles", "profile", "nodes", "node", "pprof", "memprof", "cpuprof", "heapprof"),
    *("goroutines", "stacks", "labels", "symbolize", "symbolized", "merge"),
}
_SHORTEST_IN_TEXT = 4  # a shorter label value matches ordinary words and numbers by chance
_SHORTEST_IN_WORDS = 8  # from here on, even inside another word
_NUMBERED_NODE = re.compile(r"(?:(?<=\bnodes/)|(?<=\bnode )|(?<=\bnode: ))[0-9]+\b")


class Redactor(Rewriter):
    """Reads every profile once, since a message may quote a label of any of them."""

    def __init__(self, run: Run) -> None:
        nodes = set(selection.known_nodes(run.record))
        values: dict[str, None] = {}
        public = _LAYOUT_WORDS | {each.name for each in run.record.binaries}
        for named in run.profiles:
            profile, _ = named.read()
            comments = tuple(text(profile, each) for each in profile.comment)
            nodes.update(spanning.counted(comments))
            nodes.update(each.node for each in spanning.lacking(comments) if each.node)
            for tag in _private_tags(profile, named):
                if tag.key == NODE_LABEL and named.record.node == ALL_NODES:
                    nodes.add(str(tag.value))
                else:
                    values[str(tag.value)] = None
        self.nodes = _numbered("node", selection.in_order(nodes))
        others = _numbered("value", (each for each in values if each not in nodes))
        self._aliases = {**others, **self.nodes}
        self._in_text = [name for name in nodes if not name.isdigit()]
        self._in_text += [v for v in others if len(v) >= _SHORTEST_IN_TEXT and v not in public]
        self._messages: dict[str, str] = {}

    def node(self, name: str) -> str:
        return self.nodes.get(name, name)

    def path(self, path: str) -> str:
        node = layouts.place(path).node
        if not (node.isdigit() and node in self.nodes):
            return self.message(path)
        parts = re.split(rf"(?<![^/]){node}(?![^/.])", path, maxsplit=1)
        return self.nodes[node].join(map(self.message, parts))

    def message(self, text: str) -> str:
        if text not in self._messages:
            found = sorted((each for each in self._in_text if each in text), key=len, reverse=True)
            pattern = "|".join([*map(_as_pattern, found), _NUMBERED_NODE.pattern])
            self._messages[text] = re.sub(pattern, lambda m: self._aliases.get(m[0], m[0]), text)
        return self._messages[text]

    def profile(self, named: NamedProfile) -> tuple[Profile, dict[int, Place]]:
        """A new string table too: the old one may hold strings that nothing refers to."""
        (old, places), new = named.read(), Profile()
        strings = Strings(new)
        _copy_code(old, new, strings)
        new.mapping.extend(old.mapping)
        for mapping in new.mapping:
            folder, binary = posixpath.split(text(old, mapping.filename))
            mapping.build_id = strings.index(text(old, mapping.build_id))
            mapping.filename = strings.index(posixpath.join(self.message(folder), binary))
        comments = (text(old, each) for each in old.comment)
        kept = (each for each in comments if spanning.FILTERED not in each)
        new.comment.extend(strings.index(self.message(each)) for each in kept)
        read_tags = tag_reader(old, {})
        encoded: dict[Tags, bytes] = {}
        for sample in old.sample:
            copy = new.sample.add(location_id=sample.location_id[:], value=sample.value[:])
            tags = read_tags(sample)
            if tags not in encoded:
                encoded[tags] = encode_tags(strings, tuple(self._tag(t, named) for t in tags))
            copy.MergeFromString(encoded[tags])
        return new, places

    def _tag(self, tag: Tag, named: NamedProfile) -> Tag:
        return Tag(tag.key, self._aliases[str(tag.value)]) if _is_private(tag, named) else tag


def _private_tags(profile: Profile, named: NamedProfile) -> list[Tag]:
    tag_sets = dict.fromkeys(map(tag_reader(profile, {}), profile.sample))
    return [tag for tags in tag_sets for tag in tags if _is_private(tag, named)]


def _is_private(tag: Tag, named: NamedProfile) -> bool:
    """Sizes, times and what Go's runtime says of a goroutine are not the customer's words."""
    if isinstance(tag.value, int):
        measure, _ = in_base_unit(tag.key, tag.unit)
        return measure.unit not in _MEASURING_UNITS and tag.key not in _MEASUREMENTS
    from_runtime = named.format == "goroutine-debug2" and tag.key in _GO_RUNTIME_KEYS
    return tag.value != "" and tag != BASE_TAG and not from_runtime


def _numbered(noun: str, names: Iterable[str]) -> dict[str, str]:
    return {name: f"{noun}-{number}" for number, name in enumerate(names, 1)}


def _as_pattern(secret: str) -> str:
    escaped = re.escape(secret)
    return escaped if len(secret) >= _SHORTEST_IN_WORDS else rf"(?<![^\W_]){escaped}(?![^\W_])"


def _copy_code(old: Profile, new: Profile, strings: Strings) -> None:
    """All but the samples, mappings, comments and the link to a document."""

    def moved(index: int) -> int:
        return strings.index(old.string_table[index])

    new.time_nanos, new.duration_nanos, new.period = old.time_nanos, old.duration_nanos, old.period
    new.default_sample_type = moved(old.default_sample_type)
    new.drop_frames, new.keep_frames = moved(old.drop_frames), moved(old.keep_frames)
    new.period_type.type = moved(old.period_type.type)
    new.period_type.unit = moved(old.period_type.unit)
    for each in old.sample_type:
        new.sample_type.add(type=moved(each.type), unit=moved(each.unit))
    new.location.extend(old.location)
    new.function.extend(old.function)
    for function in new.function:
        function.name, function.system_name = moved(function.name), moved(function.system_name)
        function.filename = moved(function.filename)
