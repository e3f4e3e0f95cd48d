"""Running the program as a user does."""

import json
import os
import sys

from tests.support.apps import execute
from tests.support.tools import ROOT

PROGRAM = [sys.executable, "-m", "symbolize_app"]


def environment(extra=None):
    return {**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in (extra or {}).items()}}


def symbolize(*args, cwd=None, env=None):
    """`env` adds to the test's environment. A traceback fails any test."""
    return execute(*PROGRAM, *args, cwd=cwd, env=environment(env), timeout=600)


def record_of(*args, **options):
    """The run record of a run without a report, with its `exit_code` and `stderr` added."""
    result = symbolize(*args, "--json", "--no-report", **options)
    assert result.stdout, result.stderr
    return {**json.loads(result.stdout), "exit_code": result.returncode, "stderr": result.stderr}
