"""The binary CPU profile of gperftools and early Go: machine words, then a memory map as text.

The header is 0, 3, 0, the period in microseconds, 0. Each sample is a count, a depth and that
many addresses. The trailer is 0, 1, 0.
"""

from __future__ import annotations

import struct

from symbolize_app.profile.formats.builder import Builder
from symbolize_app.profile.formats.lines import Lines
from symbolize_app.profile.formats.memory_map import finish_with_map
from symbolize_app.profile.formats.reading import Reading, Truncated
from symbolize_app.profile.formats.validate import check_stack_depth

_CPU = ("cpu", "nanoseconds")


class _Words:
    def __init__(self, data: bytes, order: str, code: str) -> None:
        self._data, self._order, self._code = data, order, code
        self.position = 0

    def take(self, count: int) -> tuple[int, ...]:
        """Raises `struct.error` past the end."""
        layout = f"{self._order}{count}{self._code}"
        words = struct.unpack_from(layout, self._data, self.position)
        self.position += struct.calcsize(layout)
        return words


def recognizes(head: bytes) -> bool:
    return _past_signature(head) is not None


def _past_signature(data: bytes) -> _Words | None:
    for order, code in ("<Q", "<I", ">Q", ">I"):
        if data.startswith(struct.pack(f"{order}3{code}", 0, 3, 0)):
            words = _Words(data, order, code)
            words.take(3)
            return words
    return None


def read(data: bytes) -> Reading:
    words = _past_signature(data)
    assert words, "only recognized data is read"
    try:
        period = words.take(2)[0] * 1000
        builder = Builder([("samples", "count"), _CPU], _CPU, period)
        while True:
            count, depth = words.take(2)
            check_stack_depth(depth)
            stack = words.take(depth)
            if (count, stack) == (0, (0,)):
                break
            builder.sample(_locations(builder, stack), [count, count * period])
    except struct.error:
        raise Truncated(f"it ends at byte {len(data):,}, before its last sample") from None
    return finish_with_map(builder, Lines(data[words.position :]), "legacy", "cpu")


def _locations(builder: Builder, stack: tuple[int, ...]) -> list[int]:
    """The first address is where the signal struck. Only the others are return addresses."""
    # gperftools takes it from the signal's context, and its unwinder may then find it again.
    callers = stack[2:] if stack[1:2] == stack[:1] else stack[1:]
    return builder.bare(stack[:1]) + builder.callers(callers)
