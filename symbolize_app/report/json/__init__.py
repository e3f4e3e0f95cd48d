"""The JSON that the commands print. Its fields are public: they may be added to, never removed."""

from __future__ import annotations

import json
from typing import Any

from symbolize_app.profile.kinds import family
from symbolize_app.util.problems import Problem, describe

SCHEMA = 1

Json = dict[str, Any]


def as_json(value: object) -> str:
    return json.dumps(value, indent=2)


def problem_json(problem: Problem) -> Json:
    return {"node": problem.node, "code": problem.code.value, "message": describe(problem)}


def kind_json(kind: str | None) -> Json:
    """`kind` keeps its released values. `variant` tells mutex from block, and so on."""
    public = kind and family(kind)
    return {"kind": public} if public == kind else {"kind": public, "variant": kind}
