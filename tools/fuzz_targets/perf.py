"""perf.data, as a file and from a pipe."""

from __future__ import annotations

import struct

from tools.fuzz_targets._profiles import read_and_sometimes_write

run = read_and_sometimes_write

USER, KERNEL, DEFERRED = 2**64 - 512, 2**64 - 128, 2**64 - 640  # the markers in a call chain
# cpu-clock, with the address, the thread, the time and the call chain, and a time on every record.
_EVENT = struct.pack("<IIQQQQQ16x", 1, 64, 0, 1000, 0b100111, 0, 1 << 18)


def seeds() -> list[bytes]:
    records = [mmap(1, 1, 0x1000, 0x1000, "/a"), fork(2, 2, 1), end_of_round(), execute(4, 2)]
    records += [sample(3, 2, KERNEL, 2**63, USER, 0x1010, 0x1020), lost(1)]
    records += [sample(3, 2, KERNEL, 2**63, DEFERRED, 7), deferred_chain(3, 2, 7, 0x1010)]
    data, listed = b"".join(records), build_id("/a", "ab" * 20)
    start = 104 + len(_EVENT) + 16
    header = struct.pack(
        "<8s6Q16xQ24x", b"PERFILE2", 104, start - 104, 104, start - 104, start, len(data), 1 << 2
    )
    features = struct.pack("<QQ", start + len(data) + 16, len(listed)) + listed
    # One zstd frame with a stored block, which stays whole under mutation.
    frame = b"\x28\xb5\x2f\xfd\0\0" + (len(data) << 3).to_bytes(3, "little") + data
    in_file = header + _EVENT + bytes(16) + data + features
    return [in_file, pipe(*records, listed), pipe(_record(81, 0, frame))]


def pipe(*records: bytes) -> bytes:
    return b"PERFILE2" + struct.pack("<Q", 16) + _record(64, 0, _EVENT) + b"".join(records)


def sample(time: int, pid: int, *chain: int) -> bytes:
    return _record(9, 2, struct.pack(f"<QIIQQ{len(chain)}Q", 0, pid, pid, time, len(chain), *chain))


def deferred_chain(time: int, pid: int, cookie: int, *chain: int) -> bytes:
    body = struct.pack(f"<QQ{len(chain)}Q", cookie, len(chain), *chain)
    return _record(22, 2, body + _trailer(time, pid))


def mmap(time: int, pid: int, start: int, size: int, path: str, inode: int = 1) -> bytes:
    body = struct.pack("<IIQQQ8xQ16x8s", pid, pid, start, size, 0, inode, path.encode())
    return _record(10, 2, body + _trailer(time, pid))


def fork(time: int, pid: int, parent: int) -> bytes:
    return _record(7, 0, struct.pack("<4IQ", pid, parent, pid, parent, time) + _trailer(time, pid))


def execute(time: int, pid: int) -> bytes:
    return _record(3, 1 << 13, struct.pack("<II8s", pid, pid, b"new") + _trailer(time, pid))


def lost(count: int) -> bytes:
    return _record(2, 0, struct.pack("<QQ", 0, count) + _trailer(1, 0))


def build_id(path: str, digits: str) -> bytes:
    return _record(67, 2, struct.pack("<4x24s8s", bytes.fromhex(digits), path.encode()))


def end_of_round() -> bytes:
    return _record(68, 0, b"")


def _trailer(time: int, pid: int) -> bytes:
    return struct.pack("<IIQ", pid, pid, time)


def _record(kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body
