"""The built zipapp, the Pythons that run it, and Docker."""

import os
import shutil
import subprocess
import sys
from functools import cache

from filelock import FileLock

from symbolize_app.dump.pack.zipapp import built_app
from tests.support.tools import ROOT, missing, require

APP_FOLDER = ROOT / ".work" / "app"  # where `make test` has built it
BASE_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))


@cache
def app():
    APP_FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(APP_FOLDER / "tests.lock"):
        return built_app(APP_FOLDER, lambda message: None)


def python(which):
    """`which` is oldest, newest or arm64."""
    variable = f"SYMBOLIZE_{which.upper()}_PYTHON"
    return os.environ.get(variable) or missing(f"the {which} Python in ${variable}")


def execute(*command, cwd=None, env=None, timeout=1200, **options):
    """Without this checkout on Python's path. A traceback fails any test."""
    environment = {**os.environ, **{key: str(value) for key, value in (env or {}).items()}}
    if "PYTHONPATH" not in (env or {}):
        environment.pop("PYTHONPATH", None)
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert "Traceback (most recent call last)" not in result.stderr, result.stderr
    return result


@cache
def _docker_answers():
    return shutil.which("docker") and execute("docker", "version").returncode == 0


def docker():
    return require("docker") if _docker_answers() else missing("a running Docker daemon")


def tools_for(engine):
    """The programs, by name, that a PATH needs for that engine and no earlier one."""
    if engine == "pprof":
        return {"pprof": require("pprof"), "llvm_symbolizer": require("llvm-symbolizer-19")}
    return {"docker": docker()} if engine == "docker" else {}
