"""The rules' edges, on weights that are chosen or drawn from a profiler's own distribution."""

import math
import random

import pytest

from symbolize_app.analysis.findings.growth import Series, start_of_rise
from symbolize_app.dump.manifest import ListedProfile, Manifest
from symbolize_app.dump.paths import MANIFEST
from tests.support.clusters import answer, ask, files, loaded, pods
from tests.support.profiles import named_profile

MIB = 1 << 20
USUAL = {"main;load;copy": 40, "main;cache": 25, "main;other": 3}


def heap(stacks, scale=1):
    return named_profile({stack: int(each * scale * MIB) for stack, each in stacks.items()})


def cluster(folder, *heaps):
    return pods(folder, {f"pod-{number}": each for number, each in enumerate(heaps)})


def found(dump, *options):
    listed = answer("findings", dump, *options)["findings"]
    return [(each["type"], each["nodes"], each["function"]) for each in listed]


def against_usual(folder, odd, *options, peers=3):
    return found(cluster(folder, heap(odd), *(heap(USUAL) for _ in range(peers))), *options)


@pytest.mark.parametrize(
    ("extra", "places"),
    [
        ({"main;retry;copy": 22}, ["retry"]),  # the call site, not the helper that it shares
        ({"main;retry;keep;std::vector::push": 22}, ["keep"]),
        ({"main;retry;key": 12, "main;retry;value": 12}, ["retry"]),
        ({"main;retry;copy": 30, "main;audit;copy": 20}, ["retry"]),
        ({f"main;caller{n};retry;callee{n}": 0.5 for n in range(400)}, ["retry"]),
        ({"main;leader": 6}, []),
        ({"main;cache": 50}, []),  # one more doubling
    ],
)
def test_the_place_of_an_excess(tmp_path, extra, places):
    expected = [("outlier", ["pod-0"], each) for each in places]
    assert against_usual(tmp_path, {**USUAL, **extra}) == expected


def test_own_decides_which_frame_is_the_place(tmp_path):
    odd = {**USUAL, "main;retry;keep": 22}
    assert against_usual(tmp_path, odd, "--own", "main|retry")[0][2] == "retry"


@pytest.mark.parametrize(("scale", "count"), [(1.7, 0), (4, 1), (0.6, 0), (0.2, 0)])
def test_a_node_that_is_bigger_all_over_counts_only_when_it_is_much_bigger(tmp_path, scale, count):
    odd = {stack: each * scale for stack, each in USUAL.items()}
    assert [nodes for _, nodes, _ in against_usual(tmp_path, odd)] == [["pod-0"]] * count


@pytest.mark.parametrize(("extra", "count"), [(12, 0), (30, 1)])
def test_one_peer_is_weak_evidence(tmp_path, extra, count):
    assert len(against_usual(tmp_path, {**USUAL, "main;retry": extra}, peers=1)) == count


def test_nodes_with_one_cause_share_a_finding_even_if_half_have_it(tmp_path):
    leaks = [heap({**USUAL, "main;retry": each}) for each in (22, 30)]
    dump = cluster(tmp_path / "5", *leaks, *[heap(USUAL)] * 3)
    assert found(dump) == [("outlier", ["pod-1", "pod-0"], "retry")]
    assert found(cluster(tmp_path / "4", *leaks, *[heap(USUAL)] * 2)) == found(dump)


def test_the_peers_in_a_large_cluster_come_from_all_over_it(tmp_path):
    dump = cluster(tmp_path, *[heap(USUAL)] * 399, heap({**USUAL, "main;retry": 22}))
    (finding,) = answer("findings", dump)["findings"]
    assert (finding["nodes"], finding["function"]) == (["pod-399"], "retry")
    assert finding["figures"][0]["baseline"] == [f"pod-{n}" for n in range(0, 400, 2)]


def test_a_few_samples_of_a_long_interval_prove_nothing(tmp_path):
    once = {f"main;small{n}": 8 for n in range(4)}
    dump = cluster(tmp_path, heap({**once, "main;retry": 24}), heap(once), heap(once))
    assert found(dump) == []


def test_lines_that_moved_in_another_build_are_not_an_excess(tmp_path):
    def built(build_id, line):
        profile = loaded(heap(USUAL), build_id=build_id * 20)
        for location in profile.location:
            location.line[0].line = line
        return profile

    assert found(cluster(tmp_path, built("aa", 11), *[built("bb", 10)] * 3)) == []


def test_profiles_of_unrelated_programs_are_not_compared(tmp_path):
    assert against_usual(tmp_path, {"main;parse;lex": 60, "main;emit": 20}) == []


def test_a_cut_profile_is_neither_low_nor_a_baseline(tmp_path):
    dump = cluster(tmp_path, *[heap(USUAL)] * 3)
    listed = [
        ListedProfile(f"profiles/pod-{n}.memprof.pprof.gz", f"pod-{n}", "heap", 1, "0" * 64, ())
        for n in (0, 1)
    ]
    (dump / MANIFEST).write_bytes(Manifest(profiles=tuple(listed)).to_bytes())
    cluster(dump, heap({"main;other": 3}), heap({"main;other": 3}))
    report = answer("findings", dump)
    assert report["findings"] == []
    assert [each["node"] for each in report["errors"]] == ["pod-0", "pod-1"]


def test_peers_without_names_are_no_baseline(tmp_path):
    bare = loaded(heap(USUAL), build_id="bb" * 20)
    for location in bare.location[1:3]:
        del location.line[:]
    report = answer("findings", cluster(tmp_path, loaded(heap(USUAL)), bare, bare))
    assert report["findings"] == [] and len(report["errors"]) == 2


@pytest.mark.parametrize(("nanos", "count"), [(55_000, 0), (900_000_000, 0), (20 * 10**9, 1)])
def test_lock_delay_counts_from_a_second(tmp_path, nanos, count):
    delay = ("delay", "nanoseconds")
    profiles = [named_profile({"main;unlock": each}, delay) for each in (nanos, 900, 1000, 1100)]
    dump = files(tmp_path, {f"nodes/{n}/mutex.pprof": each for n, each in enumerate(profiles, 1)})
    assert len(found(dump)) == len(answer("top", dump)["outliers"]) == count


def test_a_node_whose_file_is_damaged_is_missing(tmp_path):
    dump = cluster(tmp_path, b"\x1f\x8b\x08", heap(USUAL), heap(USUAL))
    assert found(dump) == [("missing", ["pod-0"], None)]


def snapshots(*nodes):
    return {
        f"nodes/{node}/heapprof/memprof.{number}.pprof": heap({**USUAL, "main;buffer": weight})
        for node, weights in enumerate(nodes, 1)
        for number, weight in enumerate(weights)
    }


def test_growth_without_times_has_a_rate_per_snapshot(tmp_path):
    (finding,) = answer("findings", files(tmp_path, snapshots([2, 9, 16, 23, 30])))["findings"]
    assert finding["message"] == (
        "The heap in buffer grew from 2.0 MiB to 30.0 MiB on node 1, over 5 snapshots: "
        "7.0 MiB per snapshot."
    )
    assert finding["figures"][0]["per_second"] is None


def test_a_full_buffer_is_no_outlier_where_the_peers_have_filled_it_too(tmp_path):
    teeth = [1, 15, 30] * 3
    assert found(files(tmp_path, snapshots(teeth, *[[*teeth, 1]] * 3))) == []


def poisson(chance, mean):
    return max(round(chance.gauss(mean, math.sqrt(mean))), 0)


def kept(chance, means):
    """Each sampled object stays, so only the increments are noisy."""
    levels = [poisson(chance, means[0])]
    for before, after in zip(means, means[1:]):
        levels.append(levels[-1] + poisson(chance, after - before))
    return levels


def churned(chance, means):
    return [poisson(chance, each) for each in means]


@pytest.mark.parametrize(
    ("draw", "shape", "least", "most"),
    [
        (kept, lambda t, phase: 60 * t, 0.85, 1),
        (kept, lambda t, phase: 600 * max(t - 0.6, 0), 0.85, 1),
        (kept, lambda t, phase: 200 * (1 - math.exp(-5 * t)), 0, 0.02),
        (churned, lambda t, phase: 100 * min(t, 0.6), 0, 0.02),
        (churned, lambda t, phase: 100, 0, 0.01),
        (churned, lambda t, phase: 100 * ((2.3 * t + phase) % 1), 0, 0.02),
    ],
    ids=["leak", "late leak", "cache", "warm-up", "steady", "sawtooth"],
)
def test_how_often_a_shape_counts_as_growth(draw, shape, least, most):
    chance, rises = random.Random(1), 0
    for _ in range(300):
        count, phase = chance.choice((9, 20, 50)), chance.random()
        samples = draw(chance, [shape(n / (count - 1), phase) for n in range(count)])
        rises += start_of_rise(Series(range(count), samples), 16, 1) is not None
    assert least <= rises / 300 <= most


def test_text_from_the_dump_stays_text(tmp_path):
    name = "a`b'<i>\x1b[2J"
    dump = cluster(tmp_path / "d", heap({**USUAL, f"main;{name}": 22}), *[heap(USUAL)] * 3)
    terminal, summary = ask("findings", dump).out, ask("ticket", dump, "-o", tmp_path / "t.zip").out
    assert "\x1b" not in terminal + summary
    assert r"in `` a`b'<i>\x1b[2J ``," in summary


def test_a_series_less_a_warm_up_may_start_below_zero():
    assert start_of_rise(Series(range(5), [-80, -60, -40, -20, -1]), 16, 1) == 0
