"""Corrects the two addresses of a pprof-rs stack that are not return addresses.

Leaf first, its stacks hold the profiler's own frames, the signal trampoline and the interrupted
instruction. pprof_util takes 1 off all of them, so a sample on a function's first instruction
would be named after the function before it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count, filterfalse, takewhile

from symbolize_app.profile.model import Profile, sample_types

_DEEPEST_TRAMPOLINE = 16
_ENOUGH_INSTRUCTIONS = 8  # this many different frames must follow the profiler's own
_LAST_ADDRESS = (1 << 64) - 1


def correct_signal_frames(profile: Profile, is_system: Callable[[int], bool]) -> set[int]:
    """Corrects the profile in place, and returns the IDs of the corrected locations.

    `is_system` takes a mapping ID. Any other producer's profile is left alone.
    """
    is_from_pprof_util = sample_types(profile) == [("samples", "count")] and not profile.period
    if not is_from_pprof_util or profile.function or not profile.mapping:
        return set()
    entries = {location.id: location for location in profile.location}
    paths = {mapping.id: mapping.filename for mapping in profile.mapping}
    stacks = [ids for sample in profile.sample if (ids := sample.location_id[:_DEEPEST_TRAMPOLINE])]
    shared = [ids[0] for ids in takewhile(lambda ids: len(set(ids)) == 1, zip(*stacks))]
    mappings = [entries[key].mapping_id for key in shared]
    if len(shared) < 2 or is_system(mappings[0]):
        return set()
    depth = _trampoline_depth(list(map(paths.get, mappings)), stacks)
    if depth is None:
        return set()

    free = filterfalse(entries.__contains__, count(1))
    exact: dict[int, int] = {}
    for sample in profile.sample:
        for position, key in enumerate(sample.location_id[depth : depth + 2], depth):
            if key not in exact:  # a new location, as the old one may also be a call site
                exact[key], old = next(free), entries[key]
                address = min(old.address + 1, _LAST_ADDRESS)
                profile.location.add(id=exact[key], mapping_id=old.mapping_id, address=address)
            sample.location_id[position] = exact[key]
    return set(exact.values())


def _trampoline_depth(binaries: Sequence[object], stacks: Sequence[Sequence[int]]) -> int | None:
    """Returns the signal trampoline's depth from the leaf, or None if it is unclear.

    `binaries` has the binary of each leaf frame that all the stacks have in common.
    """
    for depth, binary in enumerate(binaries):
        if binary != binaries[0]:  # libc's, or the vDSO's on arm64
            return depth
    # Linked statically: the trampoline is the last frame before the stacks part.
    following = {stack[len(binaries)] for stack in stacks if len(stack) > len(binaries)}
    return len(binaries) - 1 if len(following) >= _ENOUGH_INSTRUCTIONS else None
