"""1,000 real backtraces without a build ID, against the right build and against others."""

import pytest

from benchmarks import traces
from tests.support.tools import require

COUNT = 1000


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    require("gcc")
    folder = tmp_path_factory.mktemp("right")
    right = traces.RIGHT.make(folder)
    found = traces.traces_of(right, COUNT)
    assert len(found) == COUNT
    return right, found, traces.named(found, folder / "cache", right)


def test_the_right_build_names_99_percent_of_those_with_five_frames(logged):
    right, _, named = logged
    long = [each for each in named if traces.own_frames(each.trace) >= 5]
    assert len(long) > COUNT // 2
    assert sum(bool(traces.names_in(each)) for each in long) >= 0.99 * len(long)

    placed = [frame for trace in named for frame in trace.frames if frame.module.build_id]
    # A function stays bare where it could have changed places with a like neighbour.
    assert sum(not frame.resolved.lines for frame in placed) < len(placed) // 100
    frames = {frame.address: frame for frame in placed if frame.resolved.lines}
    ours = [[(e.function.name, e.line) for e in f.resolved.lines] for f in frames.values()]
    assert ours == traces.llvm_frames(require("llvm-symbolizer-19"), right, list(frames))


@pytest.mark.parametrize("label", traces.REBUILDS)
def test_another_build_names_none(logged, label, tmp_path):
    require(traces.REBUILDS[label].compiler)
    named = traces.named(logged[1], tmp_path / "cache", traces.REBUILDS[label].make(tmp_path))
    assert not any(map(traces.names_in, named))


@pytest.mark.parametrize("label", traces.CLOSE_REBUILDS)
def test_a_close_rebuild_names_only_those_whose_code_has_not_moved(logged, label, tmp_path):
    _, found, truth = logged
    named = traces.named(found, tmp_path / "cache", traces.CLOSE_REBUILDS[label].make(tmp_path))
    pairs = [(traces.names_in(each), traces.names_in(its)) for each, its in zip(named, truth)]
    assert all(ours == true for ours, true in pairs if ours)
    assert sum(bool(ours) for ours, _ in pairs) < COUNT // 4  # so the edit did move code
