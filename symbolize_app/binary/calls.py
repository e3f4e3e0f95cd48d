"""Whether machine code ends in a call, as the code before a return address does."""

from __future__ import annotations

CALL_MACHINES = ("x86_64", "aarch64")
LONGEST_CALL = 7  # bytes, without prefixes


def ends_in_call(machine: str, code: bytes) -> bool:
    """`code` is the `LONGEST_CALL` bytes before the address. False for an unknown machine."""
    if len(code) != LONGEST_CALL:
        return False
    if machine == "aarch64":
        word = int.from_bytes(code[-4:], "little")
        is_bl = word >> 26 == 0b100101
        is_blr = word & 0xFEFFF000 == 0xD63F0000  # with or without pointer authentication
        return is_bl or is_blr
    if machine == "x86_64":
        return code[-5] == 0xE8 or any(
            code[-size] == 0xFF and _indirect_call_size(code[1 - size :]) == size
            for size in range(2, LONGEST_CALL + 1)
        )
    return False


def _indirect_call_size(operand: bytes) -> int | None:
    """The length of `FF /2` with this ModRM byte and what follows it."""
    mode, operation, register = operand[0] >> 6, operand[0] >> 3 & 7, operand[0] & 7
    if operation != 2:
        return None
    if mode == 3:
        return 2
    has_index = register == 4
    base = operand[1] & 7 if has_index and len(operand) > 1 else register
    displacement = 1 if mode == 1 else 4 if mode == 2 or base == 5 else 0
    return 2 + has_index + displacement
