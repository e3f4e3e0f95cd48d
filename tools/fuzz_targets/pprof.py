"""pprof's protobuf, and CockroachDB's goroutines in it."""

from __future__ import annotations

from symbolize_app.profile import formats
from symbolize_app.profile.model import Strings
from tools.fuzz_targets._profiles import read_and_sometimes_write, samples

run = read_and_sometimes_write


def seeds() -> list[bytes]:
    """They are small, so that most mutations hit an ID and not a name."""
    small = formats.read(samples("heap.mzfg")[0]).profile
    small.location[0].mapping_id = small.mapping.add(id=1, filename=1).id
    data = small.SerializeToString()
    index = Strings(small).index
    small.sample_type[0].type = index("goroutine")
    for key in ("go::goroutine", "go::goroutine_state", "go::goroutine_wait_minutes"):
        small.sample[0].label.add(key=index(key), num=1)
    return [data, small.SerializeToString()]
