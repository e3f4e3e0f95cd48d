"""The engine that runs pprof in a container."""

from __future__ import annotations

from collections.abc import Sequence

from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines import query
from symbolize_app.symbolizer.engines.container import container, mount
from symbolize_app.symbolizer.engines.processes import ENGINE_SECONDS, finished
from symbolize_app.symbolizer.engines.protocol import Answer, EngineError

_KILLED = 137


class DockerEngine:
    def __init__(self, client: str) -> None:
        """`client` is from `docker_image.prepare`."""
        self._client = client

    def resolve(self, debug_file: DebugFile, elf_addresses: Sequence[int]) -> Answer:
        question = query.query_for(debug_file, elf_addresses)
        options = ["--network=none", "--workdir=/tmp"]
        options.append(mount(debug_file.path, f"/input/{query.BINARY}"))
        # The query comes on stdin, because Docker on a Mac shares only some of its folders.
        script = f'cat >{query.QUERY} && PPROF_BINARY_PATH=/input exec pprof "$@"'
        program = ["sh", "-c", script, "sh", *query.ARGUMENTS]
        with container(self._client, options, program) as command:
            result = finished(command, ENGINE_SECONDS, question)
        if result.exit_code == _KILLED:
            raise EngineError("its container was killed, probably for memory; give Docker more")
        if result.exit_code:
            raise EngineError(f"its container failed: {result.complaint}")
        return query.read_reply(result.output, result.complaint, debug_file)
