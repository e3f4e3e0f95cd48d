"""The JSON answers of the commands that ask about a cluster."""

import json

from tests.support.cli import symbolize

OFFLINE = ("--offline", "--engine", "builtin")


def answer(command, *args, **options):
    """With its `exit_code` and `stderr` added."""
    result = symbolize(command, *args, *OFFLINE, "--json", **options)
    assert result.stdout, result.stderr
    return {**json.loads(result.stdout), "exit_code": result.returncode, "stderr": result.stderr}


def totals(found):
    return {each["node"]: each["total"] for each in found["nodes"]}


def counted(found):
    """The file that counts for each node."""
    return {each["node"]: each["path"] for each in found["nodes"]}


def flat(found):
    return {each["name"]: each["flat"] for each in found["functions"] if each["flat"]}


def errors(found):
    return [(each["node"], each["message"]) for each in found["errors"]]
