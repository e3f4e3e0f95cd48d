"""The formats of jemalloc, jeprof, gperftools and Go's debug=1."""

from __future__ import annotations

import struct

from tools.fuzz_targets._profiles import read_and_sometimes_write

run = read_and_sometimes_write

_MAP = b"MAPPED_LIBRARIES:\nb=/a\n1000-2000 r-xp 00000000 00:00 0 /a\n3000-4000: $b (@10) ab\n"
_STACK = b" @ 0x1010 0x3020\n"
_NAMED = _STACK + b"#\t0x100f\tmain.f+0x2a\t/m.go:9\n\n"
_JEMALLOC = b"heap_v2/64\n t*: 1: 8 [2: 16]\n@ 0x1010 0x3020\n t*: 1: 8 [2: 16]\n t0: 1\n" + _MAP


def seeds() -> list[bytes]:
    return [
        _JEMALLOC,
        b"--- symbol\nbinary=/a\n0x1010 f<00001000>--g\n0x301f h\n---\n--- heap\n" + _JEMALLOC,
        b"heap profile: 1: 8 [2: 16] @ heap_v2/64\n1: 8 [2: 16]" + _STACK + _MAP,
        b"heap profile: 1: 8 [2: 16] @ heap/128\n1: 8 [2: 16]" + _NAMED,
        b"--- mutex:\ncycles/second=1000\nsampling period=2\nms since reset=1\n5 1" + _NAMED,
        b"threadcreate profile: total 1\n1" + _NAMED,
        struct.pack("<12Q", 0, 3, 0, 1, 0, 2, 2, 0x1010, 0x3020, 0, 1, 0) + _MAP,
    ]
