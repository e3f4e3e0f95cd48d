"""Telling a profile of many nodes: our own merge, or CockroachDB's cluster-wide goroutines."""

from __future__ import annotations

from symbolize_app.profile.model import Profile, text

ALL_NODES = "all nodes"  # such a profile's node in the run record
NODE_LABEL = "node"
MERGED = "symbolize merge: "  # starts a merge's first comment, and so is a stored format


def spans_nodes(profile: Profile, kind: str | None) -> bool:
    """Whether the samples' `node` labels say where they were taken."""
    is_merge = any(text(profile, comment).startswith(MERGED) for comment in profile.comment)
    # A program's own label is never on every goroutine: those of the runtime have none.
    if not is_merge and not (kind == "goroutine" and profile.sample):
        return False
    keys = {index for index, raw in enumerate(profile.string_table) if raw == NODE_LABEL.encode()}
    return all(any(label.key in keys for label in sample.label) for sample in profile.sample)
