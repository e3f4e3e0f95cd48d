"""The facts that pod objects, `docker inspect`, metrics and status files give about the nodes."""

import gzip
import json
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.dump.discover import discover
from symbolize_app.dump.node import Ending, Node, State
from symbolize_app.dump.state import with_states
from symbolize_app.util import limits
from symbolize_app.util.problems import describe
from tests.support import dumps, profiles
from tests.support.cli import symbolize
from tests.support.fixtures import FIXTURES
from tools.fuzz_targets import state as fuzz_target
from tools.pods import PASSWORD, container, pod

GIB, STARTED, ENDED = 1 << 30, 1767322800, 1767322780
HEALTHY = State("v0.130.1", STARTED, 0, 4 * GIB)
KILLED = {"ended": "OOMKilled", "restarts": 7}
SECRET = {
    "apiVersion": "v1",
    "data": {"name": PASSWORD},
    "kind": "Secret",
    "metadata": {"name": "web-0"},
}


def listed(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List", "metadata": {}}


def without_kind(item):
    return {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}


class Indented(yaml.SafeDumper):
    """Indents a list under its key, as yq does."""

    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)


def kyaml(item):
    """`kubectl -o kyaml`: YAML's flow style, with one key on each line."""
    lines = json.dumps(item, indent=2).split("\n")
    return "---\n" + "\n".join(
        line.replace('"', "", 2) if '": ' in line else line for line in lines
    )


SAVERS = {
    "kubectl": lambda items: yaml.safe_dump(listed(*items)),
    "yq": lambda items: yaml.dump(listed(*items), Dumper=Indented),
    "documents": lambda items: yaml.safe_dump_all(items, explicit_start=True),
    "bare list": yaml.safe_dump,
    "kyaml": lambda items: kyaml(listed(*items)),
    "json": lambda items: json.dumps(listed(*items), indent=4),
    "json lines": lambda items: "\n".join(map(json.dumps, items)),
    "pod list": lambda items: json.dumps(
        {**listed(*(without_kind(i) for i in items if i["kind"] == "Pod")), "kind": "PodList"}
    ),
}
ENCODINGS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no last newline": lambda text: text.rstrip().encode(),
}


def read(folder, files, nodes=("web-0",), program=""):
    """Returns the states and the problems. `nodes` are names, or each profile's node by path."""
    for path, content in files.items():
        if not isinstance(content, (str, bytes)):
            content = json.dumps(content) if path.endswith("json") else yaml.safe_dump(content)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    owners = nodes if isinstance(nodes, dict) else {f"profiles/{n}.pprof": n for n in nodes}
    known = {name: Node(name, program=program) for name in owners.values()}
    with discover([folder], pytest.fail) as inputs:
        found, problems = with_states(known, inputs.state_files, owners)
    assert PASSWORD not in repr((found, problems))
    return {name: node.state for name, node in found.items()}, list(map(describe, problems))


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(
    saver=st.sampled_from(list(SAVERS)),
    encoding=st.sampled_from(list(ENCODINGS)),
    facts=st.lists(st.tuples(st.integers(1, 9999), st.integers(0, 999), st.booleans()), max_size=3),
    path=st.sampled_from(["pods.yaml", "cluster/k8s-resources", "logs/default.json"]),
    random=st.randoms(use_true_random=False),
)
def test_pods_read_the_same_however_they_are_saved(
    tmp_path_factory, saver, encoding, facts, path, random
):
    items, expected = [SECRET, pod("other", namespace="elsewhere")], {}
    for number, (mebibytes, restarts, is_killed) in enumerate(facts):
        ended = "OOMKilled" if is_killed else None
        items.append(
            pod(f"web-{number}", container(limit=f"{mebibytes}Mi", restarts=restarts, ended=ended))
        )
        ending = Ending("OOMKilled", 137, ENDED, path) if is_killed else None
        expected[f"web-{number}"] = State(
            "v0.130.1", STARTED, restarts, mebibytes << 20, None, ending
        )
    random.shuffle(items)
    files = {path: ENCODINGS[encoding](SAVERS[saver](items))}
    assert read(tmp_path_factory.mktemp("dump"), files, list(expected)) == (expected, [])


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(fuzz_target.seeds()), st.data())
def test_damage_gives_sane_facts_or_a_problem(seed, data):
    start = data.draw(st.integers(0, len(seed)))
    end = data.draw(st.integers(start, len(seed)))
    noise = data.draw(st.text('{}[]:,&*!|>"\\-# \n\t\0aU19e', max_size=6))
    fuzz_target.run(seed[:start] + noise.encode() + seed[end:])


@pytest.mark.parametrize(
    ("limit", "size"),
    [
        ("1.5Gi", 3 * GIB // 2),
        ("512M", 512 * 10**6),
        ("129e6", 129 * 10**6),
        ("1288490188800m", 1288490189),
        (4 * GIB, 4 * GIB),
        ("4", None),  # "4Gi" in a file that was cut short
        ("much", None),
        (None, None),
    ],
)
def test_quantities(tmp_path, limit, size):
    states, _ = read(tmp_path, {"a.yaml": pod("web-0", container(limit=limit))})
    assert states["web-0"].memory_limit == size


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("a:1.10@sha256:ab", "1.10"),
        ("a@sha256:ab", None),
        ("host:5000/a", None),
        ("a:latest", None),
    ],
)
def test_versions(tmp_path, image, version):
    states, _ = read(tmp_path, {"a.yaml": pod("web-0", container(image=image))})
    assert states["web-0"].version == version


def test_a_sidecars_death_is_not_the_nodes(tmp_path):
    web = pod(
        "web-0", container("istio-proxy", limit="1Gi", **KILLED), container(), container("cron")
    )
    done, looping = (
        container("wait", **KILLED),
        container("migrate", ended="Error", is_looping=True),
    )
    done[1]["state"] = {"terminated": {"exitCode": 0, "reason": "Completed"}}
    web["spec"]["initContainers"], web["status"]["initContainerStatuses"] = map(
        list, zip(done, looping)
    )
    states, _ = read(tmp_path, {"a.yaml": web}, ["web-0"], "clusterd")
    assert list(states) == ["web-0", "web-0/istio-proxy", "web-0/migrate"]
    assert states["web-0"] == HEALTHY
    assert states["web-0/istio-proxy"].memory_limit == GIB
    assert states["web-0/migrate"].is_crash_looping


@pytest.mark.parametrize(
    ("node", "program", "limit"),
    [
        ("web-0", "", 1),
        ("web-0", "worker", 2),
        ("web-0/worker", "", 2),
        ("materialize/web-0", "", 1),
        ("web-0.web.materialize.svc:6060", "", 1),
        ("10.0.0.7_6060", "", 1),
        ("web-01", "", None),
    ],
)
def test_which_container_is_the_nodes(tmp_path, node, program, limit):
    web = pod("web-0", container("api", limit="1Gi"), container("worker", limit="2Gi"))
    web["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = "api"
    states, _ = read(tmp_path, {"pods.yaml": listed(web)}, [node], program)
    assert states[node].memory_limit == (limit and limit * GIB)


@pytest.mark.parametrize(
    ("node", "program", "name", "image", "is_found"),
    [
        ("web-0", "prometheus-pushgateway", "pushgateway", "app:1", True),
        ("web-0", "pushgateway", "app", "quay.example:80/prom/pushgateway:1", True),
        ("pushgateway-0", "", "pushgateway", "app:1", True),
        ("web-0", "server", "pushgateway", "app:1", False),
    ],
)
def test_a_sidecar_that_is_listed_first_is_not_the_node(
    tmp_path, node, program, name, image, is_found
):
    sidecar = container("pushgateway-reloader", "reloader:2", "25Mi")
    web = pod(node, sidecar, container(name, image, "1Gi", **KILLED))
    states, _ = read(tmp_path, {"a.yaml": web}, [node], program)
    limits_by_node = {name: state.memory_limit for name, state in states.items()}
    assert limits_by_node == ({node: GIB} if is_found else {node: None, f"{node}/{name}": GIB})


def test_a_limit_below_the_resident_size_is_not_the_nodes(tmp_path):
    metrics = f"process_resident_memory_bytes {5 * GIB}\n"
    states, _ = read(tmp_path, {"a.yaml": pod("web-0"), "web-0.metrics.txt": metrics})
    assert states == {"web-0": replace(HEALTHY, memory_limit=None, rss=5 * GIB)}


def test_pods_of_one_name_are_told_apart_by_a_path_or_not_taken(tmp_path):
    files = {"a.yaml": listed(pod("web-0", namespace="prod"), pod("web-0", container(limit="1Gi")))}
    assert read(tmp_path, files)[0] == {"web-0": State()}
    assert read(tmp_path, files, {"logs/prod/web-0.log": "web-0"})[0] == {"web-0": HEALTHY}


@pytest.mark.parametrize("saver", ["kubectl", "json"])
def test_of_other_pods_only_the_dead_ones_nearby_become_nodes(tmp_path, saver):
    failing = container(ended="Error", restarts=5)
    failing[1]["state"] = {"terminated": {"exitCode": 2, "reason": "Error"}}
    pods = [
        pod("web-0"),
        pod("web-1", container(**KILLED)),
        pod("web-2", failing),
        pod("web-3", container(ended="Error", restarts=1)),
        pod("shop", container(**KILLED), namespace="shop"),
        pod("dns", container(is_looping=True), namespace="kube-system"),
    ]
    files = {"pods.txt": SAVERS[saver](pods)}
    states, _ = read(tmp_path, files)
    assert list(states) == ["web-0", "web-1", "web-2"]
    assert (states["web-2"].is_crash_looping, states["web-2"].ending.exit_code) == (True, 2)
    assert list(read(tmp_path, files, ["1"])[0]) == ["1", "web-1", "web-2", "shop"]


def docker(name="/emulator", restarts=0, **state):
    times = {"StartedAt": "2026-01-02T03:00:00.123456789Z", "FinishedAt": "0001-01-01T00:00:00Z"}
    return {
        "Id": "ab" * 32,
        "Args": [PASSWORD],
        "State": {"Running": True, "Restarting": False, "OOMKilled": False, "ExitCode": 0}
        | times
        | state,
        "Name": name,
        "RestartCount": restarts,
        "HostConfig": {"Memory": 4 * GIB},
        "Config": {"Env": [f"A={PASSWORD}"], "Image": "materialize/materialized:v0.130.1"},
    }


def test_docker_inspect(tmp_path):
    path, owners = "docker/ab12/inspect.txt", {"docker/ab12/logs-stderr.txt": "environmentd"}
    assert read(tmp_path, {path: json.dumps([docker()])}, owners)[0] == {"environmentd": HEALTHY}

    ended = {"FinishedAt": "2026-01-02T03:59:40+01:00", "ExitCode": 137}
    several = [
        docker("/a", **ended, Running=False, OOMKilled=True),
        docker("/b", 4, **ended, Restarting=True),
        docker("/c", 1, FinishedAt=ended["FinishedAt"]),
    ]
    states, _ = read(tmp_path, {path: json.dumps(several)}, "abc")
    stopped = replace(HEALTHY, started=None, ending=Ending("OOMKilled", 137, ENDED, path))
    looping = replace(stopped, restarts=4, ending=Ending("Error", 137, ENDED, path))
    assert states == {
        "a": stopped,
        "b": replace(looping, is_crash_looping=True),
        "c": replace(HEALTHY, restarts=1),
    }


def test_cockroachdbs_status(tmp_path):
    status = {
        "desc": {"node_id": 1},
        "build_info": {"go_version": "go1.22", "tag": "v24.1.0"},
        "started_at": STARTED * 10**9,
        "metrics": {"sys.rss": GIB},
        "env": [PASSWORD],
    }
    files = {"nodes/1/status.json": status, "nodes/2/status.json": {**status, "metrics": {}}}
    states, _ = read(tmp_path, files, {"nodes/1/heap.pprof": "1"})
    assert states == {"1": State("v24.1.0", STARTED, rss=GIB)}


@pytest.mark.parametrize(
    ("text", "state"),
    [
        (
            'go_build_info{version="(devel)"} 1\netcd_server_version{server_version="3.5.9"} 1\n'
            "process_resident_memory_bytes 1.073741824e+09\n"
            "process_start_time_seconds 1.7673228e+09",
            State("3.5.9", STARTED, rss=GIB),
        ),
        (
            'mz_metrics_resource_usage{metric="vm_swap",source="proc_status"} 99999999\n'
            'mz_metrics_resource_usage{metric="vm_rss",source="proc_status"} 1073741824\n'
            "mz_metrics_libc_ru_maxrss_bytes 2073741824\n",
            State(rss=GIB),
        ),
        (
            'sys_rss{node_id="1"} 1073741824 1767322800000\nbuild_timestamp{tag="v24.1.0"} 1\n',
            State("v24.1.0", rss=GIB),
        ),
        (
            'process_resident_memory_bytes{pod="a"} 2e9\n'
            'process_resident_memory_bytes{pod="b"} 1e9',
            State(),
        ),
        ("process_resident_memory_bytes NaN\nprocess_start_time_seconds 0\n", State()),
    ],
    ids=["go", "materialize", "cockroachdb", "several processes", "unset"],
)
def test_metrics(tmp_path, text, state):
    files = {"prom_metrics/web-0.metrics.txt": f"# HELP a_total A count.\n{text}"}
    assert read(tmp_path, files) == ({"web-0": state}, [])


@pytest.mark.parametrize(
    ("path", "is_taken"),
    [
        ("web-0/metrics.txt", True),
        ("web-0/20260102T030000Z/metrics-2.prom", True),
        ("metrics/web-0.txt", True),
        ("web-0-metrics-2026-01-02T03:00:00Z.txt", True),
        ("web-0/web-1.metrics.txt", False),
        ("web-0/prom-1.metrics.txt", False),
        ("kubelet/metrics.txt", False),
        ("web-0/secrets/metrics.txt", False),
    ],
)
def test_whose_metrics_they_are(tmp_path, path, is_taken):
    files = {path: f"process_resident_memory_bytes {GIB}\n", "pods.yaml": pod("web-0")}
    states, _ = read(tmp_path, files, {"web-0/heap.pprof": "web-0"})
    assert states == {"web-0": replace(HEALTHY, rss=GIB if is_taken else None)}


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("before/web-0.metrics", "after/web-0.metrics"),
        ("old/web-0.metrics", "new/web-0.metrics"),
        ("web-0/before/metrics.txt", "web-0/metrics.txt"),
        ("web-0/metrics-before.txt", "web-0/metrics-after.txt"),
        ("z-20260102T0300/web-0.metrics", "a-20260102T0400/web-0.metrics"),
        ("web-0/metrics-20260102T030000Z.txt", "web-0/metrics.txt"),
        ("9/web-0.metrics", "10/web-0.metrics"),
    ],
)
def test_the_newest_metrics_win(tmp_path, older, newer):
    sizes = {older: GIB, newer: 2 * GIB}
    files = {path: f"process_resident_memory_bytes {size}\n" for path, size in sizes.items()}
    states, _ = read(tmp_path, files, {"web-0/heap.pprof": "web-0"})
    assert states["web-0"].rss == 2 * GIB


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
POD_START = "kind: Pod\nmetadata:\n  name: web-1\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{POD_START}{BOMB}spec:\n  containers: *a12\n", "aliases expand to is over the limit"),
        (f"{POD_START}spec: &a\n  containers: *a\n", "nested too deeply"),
        (f"{POD_START}spec:\n  containers: {'[' * 3000}\n", "nested too deeply"),
        (f'{POD_START}spec:\n  ports: 1\n  containers: "cut', "damaged near line 6"),
        (f"{POD_START}spec:\n  containers: {'x' * limits.MIB}", "YAML object is over the limit"),
        (json.dumps(pod("web-1"), indent=1)[:-9], "JSON is cut short or damaged at line"),
        (gzip.compress(json.dumps(pod("web-1")).encode())[:-4], "truncated"),
        (json.dumps(pod("web-1")) + " " * 3 * limits.MIB, "size is over the limit of 2 MiB"),
        (json.dumps({**pod("web-1"), "items": [[]] * 10_000}), "number of values is over"),
    ],
    ids=["bomb", "circle", "deep", "cut yaml", "large", "cut json", "cut gzip", "huge", "many"],
)
def test_a_bad_file_gives_its_reason_and_costs_nothing_else(tmp_path, monkeypatch, text, reason):
    monkeypatch.setattr(limits, "STATE_BYTES", 2 * limits.MIB)
    monkeypatch.setattr(limits, "STATE_VALUES", 10_000)
    files = {"a.txt": text, "b.yaml": pod("web-0")}
    states, (problem,) = read(tmp_path, files, ["web-0", "web-1"])
    assert states == {"web-0": HEALTHY, "web-1": State()}
    assert "a.txt" in problem and reason in problem


def test_other_objects_are_never_parsed(tmp_path):
    """PyYAML is slow, so it is not even imported for them, and damage to them goes unmentioned."""
    dump = dumps.sample_dump(tmp_path)
    event = {"apiVersion": "v1", "involvedObject": {"kind": "Pod", "name": "a"}, "kind": "Event"}
    for name, item in {"event": event, "secret": SECRET, "other": pod("other")}.items():
        (dump / f"{name}.yaml").write_text(yaml.safe_dump(item) + '"cut')
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "symbolize_app",
        dump,
        "--offline",
        "--json",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert json.loads(result.stdout)["errors"] == []
    assert "dump.state" in result.stderr and "yaml" not in result.stderr


def test_a_damaged_pod_object_is_reported_and_changes_no_outcome(tmp_path):
    dump = dumps.sample_dump(tmp_path)
    before = symbolize(dump, "--offline", "--json")
    (dump / "pods.json").write_text(json.dumps(pod("a"))[:-9])
    after = symbolize(dump, "--offline", "--json")
    assert after.returncode == before.returncode
    (error,) = json.loads(after.stdout)["errors"]
    assert "pods.json was not read in full" in error["message"]


def bundle(tmp_path):
    """A cluster's pods, each with a log. Two of the three in `materialize` have a profile."""
    dump = tmp_path / "bundle"
    pods = [
        *(pod("web-0"), pod("web-1", container(restarts=2)), pod("web-2", container(**KILLED))),
        *(pod(f"shop-{n}", container(**KILLED), namespace="shop") for n in range(20)),
    ]
    for item in pods[:2] + pods[3:]:
        log = dump / "logs" / item["metadata"]["namespace"] / f"{item['metadata']['name']}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text("started\n")
    for name in ("web-0", "web-1"):
        heap = profiles.named_profile({"main": GIB})
        profiles.write(dump / "profiles" / f"{name}.memprof.pprof.gz", heap)
    (dump / "pods.yaml").write_text(SAVERS["kubectl"](pods))
    (dump / "web-1.metrics.txt").write_text(f"process_resident_memory_bytes {GIB}\n")
    return dump


def facts_in(dump):
    found = json.loads(symbolize("findings", dump, "--offline", "--json").stdout)
    keys = ("version", "restarts", "memory_limit", "rss")
    return {node["name"]: tuple(map(node.get, keys)) for node in found["nodes"]}


BUNDLE_FACTS = {
    "web-0": ("v0.130.1", 0, 4 * GIB, None),
    "web-1": ("v0.130.1", 2, 4 * GIB, GIB),
    "web-2": ("v0.130.1", 7, 4 * GIB, None),
}


def test_other_namespaces_of_a_cluster_wide_bundle_give_no_nodes(tmp_path):
    dump = bundle(tmp_path)
    assert facts_in(dump) == BUNDLE_FACTS
    assert "2 of 3 nodes" in symbolize("top", dump, "--offline").stdout


@pytest.mark.parametrize(
    "name", ["pod-0", "prom-0", "metrics-server-x", "metrics-server-x2k4p", "status"]
)
def test_a_nodes_name_may_hold_the_words_for_these_files(tmp_path, name):
    files = {f"prom_metrics/{name}.metrics.txt": f"process_resident_memory_bytes {GIB}\n"}
    assert read(tmp_path, files, [name, "web-0"])[0] == {name: State(rss=GIB), "web-0": State()}


def test_a_ticket_keeps_the_facts(tmp_path):
    symbolize("ticket", bundle(tmp_path), "--offline", "-o", tmp_path / "ticket.zip")
    assert facts_in(tmp_path / "ticket.zip") == BUNDLE_FACTS


def test_the_stored_ticket_still_has_its_facts():
    assert facts_in(FIXTURES / "stored" / "ticket-1" / "ticket.zip") == BUNDLE_FACTS
