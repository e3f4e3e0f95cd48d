"""The benchmark's own checks: that they can fail, and that its inputs repeat."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks import answers, dumps, measure
from benchmarks.findings import TIMES, Findings
from benchmarks.link import held_to
from benchmarks.programs import Program
from benchmarks.server import serving
from benchmarks.tools import BenchmarkError
from symbolize_app.binary.frames import Frame
from tests.support.servers import get
from tests.support.tools import require

PROGRAM = Program("server", "ab" * 20, Path(__file__), Path(__file__))
CHAIN = (Frame("inner", "a.c", 1), Frame("outer", "b.c", 2))
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize(
    ("found", "kind"),
    [
        ((CHAIN[0]._replace(linkage_name="other"), CHAIN[1]), "in a name"),
        ((CHAIN[0], CHAIN[1]._replace(file="c.c")), "in a file"),
        ((CHAIN[0], CHAIN[1]._replace(line=3)), "in a line"),
        (CHAIN[1:], "in depth"),
        ((), "unnamed"),
    ],
)
def test_a_wrong_answer_fails_the_check(found, kind):
    expected = {1: CHAIN, 2: CHAIN}
    assert answers.compare(expected, [expected]).right
    agreement = answers.compare(expected, [expected, {1: CHAIN, 2: found}])
    assert not agreement.right
    assert str(agreement) == f"75.00% (1 {kind})"


def test_the_loose_check_forgives_a_scope_and_a_suffix_but_no_other_name():
    expected = {1: (Frame("_ZN1a1fEv.cold", "a.cc", 1),)}
    assert answers.compare_loosely(expected, [{1: (Frame("f", "a.cc", 1),)}]).right
    assert not answers.compare_loosely(expected, [{1: (Frame("_ZN1a1gEv", "a.cc", 1),)}]).right


def test_no_output_fails_the_check():
    assert not answers.compare({1: CHAIN}, []).right


def test_a_profile_left_bare_fails_the_check(tmp_path):
    (path,) = dumps.write_dump(tmp_path, PROGRAM, [1, 2], pods=1).glob("profiles/*")
    assert answers.compare({1: CHAIN, 2: CHAIN}, [answers.from_profile(path)]).share == 0


@pytest.mark.parametrize(
    ("value", "right", "verdict"),
    [(11, True, "yes"), (9, True, "**no**"), (11, False, "**no**: wrong answers")],
)
def test_a_target_is_met_only_by_right_answers(value, right, verdict):
    findings = Findings()
    findings.at_least("Faster", 10, value, TIMES, right)
    assert f"| Faster | at least 10x | {value}.00x | {verdict} |" in str(findings)
    assert findings.all_met == (verdict == "yes")


def test_dumps_are_seeded_and_shaped_as_documented(tmp_path):
    addresses = dumps.choose(range(100_000), 10_000, dumps.SEED)
    assert addresses == dumps.choose(range(100_000), 10_000, dumps.SEED)
    first, second = sorted(dumps.write_dump(tmp_path / "a", PROGRAM, addresses, 2).glob("*/*"))
    (again,) = dumps.write_dump(tmp_path / "b", PROGRAM, addresses, 1).glob("*/*")
    assert again.read_bytes() == first.read_bytes() != second.read_bytes()

    stacks, others = ([s.location_id for s in answers.load(p).sample] for p in (first, second))
    assert len(stacks) == 3000
    assert (min(map(len, stacks)), max(map(len, stacks))) == (20, 60)
    assert len({location for stack in stacks for location in stack}) == 10_000
    assert len({stack[-1] for stack in stacks + others}) == 1


@needs_proc
def test_memory_is_added_up_over_the_process_tree():
    child = "import time; held = b'x' * 50_000_000; time.sleep(1.5)"
    parent = (
        "import subprocess, sys\n"
        f"for child in [subprocess.Popen([sys.executable, '-c', {child!r}]) for _ in range(2)]:\n"
        "    child.wait()"
    )
    cost, _ = measure.run([sys.executable, "-c", parent], {})
    assert cost.own_peak_bytes < 50_000_000 < cost.peak_bytes / 2


@needs_proc
def test_a_command_that_fails_is_not_a_measurement():
    with pytest.raises(BenchmarkError, match="exit code 1: no luck"):
        measure.run([sys.executable, "-c", "raise SystemExit('no luck')"], {})


def test_the_slow_link_is_shared_by_its_connections():
    require("nginx", "/usr/sbin/nginx")
    content = PROGRAM.debug.read_bytes()
    with serving(PROGRAM) as server, held_to(8 * len(content) / 0.1, server) as slow:
        began = time.monotonic()
        with ThreadPoolExecutor(3) as threads:
            bodies = threads.map(get, [f"{slow.url}/buildid/{PROGRAM.build_id}/debuginfo"] * 3)
        assert list(bodies) == [content] * 3
        assert time.monotonic() - began > 0.28  # a busy machine can only make it slower


def test_the_server_counts_what_it_sends():
    require("nginx", "/usr/sbin/nginx")
    with serving(PROGRAM) as server:
        body = get(f"{server.url}/buildid/{PROGRAM.build_id}/debuginfo")
        assert len(body) < server.take_bytes_sent() < len(body) + 1000
        assert server.take_bytes_sent() == 0
