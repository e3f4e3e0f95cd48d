"""An engine that is absent, fails or gives less is passed over, with the reason."""

import json
import os
import subprocess

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.symbolizer.engines.docker import image_tag
from tests.support import apps, dumps
from tests.support.cli import record_of
from tests.support.fixtures import binary
from tests.support.tools import missing, path_with, require

LLD = binary("cpp-lld")


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def run_with(tmp_path, *options, env=None, **programs):
    dumps.one_pod(tmp_path / "dump")
    environment = {"PATH": path_with(tmp_path / "bin", **programs), **(env or {})}
    return record_of(tmp_path / "dump", "--symbols", LLD.debug, *options, env=environment)


def assert_builtin_because(record, why):
    (row,) = record["binaries"]
    assert (record["exit_code"], row["engine"], row["detail"]) == (0, "builtin", "inlines")
    assert why in record["stderr"]


def test_pprof_without_a_symbolizer(tmp_path):
    record = run_with(tmp_path, pprof=require("pprof"))
    assert_builtin_because(record, "it has no symbolizer")
    assert "it has no symbolizer" in record["binaries"][0]["reason"]


def test_only_go_tool_pprof(tmp_path):
    assert_builtin_because(run_with(tmp_path, go=require("go")), "`go tool pprof` refuses")


def test_gperftools_pprof(tmp_path):
    (tmp_path / "perl-pprof").write_text("#! /usr/bin/env perl\n")
    (tmp_path / "perl-pprof").chmod(0o755)
    assert_builtin_because(run_with(tmp_path, pprof=tmp_path / "perl-pprof"), "Perl script")


def test_a_symbolizer_that_dies_while_pprof_exits_0(tmp_path):
    dying = script(tmp_path / "dying", "exit 1")
    record = run_with(tmp_path, pprof=require("pprof"), llvm_symbolizer=dying)
    assert_builtin_because(record, "addresses unanswered")


@pytest.mark.parametrize(("has_newer", "engine"), [(False, "builtin"), (True, "pprof")])
def test_llvm_14_with_zstd(has_newer, engine, tmp_path):
    tools = {"pprof": require("pprof"), "llvm_symbolizer": require("llvm-symbolizer-14")}
    if has_newer:
        tools["llvm_symbolizer_19"] = require("llvm-symbolizer-19")
    environment = {"PATH": path_with(tmp_path / "bin", **tools)}
    record = record_of(
        dumps.sample_dump(tmp_path), "--symbols", binary("heap").path, env=environment
    )
    shop = record["binaries"][0]
    assert (shop["engine"], shop["detail"]) == (engine, "inlines")
    assert ("cannot read zstd" in (shop["reason"] or "")) != has_newer


def test_an_explicit_engine_is_not_replaced(tmp_path):
    record = run_with(tmp_path, "--engine", "pprof")
    assert (record["exit_code"], record["profiles"][0]["status"]) == (1, "FAILED")
    assert "pprof: not installed; --engine auto" in record["profiles"][0]["reason"]


def test_the_symbolizer_is_given_no_server(tmp_path):
    spy = f'echo "[$DEBUGINFOD_URLS]" >{tmp_path}/seen; exec {require("llvm-symbolizer-19")} "$@"'
    tools = {"pprof": require("pprof"), "llvm_symbolizer": script(tmp_path / "spy", spy)}
    run_with(tmp_path, "--offline", env={"DEBUGINFOD_URLS": "http://127.0.0.1:1"}, **tools)
    assert (tmp_path / "seen").read_text() == "[]\n"


def test_a_stopped_daemon(tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/no.sock"}
    record = run_with(tmp_path, env=nowhere, docker=require("docker"))
    assert_builtin_because(record, "daemon is not running")


def test_a_failed_build(tmp_path):
    unbuildable = {"SYMBOLIZE_GO_IMAGE": "Not A Name"}
    record = run_with(tmp_path, env=unbuildable, docker=apps.docker())
    assert_builtin_because(record, "its image did not build")
    assert "building the Docker image" in record["stderr"]


def test_code_without_dwarf_builds_no_image(tmp_path):
    with open_elf(LLD.path) as elf:
        dumps.one_pod(tmp_path, addresses=[elf.header.e_entry + 4])
    docker = script(tmp_path / "docker", f"echo >{tmp_path}/asked")
    path = path_with(tmp_path / "bin", docker=docker, **apps.tools_for("pprof"))
    record = record_of(tmp_path, "--symbols", LLD.debug, env={"PATH": path})
    assert_builtin_because(record, "found no DWARF")
    assert not (tmp_path / "asked").exists()


def test_a_tools_complaint_keeps_no_local_folder(tmp_path):
    home = tmp_path / "First Last"
    failing = script(tmp_path / "failing", f"echo 'open {home}/cache/x.elf: denied' >&2; exit 1")
    tools = {"pprof": failing, "addr2line": failing}
    record = run_with(tmp_path, env={"HOME": home}, **tools)
    assert record["binaries"][0]["reason"].endswith("open .../x.elf: denied")


def test_offline_never_builds(tmp_path):
    unbuilt = {"SYMBOLIZE_GO_IMAGE": "Not A Name"}
    record = run_with(tmp_path, "--offline", env=unbuilt, docker=apps.docker())
    assert_builtin_because(record, "never build it")
    assert "building" not in record["stderr"]


def spy_on_docker(tmp_path, **instead):
    """The real client, its calls logged. `instead` replaces those that would take minutes."""
    cases = "".join(f"{verb}) {body};; " for verb, body in instead.items())
    body = f'echo "$@" >>{tmp_path}/calls; case "$1" in {cases}*) exec {apps.docker()} "$@";; esac'
    return script(tmp_path / "spy", body)


@pytest.fixture
def image(tmp_path_factory):
    record = run_with(tmp_path_factory.mktemp("image"), docker=apps.docker())
    if record["binaries"][0]["engine"] != "docker":
        missing(f"the Docker image ({record['binaries'][0]['reason']})")
    apps.execute("rm", "-rf", os.environ["SYMBOLIZE_CACHE"])
    return image_tag()


def test_the_image_is_built_once_and_again_on_request(image, tmp_path):
    spy = spy_on_docker(tmp_path, build="true")
    run_with(tmp_path / "first", docker=spy)
    assert "build" not in (tmp_path / "calls").read_text().split()
    run_with(tmp_path / "second", "--rebuild", docker=spy)
    (build,) = (c for c in (tmp_path / "calls").read_text().splitlines() if c.startswith("build"))
    assert {image, "--no-cache"} <= set(build.split())


def test_the_container_is_confined(image, tmp_path):
    inspect = f'{apps.docker()} inspect "$({apps.docker()} create "$@")" >{tmp_path}/seen'
    run_with(tmp_path, docker=spy_on_docker(tmp_path, run=f"shift; {inspect}"))
    (container,) = json.loads((tmp_path / "seen").read_text())
    host = container["HostConfig"]
    assert (host["NetworkMode"], host["ReadonlyRootfs"], host["CapDrop"]) == ("none", True, ["ALL"])
    assert container["Config"]["User"] == f"{os.getuid()}:{os.getgid()}"
    assert [(m["Source"], m["RW"]) for m in container["Mounts"]] == [(str(LLD.debug), False)]
    assert subprocess.call([apps.docker(), "container", "inspect", container["Id"]]) != 0


def test_a_container_killed_for_memory(image, tmp_path):
    record = run_with(tmp_path, docker=spy_on_docker(tmp_path, run="exit 137"))
    assert_builtin_because(record, "killed, probably for memory")
