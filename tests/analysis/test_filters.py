import pytest

from tests.support.clusters import answer, ask, flat, labelled, pods, totals


@pytest.fixture
def dump(tmp_path):
    samples = [
        ("a", 1, [("job", "1"), ("job", "1"), ("user", "ann")]),
        ("b", 10, [("job", "12"), ("user", "bob")]),
        ("c", 100, [("job", "x=y~z"), ("bytes", 64)]),
        ("d", 1000, []),
    ]
    return pods(tmp_path, {"db-1": labelled(samples), "web[0]": labelled(samples[3:]), "db-2": b""})


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["job=1"], {"a": 1}),
        (["job~1"], {"a": 1, "b": 10}),
        (["job~^1$"], {"a": 1}),
        (["job=x=y~z"], {"c": 100}),
        (["job=1", "job=12"], {"a": 1, "b": 10}),
        (["job~1", "user=bob"], {"b": 10}),
        (["bytes=64"], {"c": 100}),
        (["node~web"], {"d": 1000}),
    ],
)
def test_labels(dump, labels, expected):
    assert flat(answer("top", dump, *(f"--label={each}" for each in labels))) == expected


def test_a_node_without_matching_samples_is_present_with_nothing(dump):
    report = answer("top", dump, "--label", "job=1")
    assert (totals(report), report["absent"]) == ({"db-1": 1, "web[0]": 0}, ["db-2"])


def test_nodes(dump):
    report = answer("top", dump, "--node", "db-*")
    assert (totals(report), report["absent"]) == ({"db-1": 1111}, ["db-2"])
    report = answer("top", dump, "--node", "web[0]", "--node", "db-1")
    assert (list(totals(report)), report["errors"]) == (["db-1", "web[0]"], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "job=2"], "job is x=y~z, 1, 12"),
        (["--label", "tenant=2"], "user: ann, bob"),
        (["--label", "job=1", "--label", "user=bob"], "job=1 and user=bob together"),
        (["--node", "db-1", "--node", "nope"], "no node matches nope; there is db-1, db-2, web[0]"),
        (["--node", "db-2"], "db-2: memprof.pprof.gz was skipped: the file is empty"),
        (["--label", "job"], "neither KEY=VALUE nor KEY~REGEX"),
        (["--label", "job~("], "not a regular expression"),
        (["--limit", "0"], "not a count"),
    ],
)
def test_a_filter_that_matches_nothing_says_what_there_is(dump, options, message):
    result = ask("top", dump, *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
