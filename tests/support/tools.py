"""Real tools. A test skips without one, except in CI, which must have them all."""

import os
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def require(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def require_linker(arguments):
    """The one that a compiler's arguments ask for, if any."""
    for linker in re.findall(r"-fuse-ld=(\w+)", " ".join(map(str, arguments))):
        require(f"ld.{linker}")


def require_header(name):
    if not Path("/usr/include", name).exists():
        missing(f"<{name}>")


def public_profiles():
    """Other projects' test profiles, which are not ours to commit."""
    default = ROOT.parent / "shared" / "public-profiles"
    folder = Path(os.environ.get("SYMBOLIZE_PUBLIC_PROFILES", default))
    if not folder.is_dir():
        pytest.skip("needs other projects' profiles in $SYMBOLIZE_PUBLIC_PROFILES")
    return folder


def path_with(folder, **programs):
    """A PATH that holds only these programs. An underscore in a name stands for a hyphen."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, target in programs.items():
        (folder / name.replace("_", "-")).symlink_to(target)
    return str(folder)
