"""pprof's protobuf, bare and under gzip."""

from __future__ import annotations

from symbolize_app.profile import formats
from tools.fuzz_targets._profiles import read_and_write, samples

run = read_and_write


def seeds() -> list[bytes]:
    """In the small one, most mutations hit an ID and not a name."""
    small = formats.read(samples("heap.mzfg")[0]).profile
    small.location[0].mapping_id = small.mapping.add(id=1, filename=1).id
    return [small.SerializeToString(), *samples("*.pb*")]
