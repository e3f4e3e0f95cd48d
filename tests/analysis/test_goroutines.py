import gzip
import urllib.request

import pytest

from tests.support.clusters import answer, ask, files, labels_of, totals
from tests.support.fixtures import FIXTURES
from tests.support.go_service import build_go_service, serving
from tests.support.profiles import read

DEBUG1 = """goroutine profile: total 4
2 @ 0x43a 0x46b 0x4f1
# labels: {"job":"7"}
#\t0x46a\tmain.f+0x2a\t/src/m.go:9

1 @ 0x43a 0x46b 0x4f1
# labels: {"job":"8"}
#\t0x46a\tmain.f+0x2a\t/src/m.go:9

1 @ 0x43a 0x47b 0x4f1
#\t0x47a\tmain.g+0x1a\t/src/m.go:19

"""
CLUSTER_WIDE = (FIXTURES / "formats" / "goroutine-cluster.txt").read_text()


def debug2(*minutes):
    return "".join(
        f"goroutine {number} [chan receive, {wait} minutes]:\n"
        "runtime.gopark(0x0)\n\t/go/proc.go:402 +0xce\n"
        "main.f(0x1)\n\t/src/m.go:9 +0x2a\n"
        "created by main.main in goroutine 1\n\t/src/m.go:30 +0x1\n\n"
        for number, wait in enumerate(minutes, 2)
    )


@pytest.fixture
def dump(tmp_path):
    snapshot = "nodes/1/goroutines/goroutine_dump.2026-01-02T03_04_05.txt.gz"
    contents = {
        "nodes/1/stacks_with_labels.txt": DEBUG1,
        "nodes/1/stacks.txt": debug2(5, 90, 2, 2, 2),
        snapshot: gzip.compress(debug2(*[999] * 20).encode()),
    }
    return files(tmp_path / "dump", contents)


def test_labels_come_from_debug1_and_waits_from_debug2_and_nothing_is_added_up(dump):
    (node,) = answer("goroutines", dump)["nodes"]
    assert node["total"] == 4
    waiting, other = node["groups"]
    assert waiting == {
        "count": 3,
        "states": ["chan receive"],
        "longest_wait_minutes": 90,
        "created_by": ["main.main"],
        "labels": [{"count": 2, "labels": {"job": "7"}}, {"count": 1, "labels": {"job": "8"}}],
        "stack": [{"name": "main.f", "file": "/src/m.go", "line": 9}],
    }
    assert (other["count"], other["longest_wait_minutes"]) == (1, None)
    out = ask("goroutines", dump).out
    assert "3 goroutines [chan receive, up to 90 minutes]\n    2 with job=7\n" in out


def test_waits_do_not_come_from_another_dump(dump, tmp_path):
    (dump / "nodes/1/stacks.txt").unlink()
    other = files(tmp_path / "other", {"nodes/1/stacks.txt": debug2(90)})
    (node,) = answer("goroutines", dump, other)["nodes"]
    assert [each["longest_wait_minutes"] for each in node["groups"]] == [None, None]


def test_the_merge_has_both(dump, tmp_path):
    ask("merge", dump, "-o", tmp_path / "m.pb.gz", "--label", "job=7")
    profile = read(tmp_path / "m.pb.gz")
    (sample,) = profile.sample
    labels = dict(labels_of(profile, sample))
    assert (list(sample.value), labels["job"], labels["longest_wait"]) == ([2], "7", 90)


def test_debug2_alone_gives_the_counts(dump):
    (dump / "nodes/1/stacks_with_labels.txt").unlink()
    (group,) = answer("goroutines", dump)["nodes"][0]["groups"]
    assert (group["count"], group["longest_wait_minutes"]) == (5, 90)


def test_a_cluster_wide_file_beside_a_nodes_own_counts_each_node_once(dump):
    files(dump, {"goroutines.txt": CLUSTER_WIDE})
    report = answer("goroutines", dump)
    assert (totals(report), report["absent"]) == ({"1": 4, "4": 5}, ["2", "3"])
    assert "connection refused" in report["errors"][1]["message"]
    assert totals(answer("goroutines", dump, "--node", "4")) == {"4": 5}


def test_a_cluster_wide_file_gives_the_labels_that_a_node_lacks(dump):
    (dump / "nodes/1/stacks_with_labels.txt").unlink()
    files(dump, {"goroutines.txt": CLUSTER_WIDE})
    node = answer("goroutines", dump)["nodes"][0]
    group = node["groups"][0]
    assert (node["total"], group["longest_wait_minutes"]) == (3, 90)
    assert group["labels"][0]["labels"]["job"] == "7"


@pytest.fixture(scope="module")
def go_service(tmp_path_factory):
    return build_go_service(tmp_path_factory.mktemp("go"))


@pytest.mark.parametrize("debug", [0, 1])
def test_real_go_output_is_stitched(go_service, tmp_path, debug):
    with serving(go_service, "import", 9) as service:
        for name, form in (("goroutine.pprof", debug), ("stacks.txt", 2)):
            with urllib.request.urlopen(
                f"{service.url}/debug/pprof/goroutine?debug={form}"
            ) as page:
                files(tmp_path, {f"nodes/1/{name}": page.read()})
    groups = answer("goroutines", tmp_path)["nodes"][0]["groups"]
    workers = groups[0]
    assert (workers["count"], workers["states"]) == (9, ["chan receive"])
    assert workers["labels"][0]["labels"]["job"] == "import"
    assert workers["stack"][1]["name"] == "main.worker"
    assert [each["states"] for each in groups if len(each["stack"]) > 30] == [["chan receive"]]
    assert "times)" in ask("goroutines", tmp_path).out


def test_label_lines_stay_few(tmp_path):
    records = (
        f'1 @ 0x2\n# labels: {{"job":"{n}"}}\n#\t0x1\tmain.f+0x1\t/m.go:9\n\n' for n in range(99)
    )
    dump = files(
        tmp_path, {"stacks_with_labels.txt": "goroutine profile: total 99\n" + "".join(records)}
    )
    assert ask("goroutines", dump).out.count(" with ") == 6
    assert len(answer("goroutines", dump)["nodes"][0]["groups"][0]["labels"]) == 99
