"""Finding a container engine, and building the pprof image once."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from symbolize_app.symbolizer.engines.processes import finished
from symbolize_app.symbolizer.engines.protocol import EngineError, NotInstalled
from symbolize_app.util.progress import Progress
from symbolize_app.util.resources import template

BUILD_SECONDS = 900
ANSWER_SECONDS = 20
_BUILD_ARGUMENTS = {"GO_IMAGE": "SYMBOLIZE_GO_IMAGE", "BASE_IMAGE": "SYMBOLIZE_BASE_IMAGE"}


def prepare(progress: Progress, may_build: bool, rebuild: bool = False) -> str:
    """The client's command, once the image is there. Raises `EngineError`."""
    client = find_client()
    if (rebuild and may_build) or not has_image(client):
        if not may_build:
            raise EngineError("its image is not built, and --offline and --quick never build it")
        _build_image(client, progress, afresh=rebuild)
    return client


def find_client() -> str:
    """Docker's or Podman's command, whichever has an engine that answers."""
    clients = [found for found in map(shutil.which, ("docker", "podman")) if found]
    if not clients:
        raise NotInstalled("not installed")
    complaints = []
    for client in clients:
        result = finished([client, "version"], ANSWER_SECONDS)
        if not result.exit_code:
            return client
        complaints.append(result.complaint)
    if "permission denied" in complaints[0].lower():
        raise EngineError("this user may not use its daemon; join the docker group")
    raise EngineError("its daemon is not running; start it")


def image_tag() -> str:
    """Changes with the Dockerfile and its base images, and with nothing else."""
    content = "\0".join([template("Dockerfile"), *_build_arguments()])
    return f"symbolize-pprof:{hashlib.sha256(content.encode()).hexdigest()[:16]}"


def has_image(client: str) -> bool:
    return not finished([client, "image", "inspect", image_tag()], ANSWER_SECONDS).exit_code


def _build_image(client: str, progress: Progress, *, afresh: bool) -> None:
    progress.step(
        f"building the Docker image {image_tag()}, once; it takes a few minutes "
        "(--engine builtin needs no image)"
    )
    options = [*_build_arguments(), *(["--no-cache"] if afresh else [])]
    if network := os.environ.get("SYMBOLIZE_BUILD_NETWORK"):
        options.append(f"--network={network}")
    with tempfile.TemporaryDirectory(prefix="symbolize-") as context:
        Path(context, "Dockerfile").write_text(template("Dockerfile"), encoding="utf-8")
        command = [client, "build", "--force-rm", "--tag", image_tag(), *options, context]
        result = finished(command, BUILD_SECONDS)
    if result.exit_code:
        raise EngineError(f"its image did not build: {result.complaint}")


def _build_arguments() -> list[str]:
    return [
        f"--build-arg={name}={os.environ[variable]}"
        for name, variable in _BUILD_ARGUMENTS.items()
        if os.environ.get(variable)
    ]
