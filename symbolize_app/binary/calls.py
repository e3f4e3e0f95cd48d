"""Finds calls and jumps in x86-64 and arm64 machine code, and where they lead."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

CALL_MACHINES = ("x86_64", "aarch64")
LONGEST_CALL = 7  # bytes, without prefixes
# A signal handler returns to this code, which makes the system call rt_sigreturn.
TRAMPOLINES = {
    "x86_64": bytes.fromhex("48c7c00f0000000f05"),
    "aarch64": bytes.fromhex("681180d2010000d4"),
}
_X86_JUMP = re.compile(
    rb"(?=(?:\xe9|\x0f[\x80-\x8f])(....)|[\xeb\x70-\x7f](.)|\xff[\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7])",
    re.DOTALL,
)
X86_INDIRECT_CALL = rb"\xff[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7]"
_X86_CALL = re.compile(rb"(?=\xe8(....)|%s)" % X86_INDIRECT_CALL, re.DOTALL)

# A whole call. The ModRM byte of x86-64's `FF /2` decides what follows it.
_CALL_PATTERNS = {
    "x86_64": rb"""\xe8.... | \xff (?:
        [\x10-\x13\x16\x17\xd0-\xd7]                # a register, or what it points to
        | \x15.... | [\x50-\x53\x55-\x57]. | [\x90-\x93\x95-\x97]....  # with a displacement
        | \x14 (?: [%(no_base)s].... | [^%(no_base)s] ) | \x54.. | \x94.....  # with a SIB byte
    )"""
    % {b"no_base": re.escape(bytes(range(5, 256, 8)))},
    # BL, or BLR with or without pointer authentication.
    "aarch64": rb"...[\x94-\x97] | .[\x00-\x0f]\x3f[\xd6\xd7]",
}


class Call(NamedTuple):
    target: int | None  # of a direct call, if the bytes can be read as one
    may_be_indirect: bool


def call_ends(machine: str, code: bytes) -> Iterator[int]:
    """Yields the offset past every possible call in `code`. It knows only x86-64 and arm64."""
    if machine in CALL_MACHINES:
        matches = re.finditer(b"(?sx)(?=(%s))" % _CALL_PATTERNS[machine], code)
        yield from (match.end(1) for match in matches)


def ends_in_call(machine: str, code: bytes) -> bool:
    """Tells whether `code`, the `LONGEST_CALL` bytes before a return address, ends in a call."""
    return len(code) == LONGEST_CALL and LONGEST_CALL in call_ends(machine, code)


def call_before(machine: str, code: bytes, return_address: int) -> Call | None:
    """Decodes a call from the `LONGEST_CALL` bytes before `return_address`, or returns None."""
    if not ends_in_call(machine, code):
        return None
    word = int.from_bytes(code[-4:], "little", signed=True)
    if machine == "aarch64" and word >> 26 & 0x3F == 0b100101:  # BL
        return Call(return_address - 4 + 4 * _signed(word, 26), False)
    if machine == "aarch64" or code[-5] != 0xE8:
        return Call(None, True)
    without_opcode = code[: LONGEST_CALL - 5] + b"\0" + code[-4:]
    return Call(return_address + word, ends_in_call(machine, without_opcode))


def branch_targets(machine: str, code: bytes, start: int, of_calls: bool) -> Iterator[int | None]:
    """Yields the target of every jump, or with `of_calls` every call, in code at address `start`.

    A branch through a register or memory gives None. x86-64 is searched and not decoded, so some
    targets are not real.
    """
    if machine == "aarch64":
        for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) & -4])):
            is_conditional = word >> 24 == 0x54 or word >> 25 & 0x3F == 0b011010  # B.cond, CB(N)Z
            if word >> 26 == (0b100101 if of_calls else 0b000101):  # BL, B
                yield start + 4 * (index + _signed(word, 26))
            elif is_conditional and not of_calls:
                yield start + 4 * (index + _signed(word >> 5, 19))
            elif word & 0xFEFFF000 == (0xD63F0000 if of_calls else 0xD61F0000):  # BLR, BR
                yield None
        return
    for match in (_X86_CALL if of_calls else _X86_JUMP).finditer(code):
        if group := match.lastindex:
            yield start + match.end(group) + int.from_bytes(match[group], "little", signed=True)
        else:
            yield None


def _signed(value: int, bits: int) -> int:
    return (value & (1 << bits - 1) - 1) - (value & 1 << bits - 1)
