"""A real Go process with labelled goroutines. See fixtures/go-service."""

import os
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.fixtures import FIXTURES
from tests.support.tools import require

ODD_LABEL = 'a "b", c\\\n\u00e9\udcff'  # the value of each worker's label `odd`


class Service(NamedTuple):
    url: str
    process: subprocess.Popen


def build_go_service(folder):
    program = folder / "service"
    command = [require("go"), "build", "-trimpath", "-buildvcs=false", "-o", program, "."]
    subprocess.run(command, cwd=FIXTURES / "go-service", check=True)
    return program


@contextmanager
def serving(*argv, **environment):
    """Runs a program that prints its port once it listens on loopback."""
    with subprocess.Popen(
        list(map(str, argv)), stdout=subprocess.PIPE, env={**os.environ, **environment}
    ) as process:
        try:
            yield Service(f"http://127.0.0.1:{int(process.stdout.readline())}", process)
        finally:
            process.kill()
