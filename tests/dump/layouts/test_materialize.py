"""mz-debug's dumps: pods, their replicas, and those that gave no profile."""

import pytest

from symbolize_app.dump.discover import discover
from tests.support import profiles
from tests.support.questions import answer, errors, totals
from tests.support.services import DUMPS, SYMBOLS

POD = "mz1-cluster-u1-replica-u1-gen-0-{}"
CPU = ("samples", "count")


def write_pod(dump, pod, heap=100, cpu=True):
    profiles.write(dump / f"profiles/{pod}.memprof.pprof.gz", profiles.named_profile({"f": heap}))
    if cpu:
        cpu_profile = profiles.named_profile({"f": 1}, CPU)
        profiles.write(dump / f"profiles/{pod}.cpuprof.pprof.gz", cpu_profile)


def write_log(dump, *warnings):
    start = "2026-01-02T03:04:05.173000Z  WARN mz_debug::internal_http_dumper: "
    (dump / "tracing.log").write_text("".join(f"{start}{warning}\n" for warning in warnings))


def test_a_pod_that_could_not_be_profiled_is_absent_with_the_reason(tmp_path):
    dump = DUMPS["rust-missing-pod"]
    found = answer("top", dump.copy_zip_to(tmp_path), "--symbols", SYMBOLS)
    assert found["absent"] == dump.incident.nodes
    assert errors(found) == [
        (dump.incident.nodes[0], "mz-debug could not profile it: Failed to send request")
    ]


@pytest.mark.parametrize(
    "warning",
    [
        "Failed to dump CPU profile for pod {}: 409 Conflict",
        "Failed to dump CPU profile for service {}: 409 Conflict",
        "Failed to spawn port forwarder for CPU profiling of service {}: 409 Conflict",
        "Failed to spawn port forwarder for pod {}: 409 Conflict",
    ],
)
def test_a_pod_without_a_cpu_profile_is_absent_for_that_kind_only(warning, tmp_path):
    write_pod(tmp_path, POD.format(0))
    write_pod(tmp_path, POD.format(1), cpu=False)
    write_log(tmp_path, warning.format(POD.format(1)))
    heap, cpu = answer("top", tmp_path), answer("top", tmp_path, "--kind", "cpu")
    assert (len(heap["nodes"]), heap["errors"]) == (2, [])
    ((node, reason),) = errors(cpu)
    assert (cpu["absent"], node, reason[-12:]) == ([POD.format(1)], POD.format(1), "409 Conflict")


@pytest.mark.parametrize(
    ("warning", "expected"),
    [
        ("Failed to spawn port forwarder for pod a-0: timed out", [("a-0", None)]),
        ("Failed to find HTTP port `internal-http` for CPU profiling of service a", [("a", "cpu")]),
        ("Failed to dump heap profile: connection refused", [("environmentd", "heap")]),
        ("Failed to dump prometheus metrics for pod a-0: timed out", []),
        ("Failed to spawn port forwarder: for the catalog", []),
    ],
)
def test_which_warnings_are_about_profiles(warning, expected, tmp_path):
    write_log(tmp_path, warning)
    with discover([tmp_path], pytest.fail) as inputs:
        assert [(problem.node, problem.kind) for problem in inputs.problems] == expected


def test_peers_are_the_pods_of_one_replica(tmp_path):
    heaps = {POD.format(n): 400 if n == 3 else 100 for n in range(4)}
    heaps |= {f"mz1-cluster-u2-replica-u3-gen-0-{n}": 400 for n in range(3)}
    heaps["mz1-cluster-s2-replica-s1-gen-0-0"] = 9000
    for pod, heap in heaps.items():
        write_pod(tmp_path, pod, heap << 20, cpu=False)
    found = answer("top", tmp_path)
    assert totals(found) == {pod: heap << 20 for pod, heap in heaps.items()}
    assert [row["node"] for row in found["outliers"]] == [POD.format(3)]


def test_replicas_of_one_cluster_are_peers_if_they_have_as_many_pods(tmp_path):
    pods = [f"mz1-cluster-u1-replica-u{replica}-gen-0-0" for replica in range(1, 4)]
    others = [f"mz1-cluster-u1-replica-u4-gen-0-{n}" for n in range(2)]
    for pod in (*pods, *others, "mz1-cluster-u2-replica-u5-gen-0-0"):
        write_pod(tmp_path, pod, (100 if pod in pods[:2] else 900) << 20, cpu=False)
    found = answer("top", tmp_path)
    assert [outlier["node"] for outlier in found["outliers"]] == pods[2:]


def test_a_pod_with_only_a_log_and_a_service_with_no_pods_are_absent(tmp_path):
    write_pod(tmp_path, POD.format(0))
    write_log(tmp_path, "Found no pods for service mz1-cluster-u2-replica-u2-gen-0, skipping")
    (tmp_path / "logs/mz").mkdir(parents=True)
    for pod in (POD.format(1), "postgres-0"):
        (tmp_path / f"logs/mz/{pod}.current.log").write_text("started\n")
    assert errors(answer("top", tmp_path)) == [
        (POD.format(1), "the dump has its log, but no profile of it"),
        (
            "mz1-cluster-u2-replica-u2-gen-0",
            "mz-debug could not profile it: found no pods for this service",
        ),
    ]


def test_logs_belong_to_their_pods(tmp_path):
    dump = DUMPS["rust-leak"]
    with discover([dump.copy_zip_to(tmp_path)], pytest.fail) as inputs:
        assert [log.node for log in inputs.logs if "logs/" in log.path] == dump.nodes
