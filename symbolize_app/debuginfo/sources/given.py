"""Finds the ELF files that the user gave with --symbols and --map, by build ID or by name."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from symbolize_app.binary.dwarf.supplement import file_id
from symbolize_app.binary.elf import MAGIC, BadElf, ElfFile, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.util.files import cause
from symbolize_app.util.problems import UsageError
from symbolize_app.util.utf8 import decode

SYSTEM_DEBUG_FOLDER = Path("/usr/lib/debug")
_DEBUG_SUFFIX = re.compile(r"\.(debug|dbg|unstripped|stripped)$")


class DebugLink(NamedTuple):
    """Holds a .gnu_debuglink section: the name and checksum of the file with the debug info."""

    name: str
    crc: int


@dataclass(frozen=True, eq=False)
class GivenFile:
    path: Path
    build_id: str | None
    go_build_id: str | None
    has_code: bool
    detail: Detail
    is_supplement: bool  # it has no segments, as a dwz file has none
    link: DebugLink | None

    @property
    def names(self) -> set[str]:
        """Returns the file's name and its symlink target's, each with and without `.debug`."""
        names = {self.path.name, Path(os.path.realpath(self.path)).name}
        return names | {_DEBUG_SUFFIX.sub("", name) for name in names}


@dataclass(eq=False)
class Argument:
    """Holds one --symbols PATH or --map NAME=FILE, and the files that were found there."""

    path: Path  # as the user spelled it
    mapped_name: str | None = None
    files: list[GivenFile] = field(default_factory=list)
    # Says why the named file, or an ELF file in the named folder, cannot be read.
    unreadable: dict[Path, str] = field(default_factory=dict)

    @property
    def is_folder(self) -> bool:
        return self.path.is_dir()


class GivenFiles:
    """Indexes the ELF files under --symbols and --map on first use. Raises `UsageError`."""

    def __init__(self, symbols: Sequence[Path] = (), maps: Sequence[tuple[str, Path]] = ()) -> None:
        self._arguments = [Argument(path, name) for name, path in maps]
        self._arguments += [Argument(Path(path)) for path in dict.fromkeys(symbols)]
        for argument in self._arguments:
            if argument.mapped_name and not argument.path.is_file():
                raise UsageError(f"--map {argument.mapped_name}={argument.path}: no such file")
            if not argument.path.exists():
                raise UsageError(f"--symbols {argument.path}: no such file or folder")

    def __bool__(self) -> bool:
        return bool(self._arguments)

    @cached_property
    def arguments(self) -> list[Argument]:
        for argument in self._arguments:
            _read_argument(argument)
        return self._arguments

    def with_id(self, build_id: str) -> list[GivenFile]:
        return self._files.get(("id", build_id), [])

    def named(self, name: str) -> list[GivenFile]:
        return self._files.get(("name", name), [])

    def paths_for(self, build_id: str) -> list[Path]:
        """Returns the files to try for this GNU build ID, and those that their debug links name.

        Files that cannot be read, such as 32-bit ones, come last so that the user learns why.
        """
        files = self.with_id(build_id)
        if not any(file.detail >= Detail.INLINES for file in files):
            files = [*files, *(linked for file in files for linked in self.linked(file))]
        others = (path for argument in self.arguments for path in argument.unreadable)
        unreadable = [path for path in others if path.is_file() and build_id in _head(path).hex()]
        return [*dict.fromkeys(file.path for file in files), *unreadable]

    def mapped_as(self, name: str) -> list[GivenFile]:
        return [
            file for option in self.arguments if option.mapped_name == name for file in option.files
        ]

    def linked(self, file: GivenFile) -> list[GivenFile]:
        """Returns the files that a file's .gnu_debuglink may mean: given, or where gdb looks."""
        if file.link is None:
            return []
        found = [other for other in self.named(file.link.name) if other.path.name == file.link.name]
        folder = Path(os.path.realpath(file.path)).parent
        for place in (folder, folder / ".debug", Path(f"{SYSTEM_DEBUG_FOLDER}{folder}")):
            with suppress(OSError, ValueError, BadElf):
                if (path := place / file.link.name).is_file():
                    found.append(read_given(path))
        return [other for other in found if not other.path.samefile(file.path)]

    @cached_property
    def _files(self) -> dict[tuple[str, str], list[GivenFile]]:
        index = defaultdict(list)
        for argument in self.arguments:
            for file in argument.files:
                for build_id in filter(None, (file.build_id, file.go_build_id)):
                    index["id", build_id].append(file)
                for name in file.names:
                    index["name", name].append(file)
        return index


def read_given(path: Path) -> GivenFile:
    """Reads what identifies an ELF file. Raises `OSError` or `BadElf`."""
    with open_elf(path) as elf:
        build_id = file_id(elf)
        return GivenFile(
            path.absolute(),
            build_id and unpadded(build_id),
            elf.go_build_id,
            elf.has_code,
            elf.detail,
            not elf.layout.segments,
            _debug_link(elf),
        )


def _debug_link(elf: ElfFile) -> DebugLink | None:
    section = elf.section(".gnu_debuglink")
    if section is None or section.size > 4096:
        return None
    data = elf.read(section.file_offset, section.size)
    name = Path(decode(data.partition(b"\0")[0])).name
    return DebugLink(name, int.from_bytes(data[-4:], "little")) if name else None


def _read_argument(argument: Argument) -> None:
    is_folder = argument.is_folder
    if not is_folder and not argument.path.is_file():
        argument.unreadable[argument.path] = "it is not a regular file"
        return
    for path in _files_under(argument.path) if is_folder else [argument.path]:
        try:
            argument.files.append(read_given(path))
        except (OSError, BadElf) as error:
            if not is_folder or _head(path).startswith(MAGIC):
                argument.unreadable[path] = cause(error)


def _head(path: Path) -> bytes:
    """Returns a file's first page, where linkers put the build ID, or b"" if it is unreadable."""
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(4096)
    return b""


def _files_under(root: Path) -> Iterator[Path]:
    """Yields all files but `.o` and `.dwo` ones. It follows links, but enters no folder twice."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort()
        # An object file has no build ID, and a build folder holds thousands.
        paths = (Path(folder, name) for name in sorted(names) if not name.endswith((".o", ".dwo")))
        yield from filter(os.path.isfile, paths)
