"""Each form, as its producer prints it and as loggers wrap it."""

import json
from itertools import zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.backtraces.entries import time_in
from symbolize_app.backtraces.scan import LogScan
from symbolize_app.backtraces.trace import TraceEvent
from symbolize_app.util import limits
from tools.fuzz_targets import backtrace_fit, backtraces
from tools.fuzz_targets._backtraces import BUILD_ID, LOGS, STALL

NOISE = "2026-03-01T11:00:00Z INFO served GET /index in 3 ms\n"


def scanned(text, size=1 << 20):
    data = text if isinstance(text, bytes) else text.encode()
    scan = LogScan(written=1_780_000_000)
    scan.read(data[at : at + size] for at in range(0, len(data), size))
    return scan


def only(text):
    (trace,) = scanned(text).traces
    return trace


def looked_up(trace):
    """ELF addresses where the log gives the base, and names where it gives no address."""
    return [e.instruction - (e.base or 0) if e.address else e.name for e in trace.frames]


@pytest.mark.parametrize(
    ("form", "message", "frames", "handler_frames"),
    [
        ("glibc", "mysqld got signal 11", [0x4A21E, 0x3C050, 0x55AA1004B01C, 0x55AA1004C006], 2),
        ("ceph", "Caught signal (Aborted)", [0x12CF0, "abort", 0x55AA1004B3D3, 0x4A21E], 1),
        (
            "rust",
            "panicked at src/main.rs:4: out of slots",
            [0x55AA10C4E21A, 0x55AA10C4F006, "__libc_start_call_main", 0x55AA10C401A0],
            0,
        ),
        ("abseil", "SIGSEGV", [0x55AA10C4E21B, 0x55AA10C4F006, 0x55AA10C4F117, 0x55AA10C4F228], 0),
        (
            "envoy",
            "Caught Segmentation fault, suspect faulting address 0x0",
            [0x7F3C2A642520, 0x55AA10C4E21A, 0x55AA10C4F006, 0x55AA10C4F117],
            1,
        ),
        (
            "sanitizer",
            "AddressSanitizer: heap-buffer-overflow on address 0x602000000010",
            [0x4A21E, "Server::Handle(int)", 0x4C006, 0x27249],
            0,
        ),
        ("seastar", "Segmentation fault on shard 2", [0x4A21E, 0x3DBB0, 0x51B08, 0x52C18], 2),
        ("mongodb", "Got signal: 11 (Segmentation fault)", [0x4A21E, 0x3C050, 0x51B08, 0x52C18], 2),
        ("markup", "fatal signal 11", [0x4A21E, 0x51B07, 0x52C18, 0x7F3C2A627249], 0),
        (
            "go",
            "panic: out of slots",
            ["runtime.gopanic", "main.(*Pool).reserve", "main.serve", "main.main"],
            0,
        ),
    ],
)
def test_one_is_taken_off_each_return_address_once(form, message, frames, handler_frames):
    trace = only(NOISE + LOGS[form] + NOISE)
    assert (trace.form, trace.event, trace.message) == (form, TraceEvent.CRASH, message)
    assert (looked_up(trace), trace.handler_frames) == (frames, handler_frames)


@pytest.mark.parametrize("form", ["sanitizer", "seastar", "mongodb", "markup"])
def test_the_build_id_is_the_programs_alone(form):
    frames = only(LOGS[form]).frames
    assert frames[0].build_id.lower() == BUILD_ID
    assert not any(each.build_id for each in frames if "libc" in each.path)


def each_line(prefix):
    return lambda text: "".join(f"{prefix}{line}\n" for line in text.splitlines())


def docker(text):
    rows = ({"log": f"{line}\n", "time": "2026-03-01T12:00:05.1Z"} for line in text.splitlines())
    return "".join(f"{json.dumps(row)}\n" for row in rows)


WRAPPERS = {
    "kubectl --timestamps": each_line("2026-03-01T12:00:05.123456789Z "),
    "kubectl --prefix": each_line("[pod/srv-0/srv] "),
    "containerd": each_line("2026-03-01T12:00:05.123456789+00:00 stderr F "),
    "compose": each_line("srv-1  | "),
    "journald": each_line("Mar 01 12:00:05 host-7 srv[4072]: "),
    "journald short-iso": each_line("2026-03-01T12:00:05+0000 host-7 srv[4072]: "),
    "rsyslog": lambda text: each_line("Mar  1 12:00:05 host-7 srv: ")(text).replace("\t", "#011"),
    "cockroach": each_line("I260301 12:00:05.123456 14 1@util/log/redirect.go:46 ⋮ [T1,n1] 23 +"),
    "envoy": each_line("[2026-03-01 12:00:05.123][14][critical][backtrace] [./backtrace.h:91] "),
    "docker": docker,
    "journald json": lambda text: "".join(
        f"{json.dumps({'MESSAGE': each, '_HOSTNAME': 'host-7'})}\n" for each in text.splitlines()
    ),
    "one json line": lambda text: json.dumps({"level": "fatal", "fields": {"message": text}}),
    "a code block": lambda text: f"Hi team,\n\nit died again:\n\n```\n{text}```\n\nThanks\n",
    "a quote": each_line("> "),
    "colours": lambda text: "".join(f"\x1b[31m{each}\x1b[0m\n" for each in text.splitlines()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.rstrip("\n"),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("form", LOGS)
def test_a_loggers_prefix_changes_nothing(form, wrapper):
    plain, wrapped = only(LOGS[form]), only(WRAPPERS[wrapper](LOGS[form]))
    assert (wrapped.frames, wrapped.message) == (plain.frames, plain.message)


@pytest.mark.parametrize("form", LOGS)
def test_an_unknown_prefix_loses_no_frame(form):
    wrapped = each_line("<t:12 c:cluster> !INFO | srv: ")(LOGS[form])
    assert only(wrapped).frames == only(LOGS[form]).frames


@pytest.mark.parametrize("form", sorted(set(LOGS) - {"seastar", "mongodb"}))
def test_another_threads_line_does_not_end_a_trace(form):
    lines = LOGS[form].splitlines(keepends=True)
    lines.insert(-2, NOISE)
    assert only("".join(lines)).frames == only(LOGS[form]).frames


@settings(deadline=None, max_examples=40)
@given(
    st.lists(st.sampled_from(sorted(LOGS)), max_size=6), st.integers(1, 3000), st.integers(4, 900)
)
def test_chunks_may_end_anywhere(forms, size, gap):
    text = "".join(NOISE * gap + LOGS[form] for form in forms)
    pieces, whole = scanned(text, size if gap < 50 else size + 500), scanned(text)
    assert pieces.traces == whole.traces
    assert sorted(trace.form for trace in whole.traces) == sorted(set(forms))
    lines = text.splitlines()
    assert all(lines[each.line - 1] in LOGS[each.form] for each in whole.traces)


@settings(deadline=None, max_examples=150)
@given(st.sampled_from(backtraces.seeds()), st.data())
def test_damage_never_raises(seed, data):
    start, size = data.draw(st.integers(0, len(seed))), data.draw(st.integers(0, 40))
    backtraces.run(seed[:start] + data.draw(st.binary(max_size=8)) + seed[start + size :])


@settings(deadline=None, max_examples=100)
@given(st.sampled_from(backtrace_fit.seeds()), st.data())
def test_a_fit_stays_inside_the_code(seed, data):
    start = data.draw(st.integers(0, len(seed)))
    backtrace_fit.run(seed[:start] + data.draw(st.binary(max_size=4)) + seed[start + 2 :])


@pytest.mark.parametrize(
    "text",
    [
        "opened connection [0x7f3c2a6287f3]\nclosed connection [0x7f3c2a6287f3]\n",
        "mapped region @ 0x7f3c2a628000\nserved 1 request\n",
        "Backtrace: disabled\nuser panicked at 12:30:00: see ticket\n",
        "hexdump:\n   0x0000:  4500 003c\n   0x0010:  ac10 0a63\n",
        "leaked goroutine 12 [not a dump]\n",
        "range 1: 0x1000 - 0x2000\n",
    ],
)
def test_lines_that_only_look_alike_are_no_backtrace(text):
    assert scanned(text).traces == []


@pytest.mark.parametrize(
    ("form", "after"),
    [("go", "dialing db(primary)\naddress db.internal:5432\n"), ("rust", "worker 12: alice\n")],
)
def test_the_lines_after_a_trace_are_no_frames(form, after):
    text = LOGS[form].partition("\ngoroutine 7")[0]
    assert only(text + after).frames == only(text).frames


SOURCES = {
    "stern": lambda name: each_line(f"{name}-0 srv "),
    "pods": lambda name: each_line(f"[pod/{name}-0/srv] 2026-03-01T12:00:05.1Z "),
    "compose": lambda name: each_line(f"{name}-1  | "),
    "journald": lambda name: each_line(f"Mar 01 12:00:05 host srv[{ord(name)}]: "),
    "journald json": lambda name: (
        lambda text: "".join(
            f"{json.dumps({'MESSAGE': each, '_PID': ord(name)})}\n" for each in text.splitlines()
        )
    ),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("form", LOGS)
def test_each_source_has_its_own_lines(form, source):
    """Two of them crash at once, and a third is busy."""
    busy = "fatal: bad token=SECRET\n" * 40
    texts = zip("abc", (LOGS[form], f"starting\n{LOGS[form]}", busy))
    columns = [SOURCES[source](name)(text).splitlines(keepends=True) for name, text in texts]
    scan = scanned("".join(line for row in zip_longest(*columns, fillvalue="") for line in row))
    plain = only(LOGS[form])
    assert all((one.frames, one.message) == (plain.frames, plain.message) for one in scan.traces)
    if source in ("pods", "stern"):
        assert [(trace.pod, trace.count) for trace in scan.traces] == [("a-0", 1), ("b-0", 1)]
    else:  # at equal addresses it is Ceph's repeat
        assert [trace.count for trace in scan.traces] == [1 if form == "ceph" else 2]


def test_a_loggers_line_is_not_a_panics_message():
    assert only(LOGS["rust"].replace("5:\n", f"5:\n{NOISE}", 1)).message.endswith("out of slots")


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("srv: a.cc:13: int run(): Assertion `p' failed.", "Assertion `p' failed"),
        ("terminate called after 'E'\n  what(): no", "terminate called after 'E': what(): no"),
        ("free(): invalid pointer", "free(): invalid pointer"),
        ("transaction 7 aborted for alice", "Caught signal 6 (Aborted)"),
    ],
)
def test_the_line_that_explains_an_abort_is_the_message(before, message):
    frames = LOGS["glibc"].split("\n", 2)[2]
    assert only(f"{before}\nCaught signal 6 (Aborted)\n{frames}").message == message


def test_a_crash_loop_is_one_trace_whatever_its_load_address():
    again = LOGS["rust"].replace("0x55aa10c", "0x5603e7c")
    trace = only(f"{LOGS['rust']}{NOISE}2026-03-02T08:00:00+02:00 {again}")
    assert (trace.count, trace.line, trace.time.text) == (2, 11, "2026-03-02T06:00:00Z")


def test_cephs_repeats_of_one_assertion_count_once():
    frames = [
        "(ceph::__ceph_assert_fail(char const*, int)+0x80) [0x55b5d3251380]",
        "(OSD::tick()+0xd1) [0x55b5d3337a71]",
        "(main()+0xd97) [0x55b5d2aa4f87]",
        "(_start()+0x29) [0x55b5d2b12dc9]",
    ]

    def numbered(rows):
        return "".join(f" {number}: {row}\n" for number, row in enumerate(rows, 1))

    failed = f"/build/src/osd/OSD.cc: 46: FAILED ceph_assert(up)\n\n{numbered(frames)}"
    caught = (
        f"*** Caught signal (Aborted) **\n{numbered(['(()+0x946e4e) [0x55b5d3946e4e]', *frames])}"
    )
    trace = only(failed + caught + NOISE * 500 + failed + caught)
    assert (trace.count, trace.message) == (1, "OSD.cc: 46: FAILED ceph_assert(up)")


@pytest.mark.parametrize("indent", [None, 4])
def test_cephs_crash_report(indent):
    frames = [line.partition(": ")[2] for line in LOGS["ceph"].splitlines()[4:]]
    report = json.dumps({"crash_id": "x", "backtrace": frames}, indent=indent)
    assert only(report).frames == only(LOGS["ceph"]).frames


def test_mongodb_at_a_fixed_address_and_before_json_logs():
    report = {
        "backtrace": [{"b": "400000", "o": "4A21F"}, {"b": "400000", "o": "51B08"}],
        "processInfo": {"somap": [{"b": "400000", "elfType": 2, "buildId": BUILD_ID}]},
    }
    text = (
        f"Got signal: 6 (Aborted).\n----- BEGIN BACKTRACE -----\n{json.dumps(report)}\n"
        " mongod(+0x4A21F) [0x44a21f]\n mongod(main+0x9) [0x451b08]\n-----  END BACKTRACE  -----\n"
    )
    assert looked_up(only(text)) == [0x44A21E, 0x451B07]


def test_a_line_that_the_container_runtime_split_is_joined():
    heading, line = LOGS["mongodb"].splitlines()
    text = f"{heading}\n{line[:150]}\n{line[150:]}\n"
    assert only(WRAPPERS["containerd"](text)).frames == only(LOGS["mongodb"]).frames


def test_seastars_addresses_of_a_library_without_its_path_are_not_the_programs():
    trace = only(STALL.replace("0x4a21e 0x51b07", "0x56344d3 0x3cb1f 0x1ed09b7 0x1ed0c7f"))
    assert [each.build_id for each in trace.frames] == [BUILD_ID, "", BUILD_ID, BUILD_ID]
    assert (looked_up(trace)[2], trace.handler_frames) == (0x1ED09B8, 2)


def test_the_frame_that_calls_main_is_no_trampoline():
    listed = "0x4a21e 0x51b07 /lib/libc.so.6+0x29d8f /lib/libc.so.6+0x29e3f 0x40100"
    trace = only(f"Aborting on shard 0. Backtrace: {listed}\n")
    assert (trace.handler_frames, any(each.is_exact for each in trace.frames)) == (0, False)


def test_redpandas_assertion():
    entry = "ERROR 2026-03-01 12:00:05,380 [shard 1] assert -"
    text = f"{entry} Assert failure: (a.cc:8) 'up'\n{entry} Backtrace below:\n"
    trace = only(f"{text}0x4a21e 0x51b07 0x52c18\n")
    assert (trace.event, trace.message) == (TraceEvent.CRASH, "Assert failure: (a.cc:8) 'up'")
    assert looked_up(trace) == [0x4A21E, 0x51B07, 0x52C18]


def test_mariadbs_frames_with_their_lines():
    trace = only("sql/handler.cc:168(ha_write)[0x55aa1004a21f]\nsql/a.cc:9(main)[0x55aa1004b000]\n")
    assert [(e.name, e.line) for e in trace.frames] == [("ha_write", 168), ("main", 9)]


def test_stalls_add_up_but_a_stall_that_goes_on_counts_once():
    def stall(second, milliseconds):
        return f"2026-03-01T12:00:{second}Z {STALL.replace('70 ms', f'{milliseconds} ms')}"

    trace = only(stall("01.033", 33) + stall("01.066", 66) + stall("09.000", 100))
    assert (trace.event, trace.count, trace.milliseconds) == (TraceEvent.STALL, 3, 166)


@pytest.mark.parametrize(
    "text",
    [
        LOGS["go"].replace("panic: out of slots\n\n", "http: panic serving 10.0.0.1:5: no\n"),
        LOGS["go"].replace("panic({0x4a1e20?, 0x4e2b10?})", "runtime/debug.Stack()"),
        LOGS["abseil"].replace("SIGSEGV", "SIGTERM"),
        LOGS["seastar"].replace("Segmentation fault on shard 2.", "Exceptional future ignored"),
        LOGS["sanitizer"].replace("AddressSanitizer: heap", "LeakSanitizer: detected"),
        LOGS["envoy"].replace("Caught Segmentation fault, suspect", "envoy bug failure: x"),
    ],
)
def test_what_a_program_survives_is_no_crash(text):
    scan = scanned(text)
    assert scan.traces or scan.goroutines
    assert all(each.event is TraceEvent.OTHER for each in scan.traces)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("2026-03-01T14:00:05.5+02:00 x", "2026-03-01T12:00:05Z"),
        ("INFO  2026-03-01 12:00:05,120 [shard 0]", "2026-03-01T12:00:05"),
        ("2026/03/01 12:00:05 x", "2026-03-01T12:00:05"),
        ("F260301 12:00:05.000001 7 a.go:1", "2026-03-01T12:00:05"),
        ("F0301 12:00:05.000001 7 a.cc:1]", "Mar 1 12:00:05"),
        ("Mar  1 12:00:05 host srv[1]: at 2020-01-01 00:00:00", "Mar 1 12:00:05"),
        ("1772366405.1 srv/a.go:9", "2026-03-01T12:00:05Z"),
    ],
)
def test_a_time_says_no_more_than_the_log(line, text):
    found = time_in(line, written=1_780_000_000)
    assert (found.text, int(found.seconds)) == (text, 1_772_366_405)


def test_limits_keep_room_for_crashes_and_count_what_is_left_out(monkeypatch):
    monkeypatch.setattr(limits, "LOG_TRACES", 10)
    monkeypatch.setattr(limits, "TRACE_FRAMES", 3)
    stalls = "".join(STALL.replace("0x51b07", hex(0x51000 + each)) for each in range(20))
    scan = scanned(stalls + LOGS["glibc"])
    assert (len(scan.traces), scan.left_out) == (6, 15)
    assert len(scan.traces[-1].frames) == 3


def test_an_endless_line_is_cut_and_the_search_goes_on():
    assert only(b"[0x1234] " * 1_000_000 + b"\n" + LOGS["go"].encode()).line == 2


def test_a_fatal_entry_with_its_stack_is_a_crash():
    prefix = "F260301 12:00:05.000001 7 kv/store.go:46 \u22ee [n1] 23 "
    stack = LOGS["go"].partition("\n\n")[2].replace("panic(", "runtime/debug.Stack(")
    trace = only(f"{prefix} disk stall detected\n{each_line(f'{prefix}!')(stack)}")
    assert (trace.event, trace.message) == (TraceEvent.CRASH, "disk stall detected")


def test_goroutines_past_the_limit_are_still_counted(monkeypatch):
    monkeypatch.setattr(limits, "LOG_FRAMES", 5)
    stacks = scanned(LOGS["go"]).goroutines
    assert [stack.calls[0].name for stack in stacks] == ["runtime.gopanic", "[too many stacks]"]


def test_a_frame_of_another_form_may_continue_markup():
    markup = "{{{bt:0:0x55aa1004a21e:pc}}}\n{{{bt:1:0x55aa1004b01d:ra}}}\n"
    trace = only(markup + "    @     0x55aa1004c007         64  Server::Handle()\n")
    assert looked_up(trace) == [0x55AA1004A21E, 0x55AA1004B01C, 0x55AA1004C006]
