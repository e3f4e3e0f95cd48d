"""The general rule says which files are one process, in layouts that have no code of their own."""

import random
import shutil
import time

import pytest

from symbolize_app.analysis import selection
from symbolize_app.dump.discover import discover
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.model import Strings
from tests.support import profiles
from tests.support.clusters import answer, ask, files
from tests.support.fixtures import FIXTURES
from tests.support.placing import peers_in, run_of
from tests.support.questions import counted, errors, totals

CASES, LAYOUTS = FIXTURES / "cases", FIXTURES / "layouts"
START, MIB = 1_767_322_800, 1 << 20
REPLICA = "mzabc-cluster-u1-replica-u{}-gen-1-{}"
# Each string is one role's nodes. Every other case has the folders under nodes/, or one log.
PEERS = {
    "layout-consul": ["consul"],
    "layout-minio": [" ".join(f"minio{n}.example.test:9000" for n in range(4))],
    "layout-nomad": [" ".join(f"srv{n}.global" for n in range(4))],
    "layout-tidb-dashboard": [" ".join(f"tidb_192.0.2.{n}_4000" for n in range(1, 5))],
    "logs-must-gather": ["web-0 web-1"],
    "logs-troubleshoot": ["web-0 web-1"],
    "mz-oomkilled": [" ".join(REPLICA.format(1, n) for n in range(4))],
    "mz-single-pod-replicas": [" ".join(REPLICA.format(n, 0) for n in range(1, 5))],
    "mongo-crash": ["mongod"],
    "pg-heap": ["jeprof.21932"],
    "prom-single": ["dump"],
    "weed-healthy": ["filer", "master", "volume-1 volume-2 volume-3"],
}


def go_heap(process, second, mebibytes, load_address=0):
    """Each process allocated its own amounts at start-up, as real sampling gives."""
    chance = random.Random(process)
    sizes = {f"main.main;main.setUp{n}": chance.randrange(MIB, 9 * MIB) for n in range(6)}
    profile = profiles.named_profile({**dict.fromkeys(sizes, 0), "main.main;main.keep": 1})
    strings = Strings(profile)
    profile.sample[-1].value[0] = mebibytes * MIB
    profile.sample_type.add(type=strings.index("alloc_space"), unit=strings.index("bytes"))
    for sample, size in zip(profile.sample, [*sizes.values(), (100 + second) * 100 * MIB]):
        sample.value.append(size)
    for function in profile.function:
        function.filename = strings.index("/src/shop/main.go")
    if load_address:
        profile.mapping.add(id=1, memory_start=load_address, memory_limit=load_address + MIB)
    profile.time_nanos = (START + second) * 10**9 + chance.randrange(10**8)
    return profile


def cpu(second=0):
    profile = profiles.named_profile({"main.main;main.work": 5}, ("cpu", "nanoseconds"))
    profile.time_nanos = (START + second) * 10**9
    return profile


def conflicts(run):
    return [problem.code for problem in run.problems if not problem.node]


@pytest.mark.parametrize("case", sorted(CASES.glob("*/*/dump")), ids=lambda dump: dump.parent.name)
def test_each_known_case_has_its_nodes_and_peers(case):
    folders = " ".join(sorted(folder.name for folder in case.glob("**/nodes/*")))
    with discover([case], pytest.fail) as inputs:
        is_one_log = not inputs.entries and len(inputs.logs) == 1
        nodes = [log.node for log in inputs.logs]
    expected = PEERS.get(case.parent.name, [folders or "server"])
    if is_one_log:
        assert nodes == expected
    else:
        run = run_of(case)
        assert (peers_in(run), conflicts(run)) == (expected, [])


@pytest.mark.parametrize(
    ("bundle", "snapshots"),
    [
        ("kubo-hosts", {"gw1": 1, "gw3": 1}),
        ("kubo-series", {"ipfs": 3}),
        ("pprof-saved", {"ipfs": 3}),
        ("syncthing", {"syncthing-linux-amd64-v2.0.15": 1}),
    ],
)
def test_the_real_bundles_of_other_tools(bundle, snapshots):
    run = run_of(LAYOUTS / bundle)
    assert (peers_in(run), conflicts(run)) == ([" ".join(snapshots)], [])
    for kind in ("heap", "goroutine"):
        series = selection.series_of(run, kind)
        assert {node: len(captures) for node, captures in series.items()} == snapshots
    with discover([LAYOUTS / bundle], pytest.fail) as inputs:
        assert {log.node for log in inputs.logs} <= snapshots.keys()


@pytest.mark.parametrize("name", ["{kind}_{node}", "{node}.{kind}", "{node}/{kind}"])
@pytest.mark.parametrize("kind", ["cpu5s", "profile30s", "cpu30secs", "cpu_30s", "cpu99hz"])
@pytest.mark.parametrize("nodes", [("registry-01", "registry-02"), ("alpha", "beta")])
def test_a_length_beside_the_kind_names_no_node(tmp_path, name, kind, nodes):
    for index, node in enumerate(nodes):
        for word, profile in {"heap": go_heap(index, 0, 1), kind: cpu()}.items():
            profiles.write(tmp_path / f"{name.format(kind=word, node=node)}.pb.gz", profile)
    with discover([tmp_path], pytest.fail) as inputs:
        assert sorted(entry.node for entry in inputs.entries) == sorted(nodes * 2)


def when(style, step):
    moment = time.gmtime(START + 60 * step)
    number = {"n": step + 1, "zero": step, "unix": START + 60 * step}
    return time.strftime(style, moment).format(**number, order=("before", "after")[step > 0])


TIMES = [
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H-%M-%S", "%Y%m%dT%H%M%SZ", "%Y%m%d-%H%M%S", "%Y%m%d%H%M"),
    *("%Y-%m-%d_%H.%M.%S", "%Y-%m-%d %H_%M_%S", "%Y-%m-%dT%H:%M:%S+02:00", "%H:%M:%S", "%H%M%S"),
    *("{unix}", "{unix}000", "{zero:04}", "{n}", "snapshot-{n}", "{order}"),
]
ARRANGEMENTS = [
    *(
        "{node}/{when}/{kind}",
        "{when}/{node}/{kind}",
        "{when}/{kind}/{node}",
        "{kind}/{node}/{when}",
    ),
    *("{node}/{kind}{_}{when}", "{node}/{when}{_}{kind}", "{when}/{node}{_}{kind}"),
    *("{node}{_}{kind}{_}{when}", "{kind}{_}{node}{_}{when}", "{when}{_}{node}{_}{kind}"),
    *(
        "{node}{_}{when}{_}{kind}",
        "nodes/{node}/{kind}{_}{when}",
        "{node}/profiles/{kind}{_}{when}",
    ),
]
NODE_NAMES = [
    ("web-0", "web-1", "web-10"),
    ("alpha", "beta", "gamma"),
    ("db1.prod:6060", "db2.prod:6060", "db3.prod:6060"),
    ("10.0.0.7", "10.0.0.8", "10.0.1.7"),
    ("api-7d9f8b6c5-x2k4p", "api-7d9f8b6c5-9qzrt", "api-5c6b7d8f9-hw2vn"),
    ("cpu-worker-1", "cpu-worker-2", "cpu-worker-3"),
    ("node-01", "node-02", "node-03"),
]


@pytest.mark.parametrize("seed", range(150))
def test_a_renamed_dump_has_the_same_nodes_and_totals_or_says_why_not(seed, tmp_path):
    chance = random.Random(seed)
    nodes = chance.choice(NODE_NAMES)[: chance.choice((1, 3, 3))]
    style, separator = chance.choice(TIMES), chance.choice("-_.")
    top = chance.choice(("", "", "ticket 4711/", "debug-2026-01-02T03-00-00Z/prod/"))
    arrangement = top + chance.choice(ARRANGEMENTS) + chance.choice((".pprof", ".prof", ".pb.gz"))
    heap_word, cpu_word = chance.choice((("heap", "cpu"), ("mem", "cpu"), ("heap", "profile")))
    steps = 2 if style == "{order}" else 3
    for index, node in enumerate(nodes):
        for step in range(steps):
            heap = go_heap(index, 60 * step, 10 * index + step)
            for kind, profile in {heap_word: heap, cpu_word: cpu(60 * step)}.items():
                path = arrangement.format(node=node, when=when(style, step), kind=kind, _=separator)
                files(tmp_path, {path: profile})

    run = run_of(tmp_path)
    heaps = selection.cluster_of(run, "heap")
    found = {heap.node: heap.total(heaps.sample_type()) // MIB for heap in heaps.nodes}
    expected = {node: 10 * index + steps - 1 for index, node in enumerate(nodes)}
    is_right = found == expected and len(run.nodes) == len(nodes) and len(peers_in(run)) == 1
    assert is_right or conflicts(run), (path, found, list(run.nodes))


@pytest.mark.parametrize(
    ("name", "is_one_process", "seconds", "nodes", "conflict"),
    [
        ("heap{}.pprof", True, 60, 1, None),
        ("heap ({}).pprof", True, 60, 1, None),
        ("heap.pprof.{}", True, 60, 1, None),
        ("{}/heap.pprof", True, 60, 1, None),
        ("{}/heap.pprof", False, 0, 3, None),
        ("web-{}.pprof", False, 0, 3, None),
        ("web-{}.pprof", False, 60, 3, None),
        ("web-{}.pprof", True, 60, 1, DumpProblem.TAKEN_AS_SNAPSHOTS),
        ("heap{}.pprof", False, 0, 3, DumpProblem.TAKEN_AS_NODES),
        ("heap_000{}.pprof", False, 60, 1, DumpProblem.MIXED_SNAPSHOTS),
        ("2026-01-02T03-0{}-00Z/heap.pprof", False, 60, 1, DumpProblem.MIXED_SNAPSHOTS),
        ("day-{}-of-3/heap.pprof", True, 60, 3, DumpProblem.COUNTED_TWICE),
    ],
)
def test_content_decides_what_names_leave_open(
    name, is_one_process, seconds, nodes, conflict, tmp_path
):
    for number in (1, 2, 3):
        process = 1 if is_one_process else number
        heap = go_heap(process, seconds * number, number, 0x5600_0000_0000 + (process << 24))
        files(tmp_path, {name.format(number): heap})
    run = run_of(tmp_path)
    assert (len(run.nodes), conflicts(run)) == (nodes, [conflict] if conflict else [])


def test_a_conflict_names_the_files_and_following_its_advice_settles_it(tmp_path):
    heaps = {"monday/heap.pprof": go_heap(1, 0, 5), "tuesday/heap.pprof": go_heap(1, 60, 7)}
    ((_, message),) = errors(answer("top", files(tmp_path / "a", heaps)))
    assert message.startswith("monday/heap.pprof and tuesday/heap.pprof are added up as two nodes")
    moved = files(tmp_path / "b", {f"nodes/web/{path}": heap for path, heap in heaps.items()})
    found = answer("top", moved)
    assert (totals(found), errors(found)) == ({"web": 7 * MIB}, [])


@pytest.mark.parametrize(
    "names",
    [
        ("heap_start", "heap_mid", "heap_later", "heap_end"),
        ("heap Dec 29 9.41 AM", "heap Dec 29 5.41 PM", "heap Dec 30 1.07 PM"),
    ],
)
@pytest.mark.parametrize("is_one_process", [True, False])
def test_freely_named_files_of_one_process_are_its_series(names, is_one_process, tmp_path):
    for step, name in enumerate(names):
        process = 1 if is_one_process else step
        heap = go_heap(process, 60 * step, step + 1, 0x5600_0000_0000 + (process << 24))
        files(tmp_path, {f"{name}.pprof": heap})
    run = run_of(tmp_path)
    series = [[heap.path for heap in own] for own in selection.series_of(run, "heap").values()]
    assert (series == [[f"{name}.pprof" for name in names]]) == is_one_process
    if is_one_process:
        assert conflicts(run) == [DumpProblem.TAKEN_AS_SNAPSHOTS]


def test_a_copy_of_a_nodes_folder_is_not_added_in_silence(tmp_path):
    files(tmp_path, {f"web-{n}/heap.pprof": go_heap(n, 0, 5) for n in range(8)})
    shutil.copytree(tmp_path / "web-7", tmp_path / "saved")
    assert conflicts(run_of(tmp_path)) == [DumpProblem.COUNTED_TWICE]


def test_a_time_in_the_path_wins_over_the_profiles_own(tmp_path):
    heaps = {"20260102T0301.pprof": go_heap(1, 60, 1), "20260102T0302.pprof": go_heap(1, 0, 2)}
    assert list(totals(answer("top", files(tmp_path, heaps))).values()) == [2 * MIB]


def test_words_of_order_make_a_series(tmp_path):
    files(tmp_path, {"core-1st-heap.pprof": {"f": 1}, "core-2nd-heap.pprof": {"f": 2}})
    files(tmp_path, {"db-heap.pprof": {"f": 3}, "db-heap-after.pprof": {"f": 4}})
    files(tmp_path, {"web-heap.pprof": {"f": 5}, "web-heap-before.pprof": {"f": 6}})
    assert totals(answer("top", tmp_path)) == {"core": 2, "db": 4, "web": 5}


def test_folders_that_are_named_apart_are_one_series(tmp_path):
    files(tmp_path, {"before/web.pprof": {"f": 1}, "after/web.pprof": {"f": 2}})
    assert totals(answer("top", tmp_path / "before", tmp_path / "after")) == {"web": 2}


def test_a_kind_without_a_word_joins_its_node_but_a_second_heap_does_not(tmp_path):
    wall = profiles.named_profile({"f": 1}, ("wall", "nanoseconds"))
    heaps = {name: {"f": 1} for name in ("web-heap.pprof", "web-canary.pprof", "db/heap.pprof")}
    files(tmp_path, {**heaps, "web-wall.pprof": wall, "db/fgprof.pprof": wall})
    assert list(run_of(tmp_path).nodes) == ["db", "web", "web-canary"]


@pytest.mark.parametrize(
    "nodes",
    [
        {"prod-server1.heap.pprof": "prod-server1", "prod-server2.cpu.pprof": "prod-server2"},
        {"post/heap.pprof": "post", "user/heap.pprof": "user", "data/heap.pprof": "data"},
        {"heap-data-0.pprof": "data-0", "data-1.pprof": "data-1", "new-2/heap.pprof": "new-2"},
        {"front-end.pprof": "front-end", "back-end.pprof": "back-end"},
        {"profile-api-0.heap.pprof": "profile-api-0", "block-store-0.heap.pprof": "block-store-0"},
        {"heap-6060.pprof": "6060", "heap-6061.pprof": "6061"},
        {"h1/db/heap.pprof": "h1/db", "h1/api/heap.pprof": "h1/api", "h2/db/heap.pprof": "h2/db"},
    ],
)
def test_different_names_are_nodes_and_stay_whole(nodes, tmp_path):
    with discover([files(tmp_path, {path: {"f": 1} for path in nodes})], pytest.fail) as inputs:
        assert {entry.path: entry.node for entry in inputs.entries} == nodes


def test_a_leak_in_timed_folders_or_numbered_files_is_growth(tmp_path):
    for step in range(5):
        heap = go_heap(1, 60 * step, 30 + 25 * step)
        files(tmp_path / "timed", {f"2026-01-02T03-0{step}-00Z/heap.prof": heap})
        files(
            tmp_path / "numbered", {f"a/{kind}_000{step}.prof": heap for kind in ("heap", "allocs")}
        )
    for dump in tmp_path.iterdir():
        assert answer("top", dump)["total"] == 130 * MIB
        assert [found["type"] for found in answer("findings", dump)["findings"]] == ["growth"]
        assert [len(series) for series in selection.series_of(run_of(dump), "heap").values()] == [5]


def test_a_snapshot_of_goroutines_takes_its_waits_from_the_text_of_that_moment(tmp_path):
    node = CASES / "real/prom-healthy/dump/nodes/p1"
    for step in range(3):
        for level, name in ((1, "stacks_with_labels.txt"), (2, "stacks.txt")):
            files(tmp_path, {f"goroutine-debug{level}_000{step}.txt": (node / name).read_bytes()})
    ((*series,),) = selection.series_of(run_of(tmp_path), "goroutine").values()
    assert [capture.path for capture in series] == [
        f"goroutine-debug1_000{n}.txt" for n in range(3)
    ]
    states = [ask("goroutines", dump).out.count("select") for dump in (tmp_path, node)]
    assert states[0] == states[1] > 0


def test_gos_heap_and_the_c_heap_are_two_series(tmp_path):
    dump = tmp_path / "dump"
    for step in range(3):
        at = f"2026-01-02T03_0{step}_00.000.{step}"
        files(dump, {f"nodes/1/heapprof/memprof.{at}.pprof": go_heap(1, 60 * step, 36 + step)})
        native = profiles.named_profile({"main;GEOSBuffer": (step + 1) << 30})
        files(dump, {f"nodes/1/heapprof/jeprof.{at}.jeprof": native})
    assert ask("ticket", dump, "--redact", "-o", tmp_path / "ticket.zip").code == 0
    for source in (dump, tmp_path / "ticket.zip"):
        assert answer("top", source)["total"] == 38 * MIB
        assert answer("top", source, "--kind", "native-heap")["total"] == 3 << 30
    (growth,) = answer("findings", dump)["findings"]
    assert (growth["type"], growth["kind"], growth["function"]) == ("growth", "heap", "GEOSBuffer")
    assert counted(answer("top", dump, "--at", "first"))["1"].endswith("03_00_00.000.0.pprof")


@pytest.mark.parametrize(
    ("profile", "logs"),
    [
        (
            "{}/heap.pprof",
            {
                "web-1/logs/server.log": "web-1",
                "web-1/gc.log.2.gz": "web-1",
                "logs/web-2.log": "web-2",
            },
        ),
        ("{}.heap.pprof", {"logs/web-1-app.log": "web-1", "logs/web-10.log": "web-10"}),
        (
            "heap-{}.prod:6060.pprof",
            {"web-1.log": "web-1.prod:6060", "web-2/0.log": "web-2.prod:6060"},
        ),
        ("gops-{}-heap.pprof", {"logs-web-1-20260102-030405.log": "gops-web-1"}),
        ("{}.pprof", {"pods/db-0/app.log": "db-0", "pods/db-0/proxy-previous.log": "db-0"}),
        ("{}.pprof", {"a/server.log": "a", "a/gc.log": "a", "b/server.log": "b"}),
        ("{}.pprof", {"db-2026-01-02.log": "db", "db-2026-01-03.log": "db", "db.log.1": "db"}),
    ],
)
def test_whose_a_log_is(profile, logs, tmp_path):
    files(tmp_path, {profile.format(node): {"f": 1} for node in ("web-1", "web-2")})
    with discover([files(tmp_path, dict.fromkeys(logs, "started\n"))], pytest.fail) as inputs:
        assert {log.path: log.node for log in inputs.logs} == logs


def test_the_dump_tools_own_log_is_no_node_but_a_peers_log_is(tmp_path):
    files(tmp_path, {"web-1.pprof": {"f": 1}, "web-2.pprof": {"f": 1}})
    files(tmp_path, dict.fromkeys(("collector.log", "web-3.log"), "started\n"))
    assert peers_in(run_of(tmp_path)) == ["web-1 web-2 web-3"]
    assert answer("top", tmp_path)["absent"] == ["web-3"]


def placed_cpu_profiles(folder, seconds_by_name):
    for name, second in seconds_by_name.items():
        profiles.write(folder / f"{name}.cpu.pb.gz", cpu(second))
    with discover([folder], pytest.fail) as inputs:
        return {entry.node for entry in inputs.entries}, conflicts(inputs)


@pytest.mark.parametrize("style", ["{step}.{host}", "{host}.{step}"])
@pytest.mark.parametrize("hosts", [{"10.0.1.7"}, {"10.0.1.7", "10.0.1.8"}])
def test_a_counter_joined_to_an_address_by_a_dot_is_no_part_of_it(tmp_path, style, hosts):
    names = {style.format(step=n, host=h): 60 * n + int(h[-1]) for n in (3, 4, 10) for h in hosts}
    assert placed_cpu_profiles(tmp_path, names) == (hosts, [DumpProblem.TAKEN_AS_SNAPSHOTS])


@pytest.mark.parametrize(("host", "apart"), [("10.0.1.7", 1), ("203.0.113.7", 60)])
def test_a_counter_that_may_be_part_of_an_address_is_reported(tmp_path, host, apart):
    nodes, said = placed_cpu_profiles(tmp_path, {f"{n}.{host}": apart * n for n in (3, 4, 5)})
    assert (len(nodes), said) == (3, [DumpProblem.COUNTED_TWICE])
