"""Finds Docker or Podman, builds the pprof image once, and runs confined programs from it."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.processes import run_tool
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress
from symbolize_app.util.resources import template

_BUILD_SECONDS = 900
ANSWER_SECONDS = 20
_BUILD_ARGUMENTS = {"GO_IMAGE": "SYMBOLIZE_GO_IMAGE", "BASE_IMAGE": "SYMBOLIZE_BASE_IMAGE"}
_CONFINED = ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--tmpfs=/tmp")
_SELINUX = "/sys/fs/selinux/enforce"


class ContainerClient(NamedTuple):
    command: str
    is_podman: bool
    is_rootless_docker: bool


def prepare(progress: Progress, may_build: bool, rebuild: bool = False) -> ContainerClient:
    """Returns a client that has the image, which is built if need be. Raises `EngineError`."""
    client = find_client()
    if (rebuild and may_build) or not has_image(client):
        if not may_build:
            raise EngineError.of(EngineProblem.IMAGE_NOT_BUILT)
        _build_image(client, progress, afresh=rebuild)
    return client


def find_client() -> ContainerClient:
    """Returns Docker's or Podman's client, whichever answers. Raises `EngineError`."""
    commands = [found for found in map(shutil.which, ("docker", "podman")) if found]
    problems = []
    for command in commands:
        result = run_tool([command, "version"], ANSWER_SECONDS)
        said = result.output.decode(errors="replace") + result.complaint
        # `docker` may be Podman's shim. Only Docker's own client has contexts.
        is_podman = "podman" in (Path(command).name + said).lower() and "Context:" not in said
        if not result.exit_code:
            return ContainerClient(command, is_podman, "rootlesskit" in said)
        if is_podman:
            problems.append(Problem(EngineProblem.PODMAN_FAILED, quote=result.complaint))
        elif "permission denied" in result.complaint.lower():
            problems.append(Problem(EngineProblem.DAEMON_DENIED))
        else:
            problems.append(Problem(EngineProblem.DAEMON_STOPPED))
    raise EngineError(problems[0] if problems else Problem(EngineProblem.NOT_INSTALLED))


def image_tag() -> str:
    """Returns the image's name, which changes only with the Dockerfile and its base images."""
    content = "\0".join([template("Dockerfile"), *_build_arguments()])
    return f"symbolize-pprof:{hashlib.sha256(content.encode()).hexdigest()[:16]}"


def has_image(client: ContainerClient) -> bool:
    return not run_tool([client.command, "image", "inspect", image_tag()], ANSWER_SECONDS).exit_code


def _build_image(client: ContainerClient, progress: Progress, *, afresh: bool) -> None:
    progress.step(
        f"building the Docker image {image_tag()}, once; it takes a few minutes "
        "(--engine builtin needs no image)"
    )
    options = [*_build_arguments(), *(["--no-cache"] if afresh else [])]
    if network := os.environ.get("SYMBOLIZE_BUILD_NETWORK"):
        options.append(f"--network={network}")
    with tempfile.TemporaryDirectory(prefix="symbolize-") as context:
        Path(context, "Dockerfile").write_text(template("Dockerfile"), encoding="utf-8")
        command = [client.command, "build", "--force-rm", "--tag", image_tag(), *options, context]
        result = run_tool(command, _BUILD_SECONDS)
    if result.exit_code:
        raise EngineError.of(EngineProblem.IMAGE_BUILD_FAILED, quote=result.complaint)


def _build_arguments() -> list[str]:
    return [
        f"--build-arg={name}={os.environ[variable]}"
        for name, variable in _BUILD_ARGUMENTS.items()
        if os.environ.get(variable)
    ]


@contextmanager
def container(
    client: ContainerClient,
    options: Sequence[str],
    program: Sequence[str],
    removal_seconds: float = ANSWER_SECONDS,
) -> Iterator[list[str]]:
    """Gives the command that runs a program in a container, and afterwards removes the container.

    Killing the client would not do that. The removal goes on by itself after `removal_seconds`.
    """
    name = f"symbolize-{os.getpid()}-{os.urandom(4).hex()}"
    run = [client.command, "run", "--rm", "--interactive", "--pull=never", f"--name={name}"]
    run += ["--stop-timeout=0", "--env=HOME=/tmp"]  # Podman would wait 10 s before removing it
    # SELinux denies a container the user's files. The other cure, `:z`, would relabel them for
    # good. Podman's virtual machine has SELinux whatever the host is.
    if client.is_podman or os.path.isfile(_SELINUX):
        run.append("--security-opt=label=disable")
    try:
        yield [*run, *_CONFINED, *_as_this_user(client), *options, image_tag(), *program]
    finally:
        remove, nowhere = [client.command, "rm", "--force", name], subprocess.DEVNULL
        with suppress(OSError, subprocess.TimeoutExpired):
            removal = subprocess.Popen(
                remove, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
            )
            removal.wait(removal_seconds)


def mount(source: Path, target: str, *, writable: bool = False) -> str:
    """Returns a `--mount` option. `--volume` would split at the colons in a dump folder's name."""
    fields = ["type=bind", f"source={source.resolve()}", f"target={target}"]
    quoted = ['"' + field.replace('"', '""') + '"' for field in fields]
    return "--mount=" + ",".join(quoted if writable else [*quoted, "readonly"])


def _as_this_user(client: ContainerClient) -> list[str]:
    """Returns the options under which the container can read this user's private files."""
    if not hasattr(os, "getuid"):  # Windows, where mounted files have no owner
        return []
    if client.is_rootless_docker:
        return ["--user=0:0"]  # its root is the user who runs the daemon
    keeps_id = ["--userns=keep-id"] if client.is_podman and os.getuid() else []
    return [f"--user={os.getuid()}:{os.getgid()}", *keeps_id]
