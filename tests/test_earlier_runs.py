"""What an older dump left behind never passes for the newer one's."""

import os
import shutil

import pytest

from tests.support import dumps, profiles
from tests.support.cli import symbolize
from tests.support.questions import answer, errors, totals

DEAD = "connection refused"


def write_dump(folder, weights, modified=1_700_000_000):
    """A node whose weight is None is dead."""
    for node, weight in weights.items():
        file = folder / f"nodes/{node}/heap.pprof"
        if weight is None:
            file = file.with_name("heap.pprof.err.txt")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(DEAD)
        else:
            profiles.write(file, profiles.named_profile({"main;f": weight}))
        os.utime(file, (modified, modified))
    return folder


def zip_dump(folder, weights):
    shutil.rmtree(folder / "made", ignore_errors=True)
    return dumps.zip_of(write_dump(folder / "made/debug", weights), folder / "debug.zip")


def run(*args):
    assert symbolize(*args, "--no-report").returncode == 0


@pytest.mark.parametrize("keeps_old_input", [True, False])
def test_a_newer_dump_unzipped_over_an_older_one(keeps_old_input, tmp_path):
    write_dump(tmp_path, {1: 1, 2: 2})
    profiles.write(tmp_path / "nodes/2/heapprof/memprof.1.pprof", profiles.named_profile({"f": 4}))
    os.utime(tmp_path / "nodes/2/heapprof/memprof.1.pprof", (1_600_000_000,) * 2)
    run(tmp_path)
    if not keeps_old_input:
        for file in list(tmp_path.rglob("*.pprof")):
            file.unlink()
    write_dump(tmp_path, {1: 8, 2: None}, modified=1_800_000_000)
    found = answer("top", tmp_path)
    assert (totals(found), found["absent"]) == ({"1": 8}, ["2"])
    assert DEAD in errors(found)[0][1]


def test_a_node_that_is_back_is_not_reported_dead(tmp_path):
    write_dump(tmp_path, {1: 1, 2: None})
    found = answer("top", write_dump(tmp_path, {1: 4, 2: 8}, modified=1_800_000_000))
    assert (totals(found), found["errors"]) == ({"1": 4, "2": 8}, [])


def test_the_output_of_a_node_that_the_dump_no_longer_has(tmp_path):
    run(write_dump(tmp_path, {1: 1, 2: 2}))
    (tmp_path / "nodes/2/heap.pprof").unlink()
    found = answer("top", tmp_path)
    assert totals(found) == {"1": 1}
    assert "the output of an earlier run" in errors(found)[0][1]
    assert answer("top", tmp_path / "nodes/2/heap.symbolized.pprof.gz")["total"] == 2


@pytest.mark.parametrize("newer", [{1: 4, 2: None}, {1: 4}], ids=["dead", "gone"])
@pytest.mark.parametrize("out", ["debug.symbolized", "out"])
def test_a_newer_zip_run_over_an_older_ones_outputs(newer, out, tmp_path):
    options = ("--out", tmp_path / out) if out == "out" else ()
    run(zip_dump(tmp_path, {1: 1, 2: 2}), *options)
    run(zip_dump(tmp_path, newer), *options)
    assert totals(answer("top", tmp_path / out)) == {"1": 4}
    assert (tmp_path / out / "nodes/2/heap.symbolized.pprof.gz.stale").exists()


def test_an_old_output_does_not_stand_in_for_a_newer_input_that_failed(tmp_path):
    run(zip_dump(tmp_path, {1: 1, 2: 2}))
    newer = write_dump(tmp_path / "made/debug", {1: 4})
    (newer / "nodes/2/heap.pprof").write_bytes((newer / "nodes/1/heap.pprof").read_bytes()[:-9])
    assert symbolize(dumps.zip_of(newer, tmp_path / "debug.zip")).returncode == 1
    assert totals(answer("top", tmp_path / "debug.symbolized")) == {"1": 4}


def test_the_folder_that_holds_a_newer_zip_and_an_older_ones_outputs(tmp_path):
    run(zip_dump(tmp_path, {1: 1, 2: 2}))
    zip_dump(tmp_path, {1: 4})
    shutil.rmtree(tmp_path / "made")
    assert totals(answer("top", tmp_path)) == {"1": 4}


def test_outputs_alone_and_tickets_are_still_read(tmp_path):
    dump_zip = zip_dump(tmp_path, {1: 1, 2: 2, 3: None})
    run(dump_zip)
    assert symbolize("ticket", dump_zip, "-o", tmp_path / "ticket.zip").returncode == 0
    assert totals(answer("top", tmp_path / "debug.symbolized")) == {"1": 1, "2": 2}
    from_ticket = answer("top", tmp_path / "ticket.zip")
    assert (totals(from_ticket), from_ticket["absent"]) == ({"1": 1, "2": 2}, ["3"])


def test_out_may_gather_the_outputs_of_several_runs(tmp_path):
    for pod in "ab":
        profile = profiles.named_profile({"f": 1})
        run(
            profiles.write(tmp_path / pod / f"{pod}.memprof.pprof.gz", profile).parent,
            "--out",
            tmp_path / "out",
        )
    assert totals(answer("top", tmp_path / "out")) == {"a": 1, "b": 1}
