import pytest

from tests.support.clusters import answer, ask, files

SNAPSHOT = "nodes/1/heapprof/memprof.2026-01-02T{:02}_00_00.000.1.pprof"


@pytest.fixture
def dump(tmp_path):
    return files(tmp_path, {SNAPSHOT.format(hour): {"f": hour} for hour in (3, 5, 23)})


@pytest.mark.parametrize(
    ("at", "hour"),
    [
        ("2026-01-02T04:10", 5),
        ("2026-01-02 03:59:59Z", 3),
        ("2026-01-02T06:00+03:00", 3),
        ("2026-01-02T03_00_00.000", 3),
        ("2027-01-01", 23),
        ("5:00", 5),
        ("00:10", 23),
        ("first", 3),
        ("2", 5),
        ("99", 23),
        ("-2", 5),
    ],
)
def test_at_takes_the_nearest_snapshot(dump, at, hour):
    assert answer("top", dump, f"--at={at}")["total"] == hour


@pytest.mark.parametrize("at", ["noon", "0", "25:00", "2026-13-01", ""])
def test_what_is_no_time_is_refused(dump, at):
    result = ask("top", dump, f"--at={at}")
    assert (result.code, result.out, "--at" in result.err) == (2, "", True)


def test_over_time_shows_each_snapshot_and_the_change(dump):
    lines = ask("top", dump, "--over-time").out.splitlines()
    assert lines[2] == "node 1: 3 snapshots, 2026-01-02 03:00:00 to 2026-01-02 23:00:00 UTC"
    assert lines[3].split() == ["03:00:00", "05:00:00", "23:00:00", "+/-"]
    assert lines[5].split() == ["3", "B", "5", "B", "23", "B", "+20", "B", "f"]
