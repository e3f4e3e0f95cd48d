"""Go's goroutine text: debug=1, debug=2 and the cluster-wide form."""

from __future__ import annotations

from tools.fuzz_targets._profiles import read_and_sometimes_write, samples

run = read_and_sometimes_write

_DEBUG2 = b"""goroutine 7 gp=0xc0 m=nil [chan receive, 5 minutes labels:{"a": "\\x41"}]:
main.(*T).f({0xc0, 0x1})
\t/m.go:9 +0x2a
...3 frames elided...
non-Go function
\tpc=0x4010
created by main.main in goroutine 1
\t/m.go:4 +0x1d
[originating from goroutine 1]:

goroutine 1 [running, locked to thread]:
\tgoroutine running on other thread; stack unavailable
main.main()
\t/m.go:5 +0x1
"""
_DEBUG1 = b"""goroutineleak profile: total 3
2 @ 0x43a 0x46b
# labels: {"job":"\\u00e9"}
#\t0x46a\tmain.f+0x2a\t/m.go:9
#\t0x999

1 @ 0x43a

"""


def seeds() -> list[bytes]:
    return [_DEBUG1, _DEBUG2, b"Stacks for node: 1\n" + _DEBUG2, *samples("goroutine-cluster*")]
