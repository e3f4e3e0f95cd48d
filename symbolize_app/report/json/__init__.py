"""Builds the JSON that the commands print. Its fields are public, so none may be removed."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from symbolize_app.backtraces.trace import Death
from symbolize_app.profile.kinds import family
from symbolize_app.util.problems import Problem, describe

SCHEMA = 1

Json = dict[str, Any]


def as_json(value: object) -> str:
    return json.dumps(value, indent=2)


def fields_json(record: object, *names: str) -> Json:
    return {name: getattr(record, name) for name in names}


def problems_json(problems: Iterable[Problem]) -> list[Json]:
    return [{"node": p.node, "code": p.code.value, "message": describe(p)} for p in problems]


def death_json(death: Death | None) -> Json:
    return {"cause": death and death.cause.value, "signal": (death and death.signal) or None}


def place_json(place: tuple[str, str, int] | None, key: str = "name") -> Json:
    """Returns a `Place`'s name under `key`, its file and its line. What it lacks is null."""
    name, file, line = place or ("", "", 0)
    return {key: name or None, "file": file or None, "line": line or None}


def kind_json(kind: str | None) -> Json:
    """Returns a profile kind's JSON fields, like `{"kind": "contention", "variant": "mutex"}`."""
    public = kind and family(kind)
    return {"kind": public} if public == kind else {"kind": public, "variant": kind}
