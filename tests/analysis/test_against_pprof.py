import json

import pytest

from tests.support.clusters import answer, ask, files, labelled, loaded, pprof_top
from tests.support.fixtures import HEAP_PROGRAM, SAMPLE_DUMP
from tests.support.tools import public_profiles


def rows(*args):
    report = answer("top", *args, "--all-frames")
    return {row["name"]: (row["flat"], row["cumulative"]) for row in report["functions"]}


def changes(*args):
    report = answer("diff", *args, "--all-frames")
    return {
        r["name"]: (r["flat"]["change"], r["cumulative"]["change"]) for r in report["functions"]
    }


@pytest.fixture(scope="module")
def real_heaps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    options = ["--engine", "builtin", "--cache", folder / "cache", "--no-report"]
    assert ask(SAMPLE_DUMP, "--symbols", HEAP_PROGRAM, "--out", folder, *options).code == 0
    return sorted(folder.glob("profiles/*.gz"))


def test_top_and_merge(real_heaps, tmp_path):
    ask("merge", *real_heaps, "-o", tmp_path / "m.pb.gz")
    expected = pprof_top(*real_heaps)
    assert len(expected) > 50
    assert rows(*real_heaps) == expected
    assert pprof_top(tmp_path / "m.pb.gz") == expected
    assert pprof_top("-tagfocus=node=gen-0-3", tmp_path / "m.pb.gz") == pprof_top(real_heaps[3])


def test_bare_profiles_give_the_same_rows_as_their_symbolized_files(real_heaps):
    assert rows(SAMPLE_DUMP, "--symbols", HEAP_PROGRAM, "--engine", "builtin") == rows(*real_heaps)


def test_diff(real_heaps, tmp_path):
    base, new = real_heaps[0], real_heaps[3]
    expected = pprof_top("-diff_base", base, new)
    assert changes(base, new, "-o", tmp_path / "d.pb.gz") == expected
    assert pprof_top(tmp_path / "d.pb.gz") == expected
    subtracted = {name: (-flat, -cum) for name, (flat, cum) in pprof_top(base).items()}
    assert pprof_top("-tagfocus=pprof::base=true", tmp_path / "d.pb.gz") == subtracted


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(["job=import"], "job=^import$"), (["job~port"], "job=port"), (["job=a", "job=b"], "job=a,b")],
)
def test_label_filters(tmp_path, ours, theirs):
    jobs = ["import", "export", "import-2", "a", "b"]
    samples = [(f"main;f{n % 2};g{n}", 3**n, [("job", job)] * 2) for n, job in enumerate(jobs)]
    heaps = {f"{n}.pprof": loaded(labelled(samples), start=n << 24) for n in (1, 2)}
    paths = sorted(files(tmp_path, heaps).iterdir())
    expected = pprof_top(f"-tagfocus={theirs}", *paths)
    assert expected
    assert rows(*paths, *(f"--label={each}" for each in ours)) == expected


def test_one_go_process_at_two_times_is_two_snapshots_and_not_their_sum():
    first, last = pair = sorted(public_profiles().glob("parca/16445*"))
    column = "-sample_index=inuse_space"
    assert rows(*pair) == pprof_top(column, last)
    assert rows(*pair, "--at", "first") == pprof_top(column, first)
    assert changes(*pair) == pprof_top(column, "-diff_base", *pair)


PUBLIC = [
    "parca/1644509272*",
    "parca/alloc_objects.pb.gz",
    "pprofutils/anon.in.pprof",
    "pprofutils/avg.in.pprof",
    "pprofutils/pprof.lines.pb.gz",
    "speedscope/simple.prof",
]
FILTERS = [
    [],
    ["focus=runtime\\.m|\\.s$"],
    ["ignore=runtime\\.main|http"],
    ["hide=^runtime\\."],
    ["show=main\\.|bytes|\\.s$"],
    ["focus=a", "ignore=gc", "hide=sync", "show=[.]go$"],
]


@pytest.mark.parametrize("by", ["function", "line", "file"])
@pytest.mark.parametrize("name", PUBLIC)
def test_filters_and_groupings_on_public_profiles(name, by):
    file = next(public_profiles().glob(name))
    whole = answer("top", file)
    measure = f"-sample_index={whole['sample_type']}", f"-unit={whole['unit']}"
    for filters in FILTERS:
        result = ask(
            "top", file, "--all-frames", "--by", by, "--json", *(f"--{e}" for e in filters)
        )
        report = json.loads(result.out) if result.out else {"functions": []}
        expected = pprof_top(*measure, f"-{by}s", *(f"-{each}" for each in filters), file)
        assert rows_as_pprof_names_them(report, by) == expected, filters


def rows_as_pprof_names_them(report, by):
    def name(row):
        source = f"{row['file']}:{row['line']}" if row["line"] else row["file"]
        return " ".join(filter(None, [row["name"], source])) if by == "line" else row["name"]

    return {name(row): (row["flat"], row["cumulative"]) for row in report["functions"]}
