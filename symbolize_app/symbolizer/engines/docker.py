"""The engine that runs pprof in a container."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines import query
from symbolize_app.symbolizer.engines.container import container, mount
from symbolize_app.symbolizer.engines.docker_image import ContainerClient
from symbolize_app.symbolizer.engines.problems import EngineError, EngineProblem
from symbolize_app.symbolizer.engines.processes import ENGINE_SECONDS, run_tool
from symbolize_app.symbolizer.engines.protocol import EngineResult

_KILLED = 137
_REMOVAL_SECONDS = 0.4  # Ctrl-C must not wait for the daemon


class DockerEngine:
    def __init__(self, client: ContainerClient) -> None:
        """`client` is from `docker_image.prepare`."""
        self._client = client

    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> EngineResult:
        question = query.query_for(debug_file, elf_addresses)
        options = ["--network=none", "--workdir=/tmp"]
        options.append(mount(debug_file.path, f"/input/{query.BINARY}"))
        # The query comes on stdin, because Docker on a Mac shares only some of its folders.
        script = f'cat >{query.QUERY} && PPROF_BINARY_PATH=/input exec pprof "$@"'
        program = ["sh", "-c", script, "sh", *query.ARGUMENTS]
        with container(self._client, options, program, _REMOVAL_SECONDS) as command:
            result = run_tool(command, ENGINE_SECONDS, question)
        if result.exit_code == _KILLED:
            raise EngineError.of(EngineProblem.CONTAINER_KILLED)
        if result.exit_code:
            raise EngineError.of(EngineProblem.CONTAINER_FAILED, result.complaint)
        return query.read_reply(result.output, result.complaint, debug_file)
