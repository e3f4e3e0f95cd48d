"""Running a program from the pprof image: as the user, confined, and gone afterwards."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from symbolize_app.symbolizer.engines.docker_image import ANSWER_SECONDS, image_tag
from symbolize_app.symbolizer.engines.processes import finished
from symbolize_app.symbolizer.engines.protocol import EngineError

_CONFINED = ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--tmpfs=/tmp")


@contextmanager
def container(client: str, options: Sequence[str], program: Sequence[str]) -> Iterator[list[str]]:
    """The command to run. Killing the client would leave the container, so it is removed here."""
    name = f"symbolize-{os.getpid()}-{os.urandom(4).hex()}"
    user = [f"--user={os.getuid()}:{os.getgid()}", "--env=HOME=/tmp"]
    if Path(client).name == "podman" and os.getuid():
        user.append("--userns=keep-id")
    run = [client, "run", "--rm", "--interactive", "--pull=never", f"--name={name}"]
    try:
        yield [*run, *_CONFINED, *user, *options, image_tag(), *program]
    finally:
        with suppress(EngineError):
            finished([client, "rm", "--force", name], ANSWER_SECONDS)


def mount(source: Path, target: str, *, writable: bool = False) -> str:
    """`--volume` splits at colons, which Materialize's dump folders have. This is one CSV row."""
    fields = ["type=bind", f"source={source.resolve()}", f"target={target}"]
    quoted = ['"' + field.replace('"', '""') + '"' for field in fields]
    return "--mount=" + ",".join(quoted if writable else [*quoted, "readonly"])
