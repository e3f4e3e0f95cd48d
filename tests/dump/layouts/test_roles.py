"""Which nodes are peers: by their names, their programs, their goroutines and --peers."""

import shutil

import pytest

from symbolize_app.analysis import selection
from tests.support import apps, profiles
from tests.support.cli import symbolize
from tests.support.clusters import answer, ask, files
from tests.support.fixtures import FIXTURES
from tests.support.placing import peers_in, run_of

REAL = FIXTURES / "cases/real"
MIB = 1 << 20


def outliers(*args):
    return [outlier["node"] for outlier in answer("top", *args)["outliers"]]


@pytest.mark.parametrize(
    "roles",
    [
        ["alpha beta gamma"],
        ["filer", "master", "volume-1 volume-2"],
        ["filer-0", "master-0", "volume-0"],
        ["api-5c6b7d8f9-hw2vn api-7d9f8b6c5-x2k4p", "cache-b7x2k cache-qzr9t"],
        ["db-a db-b", "web-us-east-1a web-us-east-1b"],
        ["10.0.0.1:6060 10.0.0.2:6060 10.0.1.1:6061"],
        ["i-0abc123def456 i-0fed654cba321"],
    ],
)
def test_names_that_differ_in_a_number_are_one_role(roles, tmp_path):
    files(tmp_path, {f"{node}/heap.pprof": {"f": 1} for node in " ".join(roles).split()})
    assert peers_in(run_of(tmp_path)) == roles


def test_a_folder_above_the_nodes_can_be_their_role(tmp_path):
    nodes = ("server/n1", "server/n2", "client/n3", "client/n4")
    files(tmp_path, {f"{node}/heap.pprof": {"f": 1} for node in nodes})
    assert peers_in(run_of(tmp_path)) == ["n1 n2", "n3 n4"]


@pytest.mark.parametrize(
    ("case", "names", "roles"),
    [
        ("weed-healthy", "ant bee cat dog elk", ["ant", "bee", "cat dog elk"]),
        ("etcd-watch", "ant bee cat", ["ant bee cat"]),
        ("etcd-healthy-leader", "leader follower-1 follower-2", ["follower-1 follower-2 leader"]),
        ("promdeb-regex", "eu-west-1 us-east-1 us-west-1", ["eu-west-1 us-east-1 us-west-1"]),
    ],
)
def test_goroutines_decide_where_names_do_not(case, names, roles, tmp_path):
    for folder, name in zip(sorted((REAL / case / "dump/nodes").iterdir()), names.split()):
        shutil.copytree(folder, tmp_path / name)
    assert peers_in(run_of(tmp_path)) == roles


def test_two_programs_are_never_peers(tmp_path):
    for node, program in {"1": "api", "2": "api", "3": "db"}.items():
        heap = profiles.named_profile({"f": 1})
        heap.mapping.add(id=1, filename=len(heap.string_table))
        heap.string_table.append(f"/bin/{program}".encode())
        files(tmp_path, {f"nodes/{node}/heap.pprof": heap})
    assert peers_in(run_of(tmp_path)) == ["1 2", "3"]


def test_idle_nodes_with_no_samples_are_peers_of_the_busy_one():
    cluster = selection.cluster_of(run_of(REAL / "weed-stripped/dump"), "cpu")
    assert [len(group) for group in cluster.peer_groups()] == [3]


def test_peers_decides_and_is_kept_by_packing_and_by_a_ticket(tmp_path):
    sizes = {"eu-a1": 100, "eu-b2": 100, "eu-c3": 900, "us-a1": 900, "us-b2": 900, "odd": 5}
    dump = files(tmp_path / "dump", {f"{n}/heap.pprof": {"f": s * MIB} for n, s in sizes.items()})
    assert outliers(dump, "--peers", "^(eu|us)-") == ["eu-c3"] != outliers(dump)

    packed = symbolize("pack", dump, "--peers", "^(eu|us)-", "--app", apps.app())
    assert packed.returncode == 0
    assert peers_in(run_of(dump)) == ["eu-a1 eu-b2 eu-c3", "odd", "us-a1 us-b2"]
    assert peers_in(run_of(dump, flags=["--peers", "()"])) == [" ".join(sorted(sizes))]

    assert ask("ticket", dump, "--redact", "-o", tmp_path / "ticket.zip").code == 0
    expected = ["node-1 node-2 node-3", "node-4", "node-5 node-6"]
    assert peers_in(run_of(tmp_path / "ticket.zip")) == expected


@pytest.mark.parametrize("case", ["forms/layout-minio", "forms/layout-consul", "real/weed-healthy"])
def test_a_ticket_reads_back_with_the_same_nodes_peers_and_series(case, tmp_path):
    def summary(run):
        kinds = selection.kinds(run)
        series = [selection.series_of(run, kind) for kind in kinds]
        return peers_in(run), kinds, [{n: len(own) for n, own in s.items()} for s in series]

    dump = REAL.parent / case / "dump"
    assert ask("ticket", dump, "-o", tmp_path / "ticket.zip").code == 0
    assert summary(run_of(tmp_path / "ticket.zip")) == summary(run_of(dump))


@pytest.mark.parametrize("name", ["dump.zip", "ticket.zip"])
def test_stored_manifests_keep_their_nodes_and_peers(name):
    run = run_of(FIXTURES / "stored/nodes-1" / name)
    assert peers_in(run) == ["eu-7:6060 eu-a:6060", "us-a:6060"]
