"""Each row of a breakdown must lie under a function that calls it."""

import random

import pytest

from tests.support.clusters import answer, pods


def calls_shown(folder, stacks):
    """Returns each row's function with those above it, the outermost first."""
    (summary,) = answer("findings", pods(folder, {"a": stacks}))["summary"]
    path, paths = [], []
    for row in summary["breakdown"]:
        path[row["depth"] :] = [row["function"]]
        paths.append(list(path))
    return paths


def test_a_helper_that_light_and_shallow_stacks_also_call_stays_below_its_callers(tmp_path):
    stacks = {
        "main;run;concat;long_string;create;new_object;take": 9400,
        "main;new_table;new_object;take": 250,
        "main;new_closure;new_object;take": 50,
    }
    longest = max(calls_shown(tmp_path, stacks), key=len)
    assert longest[-4:] == ["long_string", "create", "new_object", "take"]


@pytest.mark.parametrize("seed", range(60))
def test_no_function_is_shown_above_its_caller(seed, tmp_path):
    """A function here calls only those with a higher number."""
    draw, stacks = random.Random(seed), {}
    for _ in range(draw.randint(2, 12)):
        numbers = sorted(draw.sample(range(1, 14), draw.randint(2, 11)))
        stacks[tuple(f"f{number:02}" for number in (0, *numbers))] = int(10 ** draw.uniform(1, 6))
    paths = calls_shown(tmp_path, stacks)
    assert paths and all(path == sorted(set(path)) for path in paths)
