"""Finding a container engine, and building the pprof image once."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.processes import run_tool
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress
from symbolize_app.util.resources import template

BUILD_SECONDS = 900
ANSWER_SECONDS = 20
_BUILD_ARGUMENTS = {"GO_IMAGE": "SYMBOLIZE_GO_IMAGE", "BASE_IMAGE": "SYMBOLIZE_BASE_IMAGE"}


class ContainerClient(NamedTuple):
    command: str
    is_podman: bool
    is_rootless_docker: bool


def prepare(progress: Progress, may_build: bool, rebuild: bool = False) -> ContainerClient:
    """A client that has the image. Raises `EngineError`."""
    client = find_client()
    if (rebuild and may_build) or not has_image(client):
        if not may_build:
            raise EngineError.of(EngineProblem.IMAGE_NOT_BUILT)
        _build_image(client, progress, afresh=rebuild)
    return client


def find_client() -> ContainerClient:
    """Docker or Podman, whichever answers. Raises `EngineError`."""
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
    """Changes with the Dockerfile and its base images, and with nothing else."""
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
        result = run_tool(command, BUILD_SECONDS)
    if result.exit_code:
        raise EngineError.of(EngineProblem.IMAGE_BUILD_FAILED, result.complaint)


def _build_arguments() -> list[str]:
    return [
        f"--build-arg={name}={os.environ[variable]}"
        for name, variable in _BUILD_ARGUMENTS.items()
        if os.environ.get(variable)
    ]
