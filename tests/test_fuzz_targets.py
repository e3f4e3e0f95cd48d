"""The fuzz targets start from inputs that their parsers accept, or they would fuzz little."""

import importlib

import pytest

from symbolize_app.profile.formats import read
from tools.fuzz import TARGETS
from tools.fuzz_targets import dwarf


def target(name):
    return importlib.import_module(f"tools.fuzz_targets.{name}")


@pytest.mark.parametrize("name", TARGETS)
def test_no_seed_is_a_finding(name):
    seeds = list(target(name).seeds())
    assert seeds
    for seed in seeds:
        target(name).run(seed)


@pytest.mark.parametrize("name", ["folded", "goroutines", "legacy", "mzfg", "perf", "pprof"])
def test_each_seed_of_a_format_has_samples(name):
    assert all(read(seed).profile.sample for seed in target(name).seeds())


def test_each_dwarf_seed_gives_inlined_calls():
    assert all(max(map(len, dwarf.chains_of(seed).values())) > 1 for seed in dwarf.seeds())
