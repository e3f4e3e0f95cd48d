"""What was cut from each sample's stack, since Focus and Ignore choose by whole stacks."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from symbolize_app.profile.table import Capture, Table
from symbolize_app.report.html.columns import Columns


def hidden_columns(table: Table, wholes: Sequence[Capture], cuts: Sequence[Capture]) -> Columns:
    """`sampleHidden` numbers each sample's list of locations. The first list is empty."""
    numbers = {b"": 0}
    of_samples, sizes, locations = array("I"), array("I", [0]), array("I")
    for whole, cut in zip(wholes, cuts):
        for stack, rest in zip(whole.stacks, cut.stacks):
            if stack == rest:
                of_samples.append(0)
                continue
            hidden = table.stacks[stack]
            del hidden[len(hidden) - len(table.stacks[rest]) + 1 :]  # the last may be cut in part
            of_samples.append(numbers.setdefault(hidden.tobytes(), len(sizes)))
            if of_samples[-1] == len(sizes):
                sizes.append(len(hidden))
                locations.extend(iter(hidden))
    return {"sampleHidden": of_samples, "hiddenSize": sizes, "hiddenLocation": locations}
