"""The network cases, through the command line."""

import resource
import signal
import subprocess
from types import SimpleNamespace

import pytest

from symbolize_app.profile.model import Strings
from tests.support import profiles
from tests.support.cli import PROGRAM, environment, record_of
from tests.support.fetching import cached, cut, never_answer, why_not
from tests.support.fixtures import binary
from tests.support.servers import wait_until

CPP, HEAP = binary("cpp-lld"), binary("heap")


def write_bare(folder, built, name="a"):
    return profiles.write(folder / f"{name}.pprof", profiles.bare_profile(built))


def arguments(path, server):
    return [str(path), "--server", server.url, "--engine", "builtin"]


def asked_ids(server):
    return {request.path.split("/")[2] for request in server.requests}


def test_only_binaries_with_samples_are_asked_for(tmp_path, server):
    profile = profiles.bare_profile(CPP)
    strings = Strings(profile)
    for number in range(100, 119):
        build_id = strings.index(f"{number:040x}")
        profile.mapping.add(id=number, memory_limit=2**64 - 1, build_id=build_id)
    location = profile.location.add(id=100_000, mapping_id=100, address=0x1000)
    profile.sample.add(location_id=[location.id], value=[1])
    server.offer(CPP, debuginfo=CPP.debug)
    record = record_of(*arguments(profiles.write(tmp_path / "a.pprof", profile), server))
    assert asked_ids(server) == {CPP.build_id, f"{100:040x}"}
    (named,) = (row for row in record["binaries"] if row["build_id"] == CPP.build_id)
    assert (named["source"], named["detail"]) == (server.url, "inlines")
    assert named["bytes_downloaded"] == server.sent - 2 * len("not found")


def test_ten_profiles_of_a_missing_build_cost_one_look_up(tmp_path, server):
    for number in range(10):
        write_bare(tmp_path, CPP, f"pod-{number}")
    record = record_of(*arguments(tmp_path, server))
    assert record["exit_code"] == 1 and "may have expired" in record["binaries"][0]["reason"]
    assert server.asked == ["debuginfo", "executable"]


def test_a_run_succeeds_once_the_server_has_the_build(tmp_path, server, monkeypatch):
    monkeypatch.setattr(
        "symbolize_app.debuginfo.cache.time", SimpleNamespace(time=lambda: 1_000_000)
    )
    why_not(CPP, server.url)  # long ago
    server.offer(CPP, debuginfo=CPP.debug)
    assert record_of(*arguments(write_bare(tmp_path, CPP), server))["exit_code"] == 0


@pytest.mark.parametrize("stage", ["before the reply", "in the body"])
def test_ctrl_c_ends_a_stalled_run_and_the_next_one_resumes(tmp_path, server, stage):
    server.offer(HEAP, debuginfo=HEAP.path)
    server.script["rest"] = cut(300_000, stall=True) if "body" in stage else never_answer
    command = arguments(write_bare(tmp_path, HEAP), server)
    with subprocess.Popen(
        [*PROGRAM, *command],
        env=environment({"DEBUGINFOD_TIMEOUT": 0}),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        try:
            assert server.stalling.wait(60)
            if "body" in stage:
                wait_until(
                    lambda: any(p.stat().st_size > 300_000 for p in cached("*.download")), "it"
                )
            run.send_signal(signal.SIGINT)
            said = run.communicate(timeout=60)[1]
        finally:
            run.kill()
    assert run.returncode == 130 and "Traceback" not in said
    assert cached() == []
    if "body" in stage:
        assert "fetching heap, 1." in said
        server.script.clear()
        record = record_of(*command)
        assert record["exit_code"] == 0 and ", from 30" in record["stderr"]


def test_a_failed_write_leaves_the_cache_clean_and_the_output_alone(tmp_path, server):
    server.offer(HEAP, debuginfo=HEAP.path)
    path = write_bare(tmp_path, HEAP)
    record_of(path, "--symbols", HEAP.path, "--quick", "--cache", tmp_path / "another cache")
    output = tmp_path / "a.symbolized.pprof.gz"
    before = output.read_bytes()
    result = subprocess.run(
        [*PROGRAM, *arguments(path, server), "--json", "--no-report"],
        env=environment(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert result.returncode == 1 and "cannot write to the cache" in result.stdout
    assert cached() + cached("*.download") == [] and output.read_bytes() == before
