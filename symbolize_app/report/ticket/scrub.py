"""Takes this machine's folders and any credentials out of what other programs said."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from symbolize_app.pipeline.run import Logs, Run
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.util.problems import Problem
from symbolize_app.util.urls import without_credentials

_URL = re.compile(r"\b(?!file:)[a-z]\w*://\S+?(?=[,;:.)]*(?:\s|$))", re.IGNORECASE)
_FOLDERS = re.compile(r"(?:file://|(?<![^\s'\"`(\[=]))(?:~/|/[^\s/]+/)(?:[^\s/]+/)*")


def scrubbed(run: Run) -> Run:
    run = with_problems(run, lambda each: replace(each, quote=each.quote and scrub(each.quote)))
    backtraces = [replace(each, message=scrub(each.message)) for each in run.logs.backtraces]
    return replace(run, logs=replace(run.logs, backtraces=backtraces))


def scrub(text: str) -> str:
    for find in (Path.cwd, Path.home):  # known whole, since they may have spaces
        with suppress(OSError, RuntimeError):
            if (folder := find()).name:
                text = re.sub(rf"(?<![\w.]){re.escape(str(folder))}(?![\w.-])", "~", text)
    return _FOLDERS.sub(".../", _URL.sub(lambda url: without_credentials(url[0]), text))


def with_problems(run: Run, change: Callable[[Problem], Problem]) -> Run:
    """A copy with every problem and cause changed, and without this machine's unused files."""

    def deeply(problem: Problem) -> Problem:
        return replace(change(problem), causes=tuple(map(deeply, problem.causes)))

    def each_of(problems: list[Problem]) -> list[Problem]:
        return list(map(deeply, problems))

    once = cache(deeply)  # many locations share a reason
    locations = [
        each._replace(problem=once(each.problem)) if each.problem else each
        for each in run.table.locations
    ]
    table = run.table.copy_with(locations=locations)
    return Run(
        run.title,
        table,
        HiddenFrames(table),
        [replace(e, problems=each_of(e.problems), doubts=each_of(e.doubts)) for e in run.profiles],
        [replace(each, problems=each_of(each.problems)) for each in run.binaries],
        each_of(run.problems),
        own=run.own,
        logs=Logs(
            run.logs.searched,
            [
                replace(each, problems=each_of(each.problems), doubts=each_of(each.doubts))
                for each in run.logs.backtraces
            ],
            each_of(run.logs.problems),
        ),
    )
