"""The rules' edges, on weights that are chosen or drawn from a profiler's own distribution."""

import json
import math
import random
import shlex

import pytest

from symbolize_app.analysis.findings.growth import Series, start_of_rise
from symbolize_app.dump.manifest import ListedProfile, Manifest
from symbolize_app.dump.paths import MANIFEST
from symbolize_app.profile.model import Strings
from tests.support.clusters import answer, ask, files, loaded, pods, put
from tests.support.profiles import named_profile
from tools import pods as objects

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


def test_a_peer_whose_noise_ends_high_does_not_join_a_node_that_grows(tmp_path):
    growing, noisy = [100 + 30 * step for step in range(8)], [80, 120, 85, 115, 120, 80, 100, 118]
    (finding,) = answer("findings", files(tmp_path, snapshots(growing, noisy)))["findings"]
    assert (finding["type"], finding["nodes"]) == ("growth", ["1"])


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


def rows_of(finding):
    return [(row["depth"], row["function"], row["weight"] // MIB) for row in finding["breakdown"]]


def test_two_leaks_through_one_helper_are_rows_of_one_finding(tmp_path):
    odd = {**USUAL, "main;retry;copy": 30, "main;audit;copy": 20}
    (finding,) = answer("findings", cluster(tmp_path, heap(odd), *[heap(USUAL)] * 3))["findings"]
    rows = [row for row in rows_of(finding) if row[1] != "main"]
    assert [row[1:] for row in rows] == [("retry", 30), ("copy", 30), ("audit", 20), ("copy", 20)]


def test_rows_are_exact_where_the_tree_comes_from_a_sample_of_the_stacks(tmp_path):
    chance = random.Random(1)
    stacks = {f"main;{'ab'[n % 2]};leaf{n}": chance.randrange(1, MIB) for n in range(3000)}
    (summary,) = answer("findings", pods(tmp_path, {"pod": stacks}))["summary"]
    weights = {row["function"]: row["weight"] for row in summary["breakdown"]}
    under = {name: sum(w for s, w in stacks.items() if f";{name};" in s) for name in "ab"}
    assert weights == {"main": sum(stacks.values()), **under}


def test_cpu_samples_on_other_inlined_lines_of_one_loop_are_no_excess(tmp_path):
    def looping(inlined):
        profile = named_profile({"main;checksum": 380, "main": 8}, ("samples", "count"))
        profile.function.add(id=9, name=Strings(profile).index(inlined))
        lines = profile.location[1].line
        lines[0].function_id = 9
        lines.add(function_id=2)
        return profile

    leaves = ("rotate", "mix", "mix", "mix")
    dump = files(tmp_path, {f"nodes/{n}/cpu.pprof": looping(e) for n, e in enumerate(leaves, 1)})
    assert found(dump) == []


def test_sampling_more_often_does_not_make_an_excess_of_cpu_outrank_one_of_heap(tmp_path):
    def cpu(milliseconds):
        profile = named_profile({"main;find": milliseconds * 10**6}, ("cpu", "nanoseconds"))
        profile.period_type.CopyFrom(profile.sample_type[0])
        profile.period = 250_000
        return profile

    for node, (milliseconds, extra) in enumerate([(900, 120), (60, 0), (60, 0)], 1):
        put(tmp_path / f"nodes/{node}/cpu.pprof", cpu(milliseconds))
        put(tmp_path / f"nodes/{node}/heap.pprof", heap({**USUAL, "main;retry": extra}))
    (finding,) = answer("findings", tmp_path)["findings"]
    assert [sign["kind"] for sign in (finding, *finding["also"])] == ["heap", "cpu"]


def test_no_row_has_much_less_than_the_rows_under_it(tmp_path):
    peer = heap({"main;serve;read": 60, "main;idle": 5})
    odd = heap({"main;serve;store;keep": 90, "main;serve;store;index": 70, "main;idle": 5})
    (finding,) = answer("findings", cluster(tmp_path, odd, peer, peer, peer))["findings"]
    rows = [(row["function"], row["weight"] >> 20, row["depth"]) for row in finding["breakdown"]]
    assert rows == [("store", 160, 0), ("keep", 90, 1), ("index", 70, 1)]


def test_a_long_path_reaches_its_leaf_although_the_peers_are_heavier_beside_it(tmp_path):
    path = ";".join(f"step{depth}" for depth in range(12))
    peer, odd = heap({f"{path};read": 40}), heap({f"{path};keep": 200})
    assert found(cluster(tmp_path, odd, peer, peer, peer)) == [("outlier", ["pod-0"], "keep")]


def test_a_frozen_node_comes_before_a_heavy_one(tmp_path):
    dump = cluster(tmp_path, heap({**USUAL, "main;retry": 22}), *[heap(USUAL)] * 3)
    put(dump / "tracing.log", "WARN Failed to spawn port forwarder for pod pod-9: timed out\n")
    assert found(dump) == [("missing", ["pod-9"], None), ("outlier", ["pod-0"], "retry")]


def goroutine(number, state, *calls):
    body = "".join(f"{name}(0x1)\n\t/src/{name[-4:]}.go:7 +0x2a\n" for name in calls)
    return f"goroutine {number} [{state}]:\n{body}\n"


def test_a_long_write_to_a_file_is_blocked_and_other_long_calls_are_not(tmp_path):
    text = goroutine(1, "syscall, 900 minutes", "os/signal.signal_recv", "os/signal.loop")
    text += goroutine(2, "syscall, 900 minutes", "syscall.read", "os.(*File).Read", "main.stdin")
    text += goroutine(3, "syscall, 300 minutes", "syscall.write", "os.(*File).Write", "main.flush")
    (finding,) = answer("findings", put(tmp_path / "stacks.txt", text))["findings"]
    assert (finding["type"], finding["function"]) == ("blocked", "main.flush")
    assert "1 goroutine" in finding["message"] and "a write to a file" in finding["message"]


def test_what_could_not_be_checked_is_said_with_its_node_and_reason(tmp_path):
    few = named_profile({"main;work": 21}, ("samples", "count"))
    dump = files(tmp_path / "few", {f"nodes/{n}/cpu.pprof": few for n in (1, 2, 3)})
    said = " ".join(ask("findings", dump).out.split())
    assert "No findings. Not checked: cpu of nodes 1, 2 and 3 (too few samples)" in said

    whole = goroutine(1, "select", "main." + "serve" * 1500) * 3
    dump = files(tmp_path / "cut", {f"nodes/{n}/stacks.txt": whole for n in (1, 2, 3)})
    one = goroutine(1, "select", *["main." + "serve" * 1500] * 90)
    put(dump / "nodes/2/stacks.txt", (one * (1 + 64 * MIB // len(one)))[: 64 * MIB])
    said = " ".join(ask("findings", dump).out.split())
    assert "Checked: 2 nodes against their peers; the waits for locks on 2 nodes" in said
    assert "goroutine of node 2 (the profile is cut)" in said


def test_the_command_of_a_finding_in_a_closure_shows_that_closure_alone(tmp_path):
    usual = {"main.main;example.com/a/web.Serve.func1.1": 40}
    odd = {**usual, "main.main;example.com/a/db.Open.func1.1": 30}
    dump = cluster(tmp_path, heap(odd), *[heap(usual)] * 3)
    (finding,) = answer("findings", dump)["findings"]
    words = shlex.split(finding["command"])
    rows = answer(*words[words.index("top") :])["functions"]
    assert [(row["name"], row["flat"]) for row in rows] == [(finding["function"], 30 * MIB)]


def test_a_node_near_its_limit_leads_with_that_and_says_what_the_heap_leaves_out(tmp_path):
    heaps = {"db-0": heap({**USUAL, "main;retry": 22}), "db-1": heap(USUAL), "db-2": heap(USUAL)}
    dump = pods(tmp_path, heaps)
    put(dump / "pods/db-0.json", json.dumps(objects.pod("db-0", objects.container(limit="1Gi"))))
    metrics = (
        f"# TYPE process_resident_memory_bytes gauge\nprocess_resident_memory_bytes {1000 * MIB}\n"
    )
    put(dump / "prom_metrics/db-0.metrics.txt", metrics)
    (finding,) = answer("findings", dump)["findings"]
    assert [sign["type"] for sign in (finding, *finding["also"])] == ["memory_limit", "outlier"]
    assert "1,000.0 MiB resident, 98% of its memory limit of 1.0 GiB" in finding["message"]
    assert [caveat["code"] for caveat in finding["caveats"]] == ["heap-under-rss"]


@pytest.mark.parametrize(
    ("frames", "own"),
    [
        (  # Go without modules, as Debian builds it
            {
                "main.main": "github.com/a/shop/cmd/shop/main.go",
                "github.com/a/shop/external/pay.Charge": "github.com/a/shop/external/pay/a.go",
                "github.com/a/kit/log.Print": "github.com/a/kit/log/log.go",
            },
            "github.com/a/shop/external/pay.Charge",
        ),
        ({"DB::run": "/b/src/run.cc", "Poco::copy": "/b/contrib/poco/copy.cc"}, "DB::run"),
        ({"DB::run": "/b/src/run.cc", "DB::sort": "/b/src/external/sort.cc"}, "DB::sort"),
        ({"mz_a::run": "", "mz_b::build": "", "timely::step": ""}, "mz_b::build"),
    ],
)
def test_own_code_is_judged_by_what_the_program_shares(tmp_path, frames, own):
    profile = named_profile({tuple(frames): 1})
    for function, file in zip(profile.function, frames.values()):
        function.filename = Strings(profile).index(file)
    assert (
        answer("top", pods(tmp_path, {"a": profile}), "--own-code")["functions"][0]["name"] == own
    )
