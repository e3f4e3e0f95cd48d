"""Folded stacks, the input of flamegraph.pl, inferno and speedscope. Written, never read."""

from __future__ import annotations

from collections import Counter

from symbolize_app.profile.formats.named_stacks import names_by_location, weight
from symbolize_app.profile.model import Profile
from symbolize_app.util.utf8 import encode

NO_STACK = "[no stack]"


def write(profile: Profile, column: int | None) -> bytes:
    """One sorted line a stack, root first. The format has no escapes, so `;` becomes `:`."""
    names = names_by_location(profile)
    frames = {
        location.id: ";".join(name.replace(";", ":") for name in names[location.id])
        or f"{location.address:#x}"
        for location in profile.location
    }
    weights: Counter[str] = Counter()
    for sample in profile.sample:
        stack = ";".join(map(frames.__getitem__, sample.location_id[::-1]))
        weights[stack or NO_STACK] += weight(sample, column)
    return encode(
        "".join(f"{stack} {total}\n" for stack, total in sorted(weights.items()) if total)
    )
