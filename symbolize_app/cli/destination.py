"""-o: a file that is written whole or not at all, and is never one of the inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause, write_atomically


def check_destination(output: Path, inputs: Iterable[str | Path]) -> None:
    """Inputs are told by file identity, so no link, spelling or letter case gets past."""
    if not output.parent.is_dir():
        raise UsageError(f"-o {output}: the folder {output.parent} does not exist")
    if not output.exists():
        return
    if not output.is_file():
        raise UsageError(f"-o {output} is not a file; name a file to write")
    identity = output.stat()
    for each in inputs:
        with suppress(OSError):  # what is not there cannot be overwritten
            if os.path.samestat(identity, Path(each).stat()):
                raise UsageError(f"-o {output} is one of the inputs; choose another name")


def write_destination(output: Path, data: bytes) -> None:
    try:
        write_atomically(output, data)
    except OSError as error:
        raise SymbolizeError(f"cannot write {output}: {cause(error)}; choose another -o") from None
