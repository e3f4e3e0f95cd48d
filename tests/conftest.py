import os
from pathlib import Path

import pytest

INHERITED_SETTINGS = (
    "DEBUGINFOD_",
    "MZ_DEBUGINFO_URL",
    "PPROF_",
    "SHIV_",
    "SYMBOLIZE_ENGINE",
    "AWS_PROFILE",
)
TOOL_HOMES = {
    "CARGO_HOME": ".cargo",
    "RUSTUP_HOME": ".rustup",
    "GOPATH": "go",
    "GOCACHE": ".cache/go-build",
    "PYENV_ROOT": ".pyenv",
}


@pytest.fixture(scope="session", autouse=True)
def pinned_environment():
    """No server or proxy of the developer's; toolchains keep their folders when HOME moves."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(INHERITED_SETTINGS) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # each run would compile again
        for name, folder in TOOL_HOMES.items():
            patch.setenv(name, os.environ.get(name, str(Path.home() / folder)))
        yield


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / ".cache"))
    monkeypatch.setenv("SYMBOLIZE_CACHE", str(home / "symbolize-cache"))
    return home
