"""Podman, its `docker` shim, and the hosts and clients that differ from Docker on Linux."""

import os
import shutil
import sys

import pytest

from symbolize_app.symbolizer.engines import processes
from symbolize_app.symbolizer.engines.docker import ContainerClient, container, find_client
from symbolize_app.util.resources import template
from tests.support import apps, dumps
from tests.support.cli import record_of
from tests.support.fixtures import binary
from tests.support.tools import missing, require

LLD = binary("cpp-lld")


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def podman():
    base = os.environ.get("SYMBOLIZE_GO_IMAGE", "docker.io/library/golang:1.26-bookworm")
    if apps.execute(require("podman"), "image", "exists", base).returncode:
        missing("the base images in Podman")
    return require("podman")


@pytest.mark.parametrize("name", ["podman", "docker"])
def test_real_podman_under_its_own_name_and_behind_its_shim(name, podman, tmp_path, monkeypatch):
    shim = script(tmp_path / "bin" / name, f'PATH="{os.environ["PATH"]}" exec {podman} "$@"')
    dump = tmp_path / dumps.TOP  # a colon and a comma both mean something to --mount
    dumps.one_pod(dump)
    debug = shutil.copy(LLD.debug, dump / "a,b.debug")
    record = record_of(dump, "--symbols", debug, "--engine", "docker", env={"PATH": shim.parent})
    (row,) = record["binaries"]
    assert (row["status"], row["engine"], row["detail"]) == ("OK", "docker", "inlines"), row
    monkeypatch.setenv("PATH", str(shim.parent))
    assert find_client() == ContainerClient(str(shim), True, False)


def test_real_docker_is_not_taken_for_podman():
    apps.docker()
    assert not find_client().is_podman


def test_the_base_images_have_full_names():
    defaults = [line for line in template("Dockerfile").splitlines() if "_IMAGE=" in line]
    assert [line.partition("=")[2].split("/")[0] for line in defaults] == ["docker.io"] * 2


def options_for(**client):
    client = ContainerClient(shutil.which("true"), **client)
    with container(client, [], []) as command:
        return set(command)


@pytest.fixture
def user_1000(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    monkeypatch.setattr(os, "getgid", lambda: 1000)


def test_rootless_podman_keeps_the_users_id_and_needs_no_selinux_label(user_1000):
    wanted = {"--user=1000:1000", "--userns=keep-id", "--security-opt=label=disable"}
    assert wanted <= options_for(is_podman=True, is_rootless_docker=False)


def test_the_root_of_rootless_docker_is_the_user(user_1000):
    assert "--user=0:0" in options_for(is_podman=False, is_rootless_docker=True)


def test_windows_has_no_user_ids_and_no_process_groups(monkeypatch):
    for name in ("getuid", "getgid", "killpg"):
        monkeypatch.delattr(os, name)
    options = options_for(is_podman=False, is_rootless_docker=False)
    assert not any(each.startswith("--user") for each in options)
    with processes.started([sys.executable, "-c", "import time; time.sleep(600)"]) as process:
        pass
    assert process.returncode < 0


def test_a_failed_build_under_docker_desktop_shows_the_error(tmp_path):
    said = "ERROR: failed to solve: no such host\\n\\nView build details: docker-desktop://a/b\\n"
    body = f'case "$1" in version) exit 0;; build) printf "#1 load\\n{said}" >&2;; esac; exit 1'
    docker = script(tmp_path / "bin" / "docker", body)
    dumps.one_pod(tmp_path / "dump")
    record = record_of(tmp_path / "dump", "--symbols", LLD.debug, env={"PATH": docker.parent})
    assert "did not build: ERROR: failed to solve: no such host\n" in record["stderr"]
