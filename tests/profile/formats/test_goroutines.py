import pytest

from symbolize_app.profile.formats import DamagedProfile, read
from symbolize_app.profile.formats.go_traceback import ELIDED, GoCall, Goroutine, parse_goroutine
from symbolize_app.profile.model import text
from symbolize_app.util.problems import describe
from tests.support.readings import SAMPLES, rows, totals

TAKE = "main.(*queue[...]).take"
CLUSTER = (SAMPLES / "goroutine-cluster.txt").read_bytes()
CREATOR = b"created by main.main in goroutine 1\n\t/src/m.go:4 +0x1d\n"


def sample(name):
    return read((SAMPLES / name).read_bytes())


def test_debug1_has_names_lines_and_labels():
    reading = sample("goroutine-debug1.txt")
    profile = reading.profile
    assert (reading.format, reading.kind, totals(profile)) == ("goroutine-debug1", "goroutine", [8])
    labels = {"job": "backup", "odd": 'a "b", c\\\n\u00e9\udcff'}
    assert rows(profile)[0] == ([TAKE, "main.worker", "runtime/pprof.Do"], [3], labels)
    assert (profile.location[0].address, profile.location[0].line[0].line) == (0x6735A4, 29)
    assert text(profile, profile.function[0].filename) == "example.com/service/main.go"


@pytest.mark.parametrize("ending", [b"\n", b"\n\n"])
def test_a_goroutine_that_has_not_started_is_not_left_unnamed(ending):
    data = b'goroutine profile: total 1\n1 @ 0x491281\n# labels: {"a":"b"}' + ending
    assert rows(read(data).profile) == [(["runtime.goexit"], [1], {"a": "b"})]


def test_debug2_groups_equal_goroutines_and_keeps_their_status():
    reading = sample("goroutine-debug2.txt")
    assert (reading.format, totals(reading.profile)) == ("goroutine-debug2", [8])
    _, main, workers, pinned, deep, _ = rows(reading.profile)
    waiting = {"state": "chan receive", "wait": 1, "created_by": "main.main"}
    assert (main[0][-2:], main[2]) == (["net/http.Serve", "main.main"], {"state": "IO wait"})
    assert workers == ([TAKE, "main.worker", "runtime/pprof.Do"], [3], waiting)
    assert pinned == ([TAKE, "main.pinned"], [1], {**waiting, "locked_to_thread": "true"})
    assert deep[0] == [TAKE, *["main.descend"] * 49, ELIDED, *["main.descend"] * 50]


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("goroutine 7 [chan receive (nil chan)]:", {"state": "chan receive (nil chan)"}),
        ("goroutine 7 gp=0xc0 m=nil [select, 90 minutes]:", {"state": "select", "wait": 90}),
        ('goroutine 7 [select] {a: b/1, c: "d e"}:', {"state": "select", "a": "b/1", "c": "d e"}),
        ("goroutine 7 [sleep, synctest bubble 1]:", {"state": "sleep"}),
        ('goroutine 7 [select labels:{"a": "]:, "}]:', {"state": "select", "a": "]:, "}),
        ('goroutine 7 [select labels:{"state": "x"}]:', {"state": "select", "go.state": "x"}),
    ],
)
def test_debug2_headers(header, labels):
    profile = read(f"{header}\nmain.f()\n\t/src/m.go:9 +0x2a\n".encode() + CREATOR).profile
    assert rows(profile) == [(["main.f"], [1], {**labels, "created_by": "main.main"})]


@pytest.mark.parametrize(
    ("stack", "frames"),
    [
        (b"\tgoroutine running on other thread; stack unavailable\n", []),
        (b"panic({0x1, 0x2})\n\t/go/panic.go:7 +0x1 fp=0x1 sp=0x2 pc=0x3\n", ["runtime.gopanic"]),
        (b"main.f(...)\n\tC:/My Code/m.go:9\n...additional frames elided...\n", ["main.f", ELIDED]),
        (b"non-Go function at pc=0x10\nnon-Go function\n\tpc=0x20\n", [0x10, 0x20]),
        (b"compress\n\t/src/z.c:12 pc=0x30\n", ["compress"]),
        (b"main.\xff()\n\t/src/\xfe.go:9 +0x2a\n", ["main.\udcff"]),
    ],
)
def test_debug2_frames(stack, frames):
    assert rows(read(b"goroutine 7 [running]:\n" + stack + CREATOR).profile)[0][0] == frames


def test_an_ancestors_stack_is_not_the_goroutines():
    call = b"main.f()\n\t/src/m.go:9 +0x2a\n"
    data = b"goroutine 7 [select]:\n" + call + CREATOR + b"[originating from goroutine 1]:\n" + call
    assert rows(read(data).profile)[0][0] == ["main.f"]


def test_a_call_from_c_may_come_last_without_a_creator():
    data = b"goroutine 17 [select, locked to thread]:\nmain.callback()\n\t/src/m.go:9 +0x2a\n"
    assert totals(read(data).profile) == [1]


def test_the_cluster_wide_form_labels_nodes_and_names_the_missing():
    reading = read(CLUSTER)
    assert rows(reading.profile) == [
        (["main.f"], [2], {"job": "7", "go.node": "mine", "node": "1"}),
        (["main.g"], [1], {"node": "1"}),
        (["main.f"], [5], {"job": "7", "node": "4"}),
    ]
    assert tuple((problem.node, describe(problem)) for problem in reading.problems) == (
        ("2", "no goroutines collected"),
        ("3", "failed to collect goroutines: rpc error: connection refused"),
    )


def test_the_cluster_wide_form_of_debug2():
    node = (SAMPLES / "goroutine-debug2.txt").read_bytes()
    reading = read(b"Stacks for node: 1\n\n" + node + b"Stacks for node: 2\n\n" + node)
    assert (reading.format, totals(reading.profile)) == ("goroutine-debug2", [16])
    assert {labels["node"] for *_, labels in rows(reading.profile)} == {"1", "2"}


def test_a_cluster_where_every_node_failed():
    reading = read(b"No goroutines collected for node 2\n")
    assert (rows(reading.profile), len(reading.problems)) == ([], 1)


def test_filtering_by_label_may_drop_the_total_or_leave_it_stale():
    stale = CLUSTER[: CLUSTER.index(b"1 @")]
    assert totals(read(stale).profile) == [2]
    assert totals(read(stale[stale.index(b"2 @") :]).profile) == [2]


def test_a_cut_between_stacks_is_found_by_the_total():
    whole = (SAMPLES / "goroutine-debug1.txt").read_bytes()
    with pytest.raises(DamagedProfile, match="ends at line 7, after 3 of 8 goroutines"):
        read(whole[: whole.index(b"1 @ 0x448d11")])


def test_a_stray_line_is_quoted():
    with pytest.raises(DamagedProfile, match="line 8 should be a stack, but is 'oops'"):
        read(CLUSTER.replace(b"1 @", b"oops\n1 @"))


def test_a_traceback_in_a_log_skips_other_writers_and_its_ancestors():
    call = ["main.f(0x1, {0x2, ...})", "listening on db:5432", "\t/src/m.go:9 +0x2a"]
    ancestor = ["[originating from goroutine 1]:", *["main.g(...)", "\t/src/m.go:5 +0x1"] * 9]
    lines = ["goroutine 7 [select, 3 minutes]:", *call, *CREATOR.decode().splitlines(), *ancestor]
    found = parse_goroutine([*lines, "exit status 2"])
    assert (found.number, found.length, found.strays) == (7, len(lines), [2])
    calls, creator = (GoCall("main.f", "/src/m.go", 9),), GoCall("main.main", "/src/m.go", 4)
    assert found.goroutine == Goroutine("select", 3, False, (), calls, creator)


@pytest.mark.parametrize("before", [0, 1, 5_000])
def test_a_stray_line_among_tracebacks_is_reported_with_its_number(before):
    one = b"goroutine 7 [select]:\nmain.f(0x1)\n\t/src/m.go:9 +0x2a\n" + CREATOR + b"\n"
    for after in (0, 5_000):
        with pytest.raises(DamagedProfile, match=f"line {6 * before + 4:,} should be .* 'oops'"):
            read(one * before + one.replace(b"created", b"oops\ncreated") + one * after)
