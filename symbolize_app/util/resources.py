"""Where this program's own files are."""

from __future__ import annotations

import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def templates() -> Path:
    """Inside the package in a wheel or a zipapp, beside it in a checkout."""
    installed = PACKAGE / "templates"
    return installed if installed.is_dir() else PACKAGE.parent / "templates"


def template(name: str) -> str:
    return (templates() / name).read_text(encoding="utf-8")


def running_zipapp() -> Path | None:
    """The .pyz file that was started, unless this is an installed copy."""
    archive = getattr(getattr(sys.modules["__main__"], "__loader__", None), "archive", None)
    return Path(archive).resolve() if archive else None
