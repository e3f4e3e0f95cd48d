"""Finds a pprof to show symbolized profiles with: the machine's own, or the one in the image."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from symbolize_app.symbolizer.engines import docker
from symbolize_app.symbolizer.engines.pprof import find_pprof
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.select import AUTO, EngineOptions
from symbolize_app.util.problems import Problem
from symbolize_app.util.progress import Progress

Viewer = Callable[[Sequence[Path], Sequence[str], "int | None"], AbstractContextManager[list[str]]]
"""Takes profiles, pprof's arguments and a port for its web UI, and gives the command to run."""

_CONTAINER_PORT = 8080


def find_viewer(options: EngineOptions, progress: Progress, *, for_web: bool) -> Viewer:
    """Returns the first pprof that runs here. Raises `EngineError` with the reason for each."""
    reasons = []
    if options.engine != "docker":
        try:
            return partial(_local, [str(find_pprof())])
        except EngineError as error:
            reasons.append(Problem.of(EngineProblem.FAILED, error.problem, engine="pprof"))
    if options.engine in (AUTO, "docker"):
        try:
            return partial(_in_container, docker.prepare(progress, options.may_build))
        except EngineError as error:
            reasons.append(Problem.of(EngineProblem.FAILED, error.problem, engine="docker"))
    go = shutil.which("go")
    if go and options.engine != "docker" and not for_web:
        return partial(_local, [go, "tool", "pprof"])  # it cannot symbolize, but it can show
    raise EngineError.of(EngineProblem.NO_VIEWER, *reasons)


def _local(
    program: list[str], profiles: Sequence[Path], arguments: Sequence[str], port: int | None
) -> AbstractContextManager[list[str]]:
    web = [f"-http=127.0.0.1:{port}", "-no_browser"] if port else []
    return nullcontext([*program, "-symbolize=none", *web, *arguments, *map(str, profiles)])


def _in_container(
    client: docker.ContainerClient,
    profiles: Sequence[Path],
    arguments: Sequence[str],
    port: int | None,
) -> AbstractContextManager[list[str]]:
    inside = [f"/input/{index}/{path.name}" for index, path in enumerate(profiles)]
    options = list(map(docker.mount, profiles, inside))
    if arguments and (here := Path.cwd()) != here.parent:
        # So that the paths of -output and -diff_base mean what they do outside.
        workdir = str(here) if len(here.parts) > 2 else "/work"
        options += [docker.mount(here, workdir, writable=not port), f"--workdir={workdir}"]
    if port:
        options.append(f"--publish=127.0.0.1:{port}:{_CONTAINER_PORT}")
        arguments = [f"-http=0.0.0.0:{_CONTAINER_PORT}", "-no_browser", *arguments]
    else:
        options.append("--network=none")
        if sys.stdin.isatty() and sys.stdout.isatty():
            options.append("--tty")
    return docker.container(client, options, ["pprof", "-symbolize=none", *arguments, *inside])
