"""-o: a file that is written whole or not at all, and is never one of the inputs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from symbolize_app.run import Run
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause, write_atomically


def check_destination(output: Path, paths: Sequence[str]) -> None:
    """What can be refused before the work starts."""
    if not output.parent.is_dir():
        raise UsageError(f"-o {output}: the folder {output.parent} does not exist")
    if output.exists() and not output.is_file():
        raise UsageError(f"-o {output} is not a file; name a file to write")
    if output.exists() and any(Path(path).exists() and output.samefile(path) for path in paths):
        raise _is_an_input(output)


def write_destination(output: Path, data: bytes, *runs: Run) -> None:
    if output.exists():
        # The record's paths are relative to a dump. macOS ignores case.
        place = output.resolve().as_posix().casefold()
        inputs = (profile.path for run in runs for profile in run.record.profiles)
        if any(place.endswith(f"/{path.casefold()}") for path in inputs):
            raise _is_an_input(output)
    try:
        write_atomically(output, data)
    except OSError as error:
        raise SymbolizeError(f"cannot write {output}: {cause(error)}; choose another -o") from None


def _is_an_input(output: Path) -> UsageError:
    return UsageError(f"-o {output} is one of the inputs; choose another name")
