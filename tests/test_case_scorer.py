"""The scorer of dumps with a known truth refuses each way in which a result can be wrong."""

import pytest

from benchmarks.cases import fault

ROW = {"function": "watch", "file": "watch.go", "line": 7}
OTHER = {"function": "serve", "file": "main.go", "line": 1}
FINDING = {"type": "outlier", "nodes": ["db/e1"], "message": "heavy", **OTHER, "breakdown": [ROW]}
CRASH = {**FINDING, "type": "crash", "count": 2}
INCIDENT = {"kind": "incident", "nodes": ["e1"], "process_count": 2, "place": r"watch\.go:7"}


def record(*findings, **fields):
    return {"profiles": [{"node": "db/e1"}, {"node": "db/e10"}], "findings": findings, **fields}


@pytest.mark.parametrize(
    ("truth", "result", "expected"),
    [
        (INCIDENT, record(FINDING), None),
        (INCIDENT, record(), "no finding"),
        (INCIDENT, record(FINDING, nodes=[{}] * 3), "3 nodes, not 2"),
        (INCIDENT, record({**FINDING, "nodes": ["db/e10"]}), "wrong node: heavy"),
        (INCIDENT, record({**FINDING, "nodes": ["db/e1", "db/e10"]}), "wrong node: heavy"),
        (INCIDENT, record({**FINDING, "breakdown": [OTHER] * 8 + [ROW]}), "wrong place: heavy"),
        (INCIDENT, record(CRASH), "wrong type: heavy"),
        (INCIDENT, record(FINDING, FINDING), "2 findings: heavy"),
        ({**INCIDENT, "causes": 2}, record(FINDING, FINDING), None),
        ({**INCIDENT, "message": "cores"}, record(FINDING), "wrong cause: heavy"),
        ({"kind": "death", "deaths": 2}, record(CRASH), None),
        ({"kind": "death", "deaths": 3}, record(CRASH), "2 deaths, not 3: heavy"),
        ({"kind": "healthy"}, record(), None),
        ({"kind": "healthy"}, record(FINDING), "false finding: heavy"),
        ({"kind": "healthy"}, {}, "nothing was read"),
        ({"kind": "single", "place": "watch"}, record(summary=[{"breakdown": [ROW]}]), None),
        ({"kind": "single", "place": "watch"}, record(), "the summary lacks the place"),
    ],
)
def test_fault(truth, result, expected):
    assert fault(truth, result) == expected
