"""The files of `templates/`."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def templates() -> Path:
    """Inside the package in a wheel or a zipapp, beside it in a checkout."""
    installed = PACKAGE / "templates"
    return installed if installed.is_dir() else PACKAGE.parent / "templates"


def template(name: str) -> str:
    return (templates() / name).read_text(encoding="utf-8")
