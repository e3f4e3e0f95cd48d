"""Which files of --symbols and --map were used, and why the others were not."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from symbolize_app.debuginfo.sources.given import Argument, GivenFile, GivenFiles
from symbolize_app.symbolizer.module import Module, base_name
from symbolize_app.symbolizer.problems import Unused
from symbolize_app.util.problems import Problem


class _Rejection(NamedTuple):
    code: Unused
    details: dict[str, str]
    causes: tuple[Problem, ...] = ()
    mapped_path: str = ""


class FileUsage:
    def __init__(self, given: GivenFiles) -> None:
        self._given = given
        self._used: set[str] = set()  # real paths
        self._rejections: dict[str, _Rejection] = {}
        self._served: set[str] = set()  # the mapped paths that got a given file
        self._seen: set[tuple[str, str]] = set()

    def use(self, module: Module, files: Sequence[GivenFile]) -> None:
        self._used.update(map(_real, files))
        if files:
            self._served.add(module.path)

    def reject(
        self, files: Iterable[GivenFile], module: Module, code: Unused, *causes: Problem
    ) -> None:
        for file in files:
            rejection = _Rejection(code, {"mapped": module.name}, causes, module.path)
            self._rejections.setdefault(_real(file), rejection)

    def reject_for_backtrace(
        self, files: Iterable[GivenFile], module: Module, why: Problem
    ) -> None:
        """Records a rejection that a folder need not report, as the backtrace gives the reason."""
        self.reject(files, module, Unused.NOT_FOR_BACKTRACE, why)

    def reject_link(self, debug_file: GivenFile, binary: GivenFile) -> None:
        details = {"linked_by": binary.path.name}
        self._rejections[_real(debug_file)] = _Rejection(Unused.WRONG_CRC, details)

    def matched_by_id(self, module: Module, build_id: str, maps: Sequence[GivenFile]) -> None:
        """`build_id` is a GNU or a Go one. `maps` are the files that --map gives for the module."""
        if not self._given or (module.path, build_id) in self._seen:
            return
        self._seen.add((module.path, build_id))
        self.use(module, self._given.with_id(build_id))
        for file in (*maps, *self._given.named(module.name)):
            found = file.go_build_id if "/" in build_id else file.build_id
            code = Unused.OTHER_BUILD_ID if found else Unused.LACKS_BUILD_ID
            details = {"mapped": module.name, "wanted": build_id, "found": found or ""}
            self._rejections.setdefault(_real(file), _Rejection(code, details, (), module.path))

    def unused(self) -> list[Problem]:
        return [problem for each in self._given.arguments for problem in self._problems(each)]

    def _problems(self, argument: Argument) -> Iterator[Problem]:
        option = "--map" if argument.mapped_name else "--symbols"

        def problem(path: Path, why: _Rejection) -> Problem:
            details = {"option": option, "name": path.name, **why.details}
            return Problem(why.code, details=details, quote=str(path), causes=why.causes)

        # A supplement is found by the ID in a debug file, which a run from the cache never opens.
        unused = [f for f in argument.files if _real(f) not in self._used and not f.is_supplement]
        if argument.unreadable and not argument.files:
            path, error = next(iter(argument.unreadable.items()))
            yield problem(path, _Rejection(Unused.NOT_ELF, {"why": error}))
        elif not argument.is_folder:
            otherwise = _Rejection(Unused.UNRELATED, {})
            if argument.mapped_name:
                name = base_name(argument.mapped_name)
                otherwise = _Rejection(Unused.NO_SUCH_MAPPING, {"mapped": name})
            for file in unused:
                yield problem(argument.path, self._rejections.get(_real(file), otherwise))
        elif not argument.files:
            yield problem(argument.path, _Rejection(Unused.EMPTY_FOLDER, {}))
        else:
            # A folder may hold many builds. The others are no news where one of them served.
            rejected = [(f, why) for f in unused if (why := self._rejections.get(_real(f)))]
            for file, why in rejected:
                if why.mapped_path not in self._served and why.code is not Unused.NOT_FOR_BACKTRACE:
                    inside = file.path.relative_to(argument.path.absolute())
                    yield problem(argument.path / inside, why)
            if not rejected and len(unused) == len(argument.files):
                yield problem(argument.path, _Rejection(Unused.NO_MATCH_IN_FOLDER, {}))


def _real(file: GivenFile) -> str:
    return os.path.realpath(file.path)
