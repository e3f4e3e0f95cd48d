"""A run with its text changed, and the change that every ticket gets."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from symbolize_app.profile.model import Profile
from symbolize_app.profile.places import Place
from symbolize_app.record import NodeError, ProfileRecord, RunRecord
from symbolize_app.run import NamedProfile, Run
from symbolize_app.util.urls import without_credentials

_URL = re.compile(r"\b(?:https?|s3)://\S+?(?=[,;:.)]*(?:\s|$))", re.IGNORECASE)
_FOLDERS = re.compile(r"(?:file://|(?<![^\s'\"`(\[=]))(?:~/|/[^\s/]+/)(?:[^\s/]+/)*")


class Rewriter:
    """Changes nothing, until a subclass says otherwise."""

    def node(self, name: str) -> str:
        return name

    def path(self, path: str) -> str:
        """A path inside the dump."""
        return path

    def message(self, text: str) -> str:
        return text

    def profile(self, named: NamedProfile) -> tuple[Profile, dict[int, Place]]:
        return named.read()


def rewritten(run: Run, rewriter: Rewriter) -> Run:
    def message(text: str | None) -> str | None:
        return text and rewriter.message(text)

    def profile_record(record: ProfileRecord) -> ProfileRecord:
        node, path = rewriter.node(record.node), rewriter.path(record.path)
        return replace(record, node=node, path=path, output=None, reason=message(record.reason))

    record = RunRecord(
        list(map(profile_record, run.record.profiles)),
        [
            replace(each, source=message(each.source), reason=message(each.reason))
            for each in run.record.binaries
        ],
        [
            NodeError(each.node and rewriter.node(each.node), rewriter.message(each.message))
            for each in run.record.errors
        ],
    )
    profiles = [
        replace(each, record=profile_record(each.record), read=partial(rewriter.profile, each))
        for each in run.profiles
    ]
    return Run(
        rewriter.message(run.title),
        record,
        profiles,
        lambda profile, mapping_id: rewriter.message(run.why_bare(profile, mapping_id)),
    )


class Scrubber(Rewriter):
    """A reason may quote another program, which knows nothing of what a ticket must not hold."""

    def __init__(self) -> None:
        self._own_folders: list[str] = []  # known whole, since they may have spaces
        for find in (Path.cwd, Path.home):
            with suppress(OSError, RuntimeError):
                self._own_folders += [str(folder) for folder in [find()] if folder.name]

    def message(self, text: str) -> str:
        for folder in self._own_folders:
            text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?![\w.-])", "~", text)
        return _FOLDERS.sub(".../", _URL.sub(lambda url: without_credentials(url[0]), text))
