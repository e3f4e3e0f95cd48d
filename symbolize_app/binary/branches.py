"""Where calls and jumps lead, and what the kernel's signal trampoline looks like."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from symbolize_app.binary.calls import LONGEST_CALL, ends_in_call

# They make the system call rt_sigreturn.
TRAMPOLINES = {
    "x86_64": bytes.fromhex("48c7c00f0000000f05"),
    "aarch64": bytes.fromhex("681180d2010000d4"),
}
_X86_JUMP = re.compile(
    rb"(?=(?:\xe9|\x0f[\x80-\x8f])(....)|[\xeb\x70-\x7f](.)|\xff[\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7])",
    re.DOTALL,
)


class Call(NamedTuple):
    target: int | None  # of a direct call, if the bytes can be read as one
    may_be_indirect: bool


def call_before(machine: str, code: bytes, return_address: int) -> Call | None:
    """`code` is the `LONGEST_CALL` bytes before the address. None if they end in no call."""
    if not ends_in_call(machine, code):
        return None
    word = int.from_bytes(code[-4:], "little", signed=True)
    if machine == "aarch64":
        is_direct = word >> 26 & 0x3F == 0b100101
        return Call(
            return_address - 4 + 4 * _signed(word, 26) if is_direct else None, not is_direct
        )
    if code[-5] != 0xE8:
        return Call(None, True)
    without_opcode = code[: LONGEST_CALL - 5] + b"\0" + code[-4:]
    return Call(return_address + word, ends_in_call(machine, without_opcode))


def jump_targets(machine: str, code: bytes, start: int) -> Iterator[int | None]:
    """Of every jump in code that lies at `start`; None for one through a register or memory.

    x86-64 is not decoded, so there are more than the real ones.
    """
    if machine == "aarch64":
        for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) & -4])):
            if word >> 26 == 0b000101:  # B
                yield start + 4 * (index + _signed(word, 26))
            elif word >> 24 == 0x54 or word >> 25 & 0x3F == 0b011010:  # B.cond, CBZ, CBNZ
                yield start + 4 * (index + _signed(word >> 5, 19))
            elif word & 0xFEFFF000 == 0xD61F0000:  # BR
                yield None
        return
    for match in _X86_JUMP.finditer(code):
        if group := match.lastindex:
            yield start + match.end(group) + int.from_bytes(match[group], "little", signed=True)
        else:
            yield None


def _signed(value: int, bits: int) -> int:
    return (value & (1 << bits - 1) - 1) - (value & 1 << bits - 1)
