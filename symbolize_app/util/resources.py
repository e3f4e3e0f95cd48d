"""Finds this program's own files: its templates, and the zipapp that it runs from."""

from __future__ import annotations

import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def templates() -> Path:
    """Returns the templates' folder: inside an installed package, or beside a checkout's."""
    installed = PACKAGE / "templates"
    return installed if installed.is_dir() else PACKAGE.parent / "templates"


def template(name: str) -> str:
    return (templates() / name).read_text(encoding="utf-8")


def running_zipapp() -> Path | None:
    """Returns the .pyz file that was started, or None for an installed copy."""
    archive = getattr(getattr(sys.modules["__main__"], "__loader__", None), "archive", None)
    return Path(archive).resolve() if archive else None
