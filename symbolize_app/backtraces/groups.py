"""Which of a trace's frames without a build ID may lie in one binary."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from symbolize_app.backtraces.fit import FrameGroup
from symbolize_app.backtraces.trace import LoggedFrame, Trace, areas, is_among_libraries
from symbolize_app.debuginfo.build_id import gnu_build_id

_LOWEST_MAPPING = 0x10000  # below it are what a lost unwinder took for addresses
_WITH_FRAME_POINTERS = ("abseil", "envoy", "sanitizer", "markup")


def groups_of(trace: Trace) -> Iterator[tuple[str, FrameGroup]]:
    """Each with the path that the log gives, if any.

    A program lies far from all else, so frames near one another there must all be its own.
    Libraries lie side by side, so a frame without a path may be in any of them.
    """
    frames = trace.frames
    positions = [position for position, each in enumerate(frames) if _needs_binary(each)]
    area_of = areas([frames[each].address for each in positions])
    stated: defaultdict[tuple[str, int | None], list[int]] = defaultdict(list)
    unstated: defaultdict[int, list[int]] = defaultdict(list)
    for position in positions:
        frame = frames[position]
        if frame.path or frame.base is not None:
            stated[frame.path, None if frame.path else frame.base].append(position)
        else:
            unstated[area_of[frame.address]].append(position)

    def group(members: list[int], neighbours: list[int]) -> FrameGroup:
        after_signal = trace.handler_frames or -1
        return FrameGroup(
            frames, members, neighbours, after_signal, trace.form in _WITH_FRAME_POINTERS
        )

    for (path, _), members in stated.items():
        address = frames[members[0]].address
        if is_among_libraries(address):
            yield path, group(members, unstated.get(area_of[address], []))
        else:
            yield path, group(members + unstated.pop(area_of[address], []), [])
    for start, members in unstated.items():
        yield "", group([], members) if is_among_libraries(start) else group(members, [])


def _needs_binary(frame: LoggedFrame) -> bool:
    if frame.base is not None:
        return not gnu_build_id(frame.build_id)
    return frame.address >= _LOWEST_MAPPING and not frame.is_elsewhere
