"""A profile as plain data, to compare with what a test expects."""

import re
import subprocess
from collections import Counter

from symbolize_app.profile.model import sample_types, text
from tests.support.fixtures import FIXTURES
from tests.support.tools import require

SAMPLES = FIXTURES / "formats"


def rows(profile):
    """(frames leaf first, values, labels) for each sample. A bare frame is its address."""
    names = {each.id: text(profile, each.name) for each in profile.function}
    frames = {
        each.id: [names[line.function_id] for line in each.line] or [each.address]
        for each in profile.location
    }
    return [
        (
            [frame for location in sample.location_id for frame in frames[location]],
            list(sample.value),
            {text(profile, x.key): text(profile, x.str) if x.str else x.num for x in sample.label},
        )
        for sample in profile.sample
    ]


def totals(profile):
    columns = range(len(sample_types(profile)))
    return [sum(sample.value[column] for sample in profile.sample) for column in columns]


def weight_by_stack(profile, column=-1):
    weights = Counter()
    for frames, values, _ in rows(profile):
        weights[tuple(frames)] += values[column]
    return {stack: weight for stack, weight in weights.items() if weight}


def pprof_totals(path):
    """What google/pprof makes of each column. None where it cannot read the file."""
    command = [require("pprof"), "-raw", "-symbolize=none", path]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        return None
    samples = result.stdout.partition("Samples:\n")[2].partition("Locations\n")[0]
    values = [line.split() for line in re.findall(r"^((?: +-?\d+)+):", samples, re.MULTILINE)]
    return [sum(map(int, column)) for column in zip(*values)]
