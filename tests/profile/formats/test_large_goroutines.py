"""Goroutine lists that Go cut, that are too large to hold, or that have a sample for each."""

import gzip
import subprocess
import tracemalloc

import pytest

from symbolize_app.profile.formats import Content, DamagedProfile, goroutines, read
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.model import Strings
from symbolize_app.util import limits
from tests.support import profiles
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import FIXTURES
from tests.support.questions import answer, counted, errors
from tests.support.readings import SAMPLES, rows, totals
from tests.support.tools import require

ONE = (
    b"goroutine 100000 [chan receive, 9 minutes]:\n"
    b"main.wait(0xc000123400)\n\t/src/m.go:40 +0x1a5\n"
    b"runtime.call32(0x1)\n\t/src/asm.s:4 +0x1\n"
    b"main.serve()\n\t/src/m.go:7 +0x15\n"
    b"created by main.main in goroutine 1\n\t/src/m.go:17 +0x85\n\n"
)


@pytest.fixture(scope="module")
def leaker(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "leaker"
    build = ["env", "GOEXPERIMENT=goroutineleakprofile", require("go"), "build", "-o", program]
    subprocess.run([*build, FIXTURES / "go-leaker/main.go"], check=True)
    return program


def write_with(leaker, file, count, profile, debug):
    with file.open("wb") as stream:
        subprocess.run([leaker, str(count), profile, str(debug)], stdout=stream, check=True)
    return file


def test_what_the_real_go_cut_at_64_mib(leaker, tmp_path):
    text = write_with(leaker, tmp_path / "stacks.txt", 6000, "goroutine", 2).read_bytes()
    assert len(text) == 64 * limits.MIB
    found = answer("goroutines", tmp_path)
    assert (found["exit_code"], found["total"]) == (1, text.count(b"\n\n"))
    assert "cut at exactly 64 MiB" in errors(found)[0][1]


@pytest.mark.parametrize("debug", [0, 1, 2])
def test_the_real_goroutineleak_in_its_three_forms(debug, leaker, tmp_path):
    file = write_with(leaker, tmp_path / "goroutineleak.prof", 50, "goroutineleak", debug)
    assert answer("goroutines", file, "--kind", "goroutineleak")["total"] == 50
    output = tmp_path / record_of(file)["profiles"][0]["output"]
    assert read(output.read_bytes()).kind == "goroutineleak"


def test_wherever_the_cut_falls_only_whole_goroutines_count():
    count = limits.MIB // len(ONE) + 1
    for shift in range(0, len(ONE), 7):
        text = (b"\n" * shift + ONE * count)[: limits.MIB]
        reading = read(text)
        ((frames, values, _),) = rows(reading.profile)
        assert (frames[-1], values) == ("main.serve", [text.count(ONE)]), shift
        assert [problem.code for problem in reading.problems] == [FormatProblem.CUT_BY_GO]


def test_a_cut_at_another_size_is_still_damage():
    with pytest.raises(DamagedProfile, match="truncated"):
        read(ONE * 9000 + ONE[:60])


def test_a_list_past_the_limit_of_other_profiles_is_read_as_a_stream():
    one = ONE.replace(b"/src/", b"/" + b"long/" * 140)
    thousand = gzip.compress(one * 1000, 1)
    assert len(one) * 100_000 > 280_000_000 > limits.PROFILE_BYTES
    tracemalloc.start()
    try:
        reading = read(Content([thousand] * 100))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (totals(reading.profile), reading.problems) == ([100_000], ())
    assert peak < 30 * limits.MIB


def one_sample_each(debug2):
    """The goroutines of that text as CockroachDB's stacks.pprof has them."""
    profile = read(debug2).profile
    index, groups, number = Strings(profile).index, rows(profile), 7000
    stacks = [list(sample.location_id) for sample in profile.sample]
    del profile.sample[:]
    for stack, (_, (count,), labels) in zip(stacks, groups):
        for _ in range(count):
            number += 1
            added = profile.sample.add(location_id=stack, value=[1])
            added.label.add(key=index("job"), str=index("backup"))
            added.label.add(key=index("go::goroutine"), num=number)
            added.label.add(key=index("go::goroutine_created_by"), num=number - 1)
            added.label.add(key=index("go::goroutine_state"), str=index(labels["state"]))
            added.label.add(key=index("go::goroutine_wait_minutes"), num=labels.get("wait", 0))
    return profile


def test_cockroachdbs_stacks_pprof_gives_the_result_of_the_text(tmp_path):
    debug2 = (SAMPLES / "goroutine-debug2.txt").read_bytes() + b"\n" + ONE * 3
    profile = one_sample_each(debug2)
    (tmp_path / "text/nodes/1").mkdir(parents=True)
    (tmp_path / "text/nodes/1/stacks.txt").write_bytes(debug2)
    profiles.write(tmp_path / "new/nodes/1/stacks.pprof", profile)
    for node in "12":
        snapshot = f"new/nodes/{node}/goroutines/goroutine_dump.2026-01-02T03_04_05.000.8.pb.gz"
        profiles.write(tmp_path / snapshot, profile)

    def groups(found):
        keys = ("count", "states", "longest_wait_minutes", "stack")
        return [[group[key] for key in keys] for group in found["nodes"][0]["groups"]]

    found = answer("goroutines", tmp_path / "new")
    assert groups(found) == groups(answer("goroutines", tmp_path / "text"))
    assert counted(found) == {"1": "nodes/1/stacks.pprof", "2": snapshot.removeprefix("new/")}
    for group in found["nodes"][0]["groups"]:
        assert group["labels"] == [{"count": group["count"], "labels": {"job": "backup"}}]
    assert {row["kind"] for row in record_of(tmp_path / "new")["profiles"]} == {"goroutine"}

    symbolize("ticket", tmp_path / "new", "--redact", "-o", tmp_path / "ticket.zip")
    assert groups(answer("goroutines", tmp_path / "ticket.zip")) == groups(found)


def test_goroutines_whose_texts_all_differ_still_add_up(monkeypatch):
    monkeypatch.setattr(goroutines, "_MOST_HELD_BYTES", 1)
    ancestor = b"[originating from goroutine %d]:\n\n"
    text = b"".join(ONE[:-1] + ancestor % number for number in range(3_000))
    ((_, values, _),) = rows(read(text).profile)
    assert values == [3_000]
