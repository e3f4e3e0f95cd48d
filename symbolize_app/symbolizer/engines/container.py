"""Running a program from the pprof image: as the user, confined, and removed afterwards."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from symbolize_app.symbolizer.engines.docker_image import ANSWER_SECONDS, ContainerClient, image_tag

_CONFINED = ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--tmpfs=/tmp")
_SELINUX = "/sys/fs/selinux/enforce"


@contextmanager
def container(
    client: ContainerClient,
    options: Sequence[str],
    program: Sequence[str],
    removal_seconds: float = ANSWER_SECONDS,
) -> Iterator[list[str]]:
    """The command to run. Killing the client would leave the container, so it is removed here.

    The removal goes on by itself after `removal_seconds`.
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
        nowhere = subprocess.DEVNULL
        with suppress(OSError, subprocess.TimeoutExpired):
            removal = subprocess.Popen(
                [client.command, "rm", "--force", name],
                stdin=nowhere,
                stdout=nowhere,
                stderr=nowhere,
                start_new_session=True,
            )
            removal.wait(removal_seconds)


def mount(source: Path, target: str, *, writable: bool = False) -> str:
    """`--volume` splits at colons, which Materialize's dump folders have. This is one CSV row."""
    fields = ["type=bind", f"source={source.resolve()}", f"target={target}"]
    quoted = ['"' + field.replace('"', '""') + '"' for field in fields]
    return "--mount=" + ",".join(quoted if writable else [*quoted, "readonly"])


def _as_this_user(client: ContainerClient) -> list[str]:
    """The options under which the container can read this user's private files."""
    if not hasattr(os, "getuid"):  # Windows, where mounted files have no owner
        return []
    if client.is_rootless_docker:
        return ["--user=0:0"]  # its root is the user who runs the daemon
    keeps_id = ["--userns=keep-id"] if client.is_podman and os.getuid() else []
    return [f"--user={os.getuid()}:{os.getgid()}", *keeps_id]
