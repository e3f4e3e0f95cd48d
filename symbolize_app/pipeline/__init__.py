"""The flow from a dump to a `Run`.

Binaries are symbolized, not profiles: loading debug info is nearly all the cost, and the nodes of
a cluster run the same build.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from symbolize_app.dump.discover import Inputs
from symbolize_app.pipeline import earlier, status
from symbolize_app.pipeline.load import Loader
from symbolize_app.pipeline.naming import name_locations
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.table import Table
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util.patterns import untrusted_pattern


def symbolize_dump(
    inputs: Inputs,
    symbolizer: Symbolizer,
    *,
    table: Table | None = None,
    select: Callable[[ProfileRecord], bool] | None = None,
    for_outputs: bool = False,
    reuse_outputs: bool = False,
    own: re.Pattern[str] | None = None,
) -> Run:
    """One bad profile or binary never stops the rest: the run says what became of each.

    Runs that are to be compared share a `table`. Only the profiles that `select` takes are named.
    `for_outputs` keeps what `outputs.py` needs. With `reuse_outputs`, an earlier run's outputs
    stand in for debug info that is gone.
    """
    table = table or Table()
    loader = Loader(table, for_outputs, reuse_outputs)
    loaded = loader.load(inputs, select)
    results = name_locations(loaded, symbolizer)
    if reuse_outputs:
        earlier.take_missing_frames(loaded, results)

    hidden = HiddenFrames(table)
    status.judge_profiles(loaded, results, hidden)
    return Run(
        inputs.title,
        table,
        hidden,
        loaded.records,
        status.judge_binaries(loaded, results),
        loaded.problems,
        symbolizer.unused_files(),
        own or _own_in_manifest(inputs),
    )


def _own_in_manifest(inputs: Inputs) -> re.Pattern[str] | None:
    written = next((each.manifest.own for each in inputs.entries if each.manifest.own), None)
    return untrusted_pattern(written) if written else None
